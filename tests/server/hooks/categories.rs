//! What each value of `RUNTIME_HOOKS` installs, and where an installed hook still blocks.

use test_support::{Endpoint, Server, assert_all, assert_table, json, run};

use super::builder;

const INFO: &str = "<?php echo implode(',', oxphp_server_info()['runtime_hooks']);";

fn parks(server: &Server, scene: &str) -> String {
    server.get(&format!("/brief.php?scene={scene}")).text()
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
        let server = builder(value)
            .file("info.php", INFO)
            .with_internal()
            .start();
        let reported = server.get("/info.php").text();
        let names: Vec<_> = reported.split_terminator(',').collect();
        let config = server.internal().get("/config").json();
        assert_eq!(config["runtime_hooks"], json!(names));
        for (category, scene) in [("sleep", "usleep"), ("streams", "read"), ("net", "curl")] {
            assert_eq!(
                parks(&server, scene),
                names.contains(&category).to_string(),
                "{scene}"
            );
        }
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
        echo implode(',', oxphp_server_info()['runtime_hooks']), ' ', usleep(1 << 32);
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
    assert_all(["sleep", "time_nanosleep", "callback"], "true", |scene| {
        parks(&server, scene)
    });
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

#[test]
fn hooks_make_no_page_of_a_library_writable() {
    let maps = "<?php foreach (file('/proc/self/maps') as $line) {
        if (sscanf($line, '%x-%x %s %s %s %s %s', $from, $to, $mode, $_, $_, $_, $path) === 7
            && $mode[1] === 'w' && str_contains($path, '.so')) echo $path, ' ', $to - $from, PHP_EOL;
    }";
    let [native, hooked] = ["0", "all"].map(|hooks| {
        let server = builder(hooks).file("maps.php", maps).start();
        let text = server.get("/maps.php").assert_contains("libphp").text();
        text.lines()
            .map(str::to_owned)
            .collect::<std::collections::BTreeSet<_>>()
    });
    assert_eq!(hooked, native);
}
