//! What each value of `RUNTIME_HOOKS` installs, and where an installed hook still blocks.

use std::process::Command;

use test_support::{Endpoint, Server, ServerBuilder, assert_all, assert_table, json, run};

use super::builder;

const INFO: &str = "<?php echo implode(',', oxphp_server_info()['runtime_hooks']);";

fn parks(server: &Server, scene: &str) -> String {
    server.get(&format!("/brief.php?scene={scene}")).text()
}

fn reporting(hooks: &str) -> ServerBuilder {
    builder(hooks).file("info.php", INFO).with_internal()
}

/// Returns the list of categories.
fn assert_reports_what_parks(server: &Server) -> String {
    let reported = server.get("/info.php").text();
    let names: Vec<_> = reported.split_terminator(',').collect();
    let config = server.internal().get("/config").json();
    assert_eq!(config["runtime_hooks"], json!(names));
    for (category, scene) in [("sleep", "usleep"), ("streams", "read"), ("net", "curl")] {
        assert_eq!(
            parks(server, scene),
            names.contains(&category).to_string(),
            "{scene}"
        );
    }
    reported
}

#[test]
fn what_is_reported_is_what_parks() {
    let all = "sleep,streams,net";
    let rows = [
        (("", None), ""),
        (("0", None), ""),
        (("1", None), all),
        (("true", None), all),
        ((" net , streams,sleep", None), all),
        (("streams", None), "streams"),
        (("curl", None), "streams,net"),
        (("sleep,bogus", Some("bogus")), "sleep"),
        (("net", Some("net is not installed")), ""),
    ];
    assert_table(rows, |(value, warning)| {
        let server = reporting(value).start();
        let reported = assert_reports_what_parks(&server);
        assert_eq!(
            server.log().count("RUNTIME_HOOKS"),
            usize::from(warning.is_some())
        );
        warning.map(|text| server.log().expect("WARN", text).clone());
        reported
    });
}

#[test]
fn outside_worker_mode_only_coroutines_are_hooked() {
    let script = "<?php require_once 'tools.php';
        echo implode(',', oxphp_server_info()['runtime_hooks']), ' ';
        PHP_VERSION_ID < 80600 && usleep(1 << 32);
        echo json_encode(parks(fn () => usleep(20_000))), ' ';
        OxPHP\\Coroutine::create(fn () => print json_encode(parks(fn () => usleep(20_000))));";
    let classic = Server::builder()
        .env("RUNTIME_HOOKS", "sleep")
        .fixture("hooks");
    let classic = classic.file("where.php", script);
    let expected = "sleep false true";
    let server = classic.start();
    assert_eq!(server.get("/where.php").text(), expected);
    let mut command = classic.command(server.site());
    assert_eq!(run(command.args(["run", "public/where.php"])), expected);
}

#[test]
fn calls_block_where_a_switch_is_unsafe() {
    let server = builder("all").start();
    let safe = ["sleep", "time_nanosleep", "shortest-sleep", "callback"];
    assert_all(safe, "true", |scene| parks(&server, scene));
    let unsafe_places = [
        "tick",
        "signal",
        "filter",
        "multisort",
        "output-handler",
        "libxml",
        "sqlite3",
    ];
    assert_all(unsafe_places, "false", |scene| parks(&server, scene));
}

#[test]
fn a_sleep_that_would_wrap_around_is_refused() {
    let limit = "must be less than or equal to 4294967295";
    assert_eq!(
        builder("sleep")
            .start()
            .get("/brief.php?scene=too-long")
            .json(),
        json!([
            format!("sleep(): Argument #1 ($seconds) {limit}"),
            format!("usleep(): Argument #1 ($microseconds) {limit}"),
        ])
    );
}

/// The worker is a copy in which one name among the exported symbols is misspelt.
#[test]
fn a_category_whose_libc_function_is_not_exported_is_unlisted_logged_and_off() {
    let rows = [
        ("res_nsearch", "sleep,streams"),
        ("flock", "sleep"),
        ("usleep", ""),
    ];
    let builder = reporting("all");
    assert_table(rows, |name| {
        let site = builder.build_site();
        for built in [
            env!("CARGO_BIN_EXE_oxphp"),
            env!("CARGO_BIN_EXE_oxphp-worker"),
        ] {
            run(Command::new("cp").arg(built).arg(site.dir()));
        }
        let misspell = format!("0,/^{name}$/s//X{}/", &name[1..]);
        let mut sed = Command::new("sed");
        run(sed
            .env("LC_ALL", "C")
            .args(["-zi", &misspell])
            .arg(site.dir().join("oxphp-worker")));

        let server = builder
            .clone()
            .executable(site.dir().join("oxphp"))
            .start_on(&site);
        let reported = assert_reports_what_parks(&server);
        for category in ["sleep", "streams", "net"] {
            let warning = format!("{category} is not installed, since this build");
            let expected = usize::from(!reported.contains(category));
            assert_eq!(server.log().count(&warning), expected, "{category}");
        }
        server
            .log()
            .expect("WARN", &format!("does not export {name}()"));
        reported
    });
}

#[test]
fn hooks_leave_no_read_only_page_writable() {
    let server = reporting("all").start();
    assert_reports_what_parks(&server);
    let report = server.get("/pages.php").json();
    assert_eq!(report["wrongly writable"], json!([]));
    for file in ["libphp", "oxphp-worker", "curl.so", "libcurl", "libssl"] {
        assert!(report["checked"].to_string().contains(file), "{file}");
    }
}
