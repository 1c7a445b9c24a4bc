//! A WordPress network in subdirectories, which cannot work without its rewrite rules.

use std::fs;

use test_support::{
    CookieJar, Endpoint, Peer, PeerOptions, Request, Server, Site, WordPress, json,
};

use super::exchange::HOST;

/// WordPress refuses a network whose address has a port, so curl is told where the name leads.
struct Named<'a>(&'a dyn Endpoint, String);

impl Endpoint for Named<'_> {
    fn origin(&self) -> &str {
        &self.1
    }

    fn protocol(&self) -> test_support::Protocol {
        self.0.protocol()
    }

    fn request(&self, target: &str) -> Request {
        let route = format!("::{}", self.0.addr());
        Request::new(self.url(target))
            .arg("--connect-to")
            .arg(route)
    }
}

/// WordPress calls itself back by its name, which leads nowhere.
const NO_CALLS: &str = "<?php add_filter('pre_http_request', fn () => new WP_Error('off', 'off'));";

#[test]
fn a_wordpress_network_in_subdirectories_is_set_up_administered_and_read() {
    let wordpress = WordPress::unpack();
    let site = &wordpress.site;
    site.write("wp-content/mu-plugins/no-calls.php", NO_CALLS);
    configure(site, "const WP_ALLOW_MULTISITE = true;");
    // The test edits wp-config.php, and the next request must see that.
    site.write("../ini/fresh.ini", "opcache.revalidate_freq = 0");
    let server = Server::builder().start_on(site);
    let ours = Named(&server, format!("http://{HOST}"));

    WordPress::install(&ours);
    create_network(&ours, site);
    let admin = WordPress::log_in(&ours);
    add_site(&ours, &admin);

    let as_admin = |target: &str| ours.request(target).cookies(&admin).send();
    as_admin("/team/wp-admin/")
        .assert_status(200)
        .assert_contains("Dashboard &lsaquo; The team");
    as_admin("/team/wp-admin/edit.php?post_type=page")
        .assert_status(200)
        .assert_contains("Sample Page");
    let link = publish(&ours, &admin);
    let stored = "SELECT COUNT(*) FROM wordpress.wp_2_posts WHERE post_name = 'minutes'";
    assert_eq!(wordpress.database.sql(stored).trim(), "1");

    let apache = Peer::apache_with_htaccess(site, &PeerOptions::default());
    for server in [&Named(&apache, ours.1.clone()), &ours] {
        read(server, &link);
    }
}

/// Adds lines to wp-config.php. A network keeps its addresses in the database.
fn configure(site: &Site, lines: &str) {
    let path = site.root().join("wp-config.php");
    let config = fs::read_to_string(&path).unwrap();
    let kept = config.lines().filter(|line| !line.contains("WP_HOME"));
    let config = Vec::from_iter(kept).join("\n");
    let config = config.replace("require_once", &format!("{lines}\nrequire_once"));
    // OPcache tells versions apart by the second in which they were written.
    let earlier = path.metadata().unwrap().modified().unwrap() - std::time::Duration::from_secs(60);
    fs::write(&path, config).unwrap();
    fs::File::open(path).unwrap().set_modified(earlier).unwrap();
}

/// Submits the form, and pastes the settings and the rules that WordPress then shows.
fn create_network(server: &impl Endpoint, site: &Site) {
    let admin = WordPress::log_in(server);
    let page = server.request("/wp-admin/network.php").cookies(&admin);
    let nonce = WordPress::form_nonce(&page.clone().send());
    let form = [
        ("_wpnonce", &*nonce),
        ("subdomain_install", "0"),
        ("sitename", "The network"),
        ("email", "admin@example.test"),
    ];
    let instructions = page.form(&form).send().assert_status(200);
    let text_area = |id: &str| {
        let element = instructions.between(&format!(r#"<textarea id="{id}""#), "</textarea>");
        element.split_once('>').unwrap().1.to_owned()
    };
    configure(site, &text_area("network-wpconfig-rules"));
    let rules = text_area("network-htaccess-rules");
    assert!(rules.contains("RewriteRule"), "{rules}");
    site.write(".htaccess", rules);
}

fn add_site(server: &impl Endpoint, admin: &CookieJar) {
    let page = "/wp-admin/network/site-new.php";
    let form = server.request(page).cookies(admin).send();
    let nonce = form.between(r#"name="_wpnonce_add-blog" value=""#, "\"");
    let form = [
        ("_wpnonce_add-blog", &*nonce),
        ("blog[domain]", "team"),
        ("blog[title]", "The team"),
        ("blog[email]", "admin@example.test"),
    ];
    let request = server.request(&format!("{page}?action=add-site"));
    request.cookies(admin).form(&form).send().assert_status(302);
}

/// Publishes on the sub-site as the block editor does, and returns the path of the post.
fn publish(server: &impl Endpoint, admin: &CookieJar) -> String {
    let nonce = server.request("/team/wp-admin/admin-ajax.php?action=rest-nonce");
    let nonce = nonce.cookies(admin).send().assert_status(200).text();
    let post = json!({"title": "Minutes", "status": "publish", "content": "All agreed"});
    let created = server
        .request("/team/wp-json/wp/v2/posts")
        .cookies(admin)
        .header(&format!("X-WP-Nonce: {nonce}"))
        .header("Content-Type: application/json")
        .body(post.to_string())
        .send();
    let post = created.assert_status(201).json();
    let link = post["link"].as_str().unwrap();
    link.strip_prefix(server.origin()).unwrap().to_owned()
}

fn read(server: &impl Endpoint, post: &str) {
    assert!(post.starts_with("/team/2"), "{post}");
    for (target, status, text) in [
        ("/", 200, WordPress::TITLE),
        ("/team/", 200, "The team"),
        (post, 200, "All agreed"),
        ("/team/never-written/", 404, "The team"),
        ("/team/wp-login.php", 200, "loginform"),
        ("/team/wp-admin/css/login.css", 200, "#login"),
        ("/team/wp-includes/css/dashicons.css", 200, "@font-face"),
        ("/team/wp-content/plugins/akismet/readme.txt", 403, ""),
    ] {
        server
            .get(target)
            .assert_status(status)
            .assert_contains(text);
    }
    let to_slash = server.get("/team/wp-admin").assert_status(301);
    let location = to_slash.header("location").unwrap();
    assert_eq!(
        location.trim_start_matches(server.origin()),
        "/team/wp-admin/"
    );
}
