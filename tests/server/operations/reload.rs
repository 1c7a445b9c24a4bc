//! A new generation takes over without a lost request, or does not take over at all.

use std::fs;
use std::process::Command;

use test_support::{
    Certificate, Endpoint, Load, Server, Signal, Site, program, repeats, run, wait_until,
};

use crate::scenes::{
    assert_serves, deploy_release, end_of, enqueue, health, hold, pool, preloading, records,
    running,
};

const SUCCEEDED: &str = r#"oxphp_reloads_total{result="ok"}"#;
const FAILED: &str = r#"oxphp_reloads_total{result="failed"}"#;

fn send_many_over_http2(server: &Server) {
    let report = run(Command::new(program("h2load"))
        .args(["-n400", "-c2", "-m4", "--connection-inactivity-timeout=60"])
        .arg(server.url("/hello.php")));
    assert!(
        report.contains("400 succeeded") && report.contains("400 2xx"),
        "{report}"
    );
}

#[test]
fn many_reloads_under_load_fail_no_request_and_spare_a_long_one() {
    let builder = pool(2)
        .env("DRAIN_TIMEOUT_SECONDS", "600")
        .ini("max_execution_time = 0");
    for server in builder.classic_and_resident() {
        let server = &server;
        // Not through curl, whose patience fifty reloads on a loaded machine would exhaust.
        let mut long = server.connect();
        long.send_head("GET /hold.php?gate=long", &[]);
        server.site().wait_for_arrival("long");
        let keep_alive = || {
            let mut connection = server.connect();
            move |id: usize| {
                let response = connection.get(&format!("/record.php?id={id}&ms=2"));
                assert_eq!(response.assert_status(200).text(), id.to_string());
            }
        };
        let turns = Load::run(4, keep_alive, |load| {
            Load::run(
                1,
                || |_| send_many_over_http2(server),
                |_| {
                    for _ in 0..repeats(50) {
                        server.reload();
                        load.advance(8);
                    }
                },
            );
        });
        assert_eq!(records(server).len(), turns.len(), "requests ran twice");
        assert_eq!(server.metric(SUCCEEDED), repeats(50) as u64);
        assert!(server.metric("oxphp_requests_total") > turns.len() as u64);

        server.site().open_gate("long");
        long.read_response().assert_status(200);
        server.prototype();
        server.wait_for_workers(2);
    }
}

/// Writes a release whose every part says its number, and points `current` at it.
fn deploy(site: &Site, release: usize) {
    let index = format!(
        "<?php usleep(1000);
        echo {release}, ' ', (require __DIR__ . '/part.php'), ' ', Preloaded::RELEASE, ' ';
        readfile($_SERVER['DOCUMENT_ROOT'] . '/version.txt');
        header('X-Cached: ' . opcache_get_status(false)['opcache_statistics']['num_cached_scripts']);"
    );
    let version = ("version.txt", release.to_string());
    deploy_release(site, release, [("index.php", index), version]);
}

#[test]
fn reload_after_a_moved_symlink_switches_everything_at_once() {
    for entry_file in ["", "index.php"] {
        let builder = pool(2)
            .ini("opcache.validate_timestamps = 0")
            .ini("opcache.preload = current/preload.php")
            .env("STATIC_REVALIDATE", "off")
            .env("ENTRY_FILE", entry_file);
        let site = builder.build_site();
        deploy(&site, 0);
        let server = builder
            .env("DOCUMENT_ROOT", site.dir().join("current"))
            .start_on(&site);
        let first = server.get("/");
        let visitor = || {
            let mut connection = server.connect();
            move |_| connection.get("/").assert_status(200).text()
        };
        let pages = Load::run(2, visitor, |load| {
            for release in 1..=5 {
                deploy(&site, release);
                load.advance(10);
                server.reload();
                // The old generation has gone once a single prototype is left.
                server.prototype();
                fs::remove_dir_all(site.dir().join(format!("release-{}", release - 1))).unwrap();
                let page = server
                    .get("/")
                    .assert_header("x-cached", first.header("x-cached"));
                assert_eq!(
                    page.text(),
                    format!("{release} {release} {release} {release}")
                );
                assert_eq!(server.get("/version.txt").text(), release.to_string());
            }
        });
        for page in pages {
            assert_eq!(page, [&page[..1]; 4].join(" "), "releases are mixed");
        }
    }
}

#[test]
fn failed_reload_names_file_and_line_and_the_old_workers_serve_on() {
    let cases = [
        (".oxphpdeny", "fine\n[unclosed\n", "fine\n"),
        ("../preload.php", "<?php\nfunction (", "<?php"),
    ];
    for (file, broken, repaired) in cases {
        let name = file.trim_start_matches("../");
        let builder = preloading(pool(2), "<?php").expect_error("Reload failed");
        let server = builder.expect_error("preload").start();
        let workers = server.wait_for_workers(2);
        server.site().write(file, broken);
        assert!(!server.try_reload());
        let log = server.log();
        log.expect("ERROR", "Reload failed");
        let cause = log.expect("ERROR", name);
        assert!(
            cause.contains("line 2") || cause.fields["php_line"] == 2,
            "{}",
            cause.raw
        );
        assert_serves(&server);
        assert_eq!(server.workers(), workers);
        assert_eq!(health(&server), [200; 4]);

        server.site().write(file, repaired);
        server.reload();
        assert_serves(&server);
        assert_eq!([server.metric(SUCCEEDED), server.metric(FAILED)], [1, 1]);
    }
}

#[test]
fn sigusr2_reads_ini_deny_file_and_error_pages_again() {
    let builder = running("echo ini_get('precision');")
        .file("../errors/404.html", "old page")
        .env("ERROR_PAGES_DIR", "errors");
    for server in builder.classic_and_resident() {
        let site = server.site();
        site.write("../ini/tuning.ini", "precision = 5");
        site.write(".oxphpdeny", "hello.php");
        site.write("../errors/404.html", "new page");
        assert_serves(&server);

        server.signal(Signal::SIGUSR2);
        server.wait_for_log("Reload complete");
        assert_eq!(server.get("/test.php").text(), "5");
        server.get("/hello.php").assert_status(404);
        assert_eq!(server.get("/hello.php").text(), "new page");
    }
}

#[test]
fn signals_during_a_reload_cause_one_more() {
    let preload =
        "<?php if (file_exists(__DIR__ . '/pause')) touch(__DIR__ . '/signals/booting.mark');
        while (file_exists(__DIR__ . '/pause')) usleep(2000);";
    let server = preloading(pool(1), preload).start();
    let pause = server.site().write("../pause", "");
    server.signal(Signal::SIGHUP);
    server.site().wait_for_mark("booting");
    for _ in 0..3 {
        server.signal(Signal::SIGHUP);
        assert_serves(&server);
    }
    fs::remove_file(pause).unwrap();
    server.wait_for_metric(SUCCEEDED, 2);
    // A third reload would keep a second prototype around until it had been counted.
    server.prototype();
    assert_eq!(server.metric(SUCCEEDED), 2);
}

#[test]
fn request_queued_before_a_reload_is_served() {
    for server in pool(1).classic_and_resident() {
        let busy = hold(&server, "busy");
        let queued = enqueue(&server, server.request("/record.php?id=queued"));
        server.reload();
        assert_serves(&server);
        busy.release();
        assert_eq!(queued.finish().assert_status(200).text(), "queued");
        assert_eq!(records(&server).len(), 1);
    }
}

#[test]
fn old_generation_gets_only_the_drain_time() {
    let builder = pool(1)
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .expect_error("Request cancelled");
    for server in builder.classic_and_resident() {
        let endless = hold(&server, "never");
        server.reload();
        endless.response.finish().assert_status(503);
        end_of(&server, "never");
        wait_until("the old worker to exit", || !endless.worker.is_running());
        assert_serves(&server);
    }
}

#[test]
fn change_below_a_watched_path_reloads() {
    let server = running("echo require '../src/deep/word.php';")
        .file("../src/deep/word.php", "<?php return 'first';")
        .ini("opcache.validate_timestamps = 0")
        .env("WATCH_PATHS", "src")
        .start();
    let word = || server.get("/test.php").assert_status(200).text();
    assert_eq!(word(), "first");
    server
        .site()
        .write("../src/deep/word.php", "<?php return 'second';");
    wait_until("the edit to show", || word() == "second");

    // A folder created since start-up is watched too.
    server
        .site()
        .write("../src/new/word.php", "<?php return 'third';");
    server.site().write(
        "../src/deep/word.php",
        "<?php return require __DIR__ . '/../new/word.php';",
    );
    wait_until("the new folder to show", || word() == "third");
    server
        .site()
        .write("../src/new/word.php", "<?php return 'fourth';");
    wait_until("the edit in the new folder to show", || word() == "fourth");
}

#[test]
fn watched_syntax_error_fails_one_reload_and_its_repair_causes_the_next() {
    let server = preloading(pool(1), "<?php require __DIR__ . '/src/class.php';")
        .file("../src/class.php", "<?php")
        .env("WATCH_PATHS", "src")
        .expect_error("Reload failed")
        .expect_error("class.php")
        .expect_error("preload")
        .start();
    // Renamed into place, so that each edit is one event.
    let edit = |code| {
        let draft = server.site().write("../draft", code);
        fs::rename(draft, server.site().dir().join("src/class.php")).unwrap();
    };
    edit("<?php class {");
    server.wait_for_metric(FAILED, 1);
    // A restart loop would go round in the meantime.
    assert_eq!(server.get("/record.php?id=served&ms=1000").text(), "served");
    edit("<?php class Repaired {}");
    server.wait_for_metric(SUCCEEDED, 1);
    assert_eq!(server.metric(FAILED), 1);
}

#[test]
fn reload_takes_a_new_certificate_and_rejects_a_mismatched_pair() {
    let builder = pool(2).expect_error("TLS_KEY");
    let site = builder.build_site();
    let tls = Certificate::generate(&site);
    let public_key = |name| {
        let pem = run(Command::new(program("openssl"))
            .args(["x509", "-pubkey", "-noout", "-in"])
            .arg(&tls.chain));
        site.write(name, pem)
    };
    let builder = builder.env("TLS_CERT", &tls.chain).env("TLS_KEY", &tls.key);
    let server = builder.start_on(&site);
    let presents = |key| {
        let request = server.request("/hello.php").arg("--pinnedpubkey").arg(key);
        request
            .try_send()
            .is_ok_and(|response| response.status == 200)
    };
    let old = public_key("../old.pem");
    assert!(presents(&old));
    let open = hold(&server, "open");

    Certificate::generate(&site);
    let new = public_key("../new.pem");
    server.reload();
    assert!(presents(&new) && !presents(&old));
    open.release();

    let elsewhere = Site::builder().build();
    fs::copy(Certificate::generate(&elsewhere).key, &tls.key).unwrap();
    // Whether the rest of the reload goes ahead is the server's choice.
    server.try_reload();
    server.wait_for_log("TLS_KEY");
    assert!(presents(&new));
}
