//! Debian's WordPress, copied to a site of its own with a database of its own.

use crate::{CookieJar, Endpoint, MariaDb, Request, Response, Site, SiteBuilder};

const PACKAGED_TREE: &str = "/usr/share/wordpress";
const ADMIN: &str = "admin";
const PASSWORD: &str = "a long & p+ssword";

pub struct WordPress {
    pub site: Site,
    pub database: MariaDb,
}

impl WordPress {
    pub const TITLE: &str = "Notes from the field";

    /// The files and an empty database, as before the installer's first page.
    #[track_caller]
    pub fn unpack() -> Self {
        Self::unpack_with(|site| site)
    }

    #[track_caller]
    pub fn unpack_with(add: impl FnOnce(SiteBuilder) -> SiteBuilder) -> Self {
        let database = MariaDb::start();
        database.sql("CREATE DATABASE wordpress");
        let config = include_str!("../php/wp-config.php")
            .replace("@SOCKET@", database.socket().to_str().unwrap());
        let site = Site::builder()
            .copy_to_root(std::env::var("WORDPRESS_TREE").unwrap_or(PACKAGED_TREE.into()))
            .file("wp-config.php", config);
        Self {
            site: add(site).build(),
            database,
        }
    }

    /// Submits the web installer's form. The installer calls the site back, so `server` needs
    /// at least two workers.
    #[track_caller]
    pub fn install(server: &impl Endpoint) {
        let form = [
            ("weblog_title", Self::TITLE),
            ("user_name", ADMIN),
            ("admin_password", PASSWORD),
            ("admin_password2", PASSWORD),
            ("admin_email", "admin@example.test"),
        ];
        let done = server
            .request("/wp-admin/install.php?step=2")
            .form(&form)
            .send();
        done.assert_status(200).assert_contains("Success!");
    }

    /// The administrator's `Cookie` header, for a client without a jar.
    #[track_caller]
    pub fn session_header(server: &impl Endpoint) -> String {
        let form = [("log", ADMIN), ("pwd", PASSWORD)];
        Self::cookies_from(server.request("/wp-login.php").form(&form))
    }

    /// Submits a form, and returns the cookies that it sets as a `Cookie` header.
    #[track_caller]
    pub fn cookies_from(form: Request) -> String {
        let response = form.send().assert_status(302);
        let lines = response.header_values("set-cookie");
        let pairs: Vec<_> = lines.iter().flat_map(|it| it.split(';').next()).collect();
        format!("Cookie: {}", pairs.join("; "))
    }

    /// Logs the administrator in through the login form.
    #[track_caller]
    pub fn log_in(server: &impl Endpoint) -> CookieJar {
        let jar = CookieJar::default();
        let login = server.request("/wp-login.php").cookies(&jar);
        login.clone().send().assert_status(200);
        let form = [("log", ADMIN), ("pwd", PASSWORD), ("testcookie", "1")];
        let accepted = login.form(&form).send().assert_status(302);
        assert_eq!(
            accepted.header("location"),
            Some(&*server.url("/wp-admin/"))
        );
        jar
    }

    /// That of the first form on an admin page.
    #[track_caller]
    pub fn form_nonce(page: &Response) -> String {
        page.between(r#"name="_wpnonce" value=""#, "\"")
    }
}
