//! An installed site under the preset, with the theme, plugin and actions of `fixtures/wordpress/`.

use std::fs;

use test_support::{Connection, Endpoint, Response, Server, ServerBuilder, WordPress};

pub struct Blog {
    pub server: Server,
    pub wordpress: WordPress,
}

pub fn preset() -> ServerBuilder {
    Server::builder().env("APP_PRESET", "wordpress").workers(4)
}

pub fn is_hit(response: &Response) -> bool {
    (response.header("cache-status")).is_some_and(|it| it.starts_with("oxphp; hit"))
}

impl Blog {
    pub fn start() -> Self {
        Self::start_with(preset())
    }

    pub fn start_with(builder: ServerBuilder) -> Self {
        // Each change to a file must show at once.
        let wordpress = WordPress::unpack_with(|site| {
            (site.fixture("wordpress")).ini("opcache.revalidate_freq = 0")
        });
        let server = builder.start_on(&wordpress.site);
        WordPress::install(&server);
        let blog = Self { server, wordpress };
        blog.act("set_up", 0);
        blog.act("flush_rules", 0);
        // WordPress stores a few defaults when it first needs them.
        blog.get("/").assert_status(200);
        blog
    }

    pub fn get(&self, target: &str) -> Response {
        Connection::open(self.server.addr()).visit(target, &[])
    }

    #[track_caller]
    pub fn act(&self, name: &str, number: usize) {
        let answer = self.get(&format!("/act.php?do={name}&n={number}"));
        match name {
            "price_and_die" => answer.assert_status(500),
            "price_and_exit" => answer.assert_status(200),
            _ => answer.assert_contains("done"),
        };
    }

    /// Requests a page until it comes from the cache.
    #[track_caller]
    pub fn cache(&self, target: &str) -> Response {
        let mut answers = (0..4).map(|_| self.get(target));
        (answers.find(is_hit)).unwrap_or_else(|| panic!("{target} is not cached"))
    }

    pub fn edit_config(&self, edit: impl FnOnce(String) -> String) {
        let site = &self.wordpress.site;
        let text = fs::read_to_string(site.root().join("wp-config.php")).unwrap();
        site.write("wp-config.php", edit(text));
        self.server.reload();
    }
}
