//! A release under a preset: a link is switched and the server reloaded, while clients go on.

use test_support::{Endpoint, Load, Server, Site, SiteBuilder};

use super::fallbacks;
use crate::twins::Stand;

/// `release` makes a site whose `/release` gives its number, from the code and from `.env`.
fn assert_switches_under_load(preset: &str, release: impl Fn(u8) -> SiteBuilder) {
    let build = |number| {
        let site = release(number).build();
        let lines = std::fs::read_to_string(site.dir().join(".env")).unwrap();
        site.write("../.env", format!("{lines}RELEASE={number}\n"));
        site
    };
    let (host, old, new) = (Site::builder().build(), build(1), build(2));
    host.link("../current", old.dir());
    let server = (Server::builder().snapshot())
        .env("DOCUMENT_ROOT", host.dir().join("current/public"))
        .start_preset(preset, &host);
    Stand::WHOLE_BOOT.reach(&server, "/release");
    let client = || {
        let mut connection = server.connect();
        move |_| connection.get("/release").assert_status(200).text()
    };
    let mut pages = Load::run(3, client, |load| {
        load.advance(10);
        host.link("../current", new.dir());
        load.advance(10);
        server.reload();
        // The old generation has gone once a single prototype is left.
        server.prototype();
        drop(old);
        assert_eq!(server.get("/release").text(), "2 2");
        Stand::WHOLE_BOOT.reach(&server, "/release");
        load.advance(10);
    });
    pages.sort();
    pages.dedup();
    assert_eq!(pages, ["1 1", "2 2"]);
    assert_eq!(fallbacks(&server), []);
}

#[test]
fn laravel_switches_releases_without_a_failed_or_mixed_answer() {
    assert_switches_under_load("laravel", |number| {
        let routes = format!(
            r"<?php Illuminate\Support\Facades\Route::get('/release', fn () => '{number} ' . env('RELEASE'));"
        );
        (Site::builder()
            .app("laravel")
            .file("../routes/web.php", routes))
        .prepare(&["artisan", "--version"])
    });
}

#[test]
fn symfony_switches_releases_without_a_failed_or_mixed_answer() {
    assert_switches_under_load("symfony", |number| {
        let controller = format!(
            r"<?php namespace App;
            use Symfony\Component\Routing\Attribute\Route;
            class Release {{
                #[Route('/release')]
                function show() {{ return new \Symfony\Component\HttpFoundation\Response('{number} ' . $_ENV['RELEASE']); }}
            }}"
        );
        (Site::builder()
            .app("symfony")
            .file("../src/Release.php", controller))
        .prepare(&["bin/console", "cache:warmup"])
    });
}
