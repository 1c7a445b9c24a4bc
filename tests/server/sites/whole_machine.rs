//! Three real sites from one file, with nothing in front of them or beside them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use test_support::{
    Endpoint, Pebble, Protocol, Request, Server, Site, WordPress, is_root, run, wait_until,
};

const SCHEDULE: &str = r"<?php
namespace App\Providers;

final class AppServiceProvider extends \Illuminate\Support\ServiceProvider
{
    public function boot(): void
    {
        $this->callAfterResolving(\Illuminate\Console\Scheduling\Schedule::class, function ($schedule) {
            $schedule->call(fn () => touch(base_path('swept')))->everyMinute();
        });
    }
}";

/// The blog has the account that can reach its database.
const USERS: [&str; 3] = ["www-data", "54111", "54112"];

/// A host as a client sees it that trusts only the authority's root.
struct Visited<'a>(&'a Pebble, &'a str);

impl Endpoint for Visited<'_> {
    fn origin(&self) -> &str {
        self.1
    }

    fn protocol(&self) -> Protocol {
        Protocol::Http1
    }

    fn request(&self, target: &str) -> Request {
        self.0.request(&self.url(target))
    }
}

/// Only root can give each site a user. Anyone else runs all three as themselves.
fn section(name: &str, site: &Site, user: &str) -> String {
    let mut section = format!(
        "[[site]]\nname = '{name}'\nhosts = ['{name}.test']\ndocument_root = {:?}\n",
        site.root()
    );
    if is_root() {
        run(Command::new("chown")
            .args(["-R", &format!("{user}:www-data")])
            .arg(site.dir()));
        section += &format!("user = '{user}'\n");
    }
    section
}

fn owner(path: &Path) -> u32 {
    fs::metadata(path).unwrap().uid()
}

#[test]
fn wordpress_laravel_and_a_static_site_are_served_over_https_as_three_users() {
    let (pebble, blog) = (Pebble::start(), WordPress::unpack());
    let shop = (Site::builder().app("laravel"))
        .file("../app/Providers/AppServiceProvider.php", SCHEDULE)
        .file(
            "../tools/index.php",
            "<?php echo posix_geteuid(), ' at ', $_SERVER['SCRIPT_NAME'];",
        )
        .build();
    let manual = Site::builder().file("index.html", "The manual").build();
    let file = [
        pebble.settings(),
        "php_workers = 2\nheaders = { Strict-Transport-Security = 'max-age=60' }\n".into(),
        section("blog", &blog.site, USERS[0]),
        section("shop", &shop, USERS[1]),
        format!(
            "app_preset = 'laravel'\nredirect_hosts = ['www.shop.test']\nenv.QUEUE_CONNECTION = 'database'\n\
             mount = [{{ path = '/tools/', dir = {:?} }}]\n\
             process = [{{ command = 'artisan queue:work --sleep=1' }}, {{ command = 'artisan schedule:run', schedule = '* * * * * *' }}]\n",
            shop.dir().join("tools")
        ),
        section("manual", &manual, USERS[2]),
    ];
    let _server = (Server::builder().env("CONFIG_FILE", "oxphp.toml"))
        .file("../oxphp.toml", file.concat())
        .start();
    for host in ["blog.test", "shop.test", "www.shop.test", "manual.test"] {
        pebble.wait_for_certificate(host);
    }
    WordPress::install(&Visited(&pebble, "https://blog.test"));

    let pages = [
        ("blog.test/", WordPress::TITLE),
        ("shop.test/guestbook", "Visit 1"),
        ("manual.test/", "The manual"),
    ];
    for (address, text) in pages {
        let moved = pebble
            .request(&format!("http://{address}"))
            .send()
            .assert_status(308);
        let page = pebble.request(moved.header("location").unwrap()).send();
        moved.assert_header("location", &*format!("https://{address}"));
        page.assert_contains(text)
            .assert_header("strict-transport-security", "max-age=60");
    }
    (pebble.request("https://www.shop.test/a?b").send())
        .assert_header("location", "https://shop.test/a?b");
    WordPress::log_in(&Visited(&pebble, "https://blog.test"));

    let (visited, shops_user) = (Visited(&pebble, "https://shop.test"), owner(shop.dir()));
    assert_eq!(
        visited.get("/tools/").text(),
        format!("{shops_user} at /tools/index.php")
    );
    visited
        .request("/api/thanks/Ann")
        .method("POST")
        .send()
        .assert_status(202);
    let (thanks, swept) = (shop.dir().join("thanks.log"), shop.dir().join("swept"));
    wait_until("the queued job", || {
        fs::read_to_string(&thanks).is_ok_and(|it| it == "Thank you, Ann\n")
    });
    wait_until("the scheduled job", || swept.exists());
    assert_eq!([owner(&thanks), owner(&swept)], [shops_user; 2]);

    for (host, site) in [("blog", &blog.site), ("manual", &manual)] {
        site.write("user.php", "<?php echo posix_geteuid();");
        let user = pebble
            .request(&format!("https://{host}.test/user.php"))
            .send()
            .text();
        assert_eq!(user, owner(site.dir()).to_string());
    }
}
