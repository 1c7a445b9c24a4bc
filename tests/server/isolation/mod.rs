//! Two sites with a user each, and what one's PHP can and cannot do to the other.

mod files;
mod internal;
mod processes;
mod rule_files;
mod settings;
mod users;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use test_support::{Endpoint, Request, Server, ServerBuilder, Site, is_root, run};

pub const SHOP_ID: u32 = 54101;
const BLOG_ID: u32 = 54102;
const NEEDS_ROOT: &str = "only a server that starts as root";

/// The sites `shop` and `blog`, each in a folder that is laid out as the manual advises.
#[derive(Clone)]
pub struct Neighbours {
    pub builder: ServerBuilder,
    pub top: String,
    /// More keys for each site.
    pub shop: String,
    pub blog: String,
    pub site: Site,
}

impl Neighbours {
    pub fn new() -> Self {
        let builder = Server::builder().arg("serve").arg("--config=oxphp.toml");
        let site = builder.build_site();
        let this = Self {
            builder,
            top: String::new(),
            shop: format!("user = '{SHOP_ID}'\n"),
            blog: format!("user = '{BLOG_ID}'\n"),
            site,
        };
        for name in ["shop", "blog"] {
            let code = include_str!("../../fixtures/isolation/run.php");
            this.write(&format!("{name}/public/run.php"), code);
            this.write(&format!("{name}/public/a.txt"), name);
            this.write(&format!("{name}/private/secret.txt"), "secret");
        }
        this
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.site.dir().join(relative)
    }

    pub fn write(&self, relative: &str, text: &str) {
        self.site.write(&format!("../{relative}"), text);
    }

    pub fn set_mode(&self, relative: &str, mode: u32) {
        fs::set_permissions(self.path(relative), Permissions::from_mode(mode)).unwrap();
    }

    pub fn save(&self) {
        let section = |name: &str, keys: &str| {
            let root = format!("document_root = '{name}/public'");
            format!("[[site]]\nname = '{name}'\nhosts = ['{name}.test']\n{root}\n{keys}\n")
        };
        let sites = section("shop", &self.shop) + &section("blog", &self.blog);
        self.write(
            "oxphp.toml",
            &format!("php_workers = 2\n{}\n{sites}", self.top),
        );
        self.set_mode("oxphp.toml", 0o600);
    }

    /// Without root there is one thing to check, which is that the server refuses such a file.
    #[track_caller]
    pub fn start(&self) -> Option<Server> {
        self.save();
        if !is_root() {
            (self.builder.fail_to_start_on(&self.site)).expect("ERROR", NEEDS_ROOT);
            return None;
        }
        let has_account = Command::new("id")
            .arg("oxphp")
            .output()
            .unwrap()
            .status
            .success();
        let group = if has_account { "oxphp" } else { "65530" };
        for (name, id) in [("shop", SHOP_ID), ("blog", BLOG_ID)] {
            run(Command::new("chown")
                .args(["-hR", &format!("{id}:{group}")])
                .arg(self.path(name)));
            self.set_mode(name, 0o750);
        }
        Some(self.builder.start_on(&self.site))
    }
}

pub fn request(server: &Server, site: &str, target: &str) -> Request {
    server.request(target).header(&format!("Host: {site}.test"))
}

/// What `code` returns in a request of the site.
#[track_caller]
pub fn php(server: &Server, site: &str, code: &str) -> Value {
    (request(server, site, "/run.php")
        .body(code)
        .send()
        .assert_status(200))
    .json()
}
