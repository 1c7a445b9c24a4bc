//! PHP cannot get at the store, or else the operator is told.

use std::path::Path;
use std::process::Command;

use test_support::{is_root, json, program, run};

use super::*;
use crate::privileges::Installation;

const EXPOSED: &str = "PHP can read the keys";
const AS_SERVER_USER: [&str; 3] = ["--reuid=www-data", "--regid=www-data", "--clear-groups"];

/// Lists what it has managed to do to the file, and then checks that ordinary work succeeds.
const PROBE: &str = r#"<?php
    ['file' => $file] = $_GET;
    $tmp = sys_get_temp_dir();
    echo json_encode(array_keys(array_filter([
        'read' => @file_get_contents($file),
        'read by a child' => shell_exec('cat ' . escapeshellarg($file) . ' 2>/dev/null'),
        'write' => @fopen($file, 'a'),
        'link' => @link($file, "$tmp/link"),
        'add' => @touch("$file.added"),
        'remove' => @unlink($file),
        'move the store' => @rename(dirname($file), dirname($file) . '.moved'),
        'ordinary work' => file_put_contents("$tmp/a", 'a') && rename("$tmp/a", __DIR__ . '/a')
            && file_get_contents('/etc/passwd') && scandir('/'),
    ])));"#;

#[track_caller]
fn assert_closed(pebble: &Pebble, server: &Server) {
    for start in ["account-", "host-a.test"] {
        let file = stored_file(pebble, start);
        let url = format!("https://a.test/probe.php?file={}", file.display());
        assert_eq!(pebble.request(&url).send().json(), json!(["ordinary work"]));
    }
    assert_eq!(server.log().count(EXPOSED), 0);
}

/// Gives the server an ordinary user from the start, with these options of `setpriv`.
fn never_root(builder: ServerBuilder, oxphp: &Installation, options: &[&str]) -> ServerBuilder {
    oxphp.set_mode(0o755);
    let oxphp = oxphp.worker().with_file_name("oxphp");
    let user = AS_SERVER_USER.iter().filter(|_| is_root());
    (user.chain(options))
        .fold(builder.executable(program("setpriv")), |builder, it| {
            builder.arg(it)
        })
        .arg(oxphp.to_str().unwrap())
}

fn hand_over_state_dir(pebble: &Pebble) {
    if is_root() {
        run(Command::new("chown")
            .arg("www-data")
            .arg(pebble.state_dir()));
    }
}

#[test]
fn the_only_site_cannot_touch_the_store() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test").file("probe.php", PROBE);
    // An ordinary user runs into the next test's case.
    let builder = match is_root() {
        true => builder,
        false => builder
            .executable(program("setpriv"))
            .arg("--no-new-privs")
            .arg(env!("CARGO_BIN_EXE_oxphp")),
    };
    assert_closed(&pebble, &start_certified(&builder));
}

#[test]
fn a_server_that_is_never_root_confines_php_also_after_a_reload() {
    let (pebble, oxphp) = (Pebble::start(), Installation::new());
    hand_over_state_dir(&pebble);
    let builder = automatic(&pebble, "a.test").file("probe.php", PROBE);
    let server = start_certified(&never_root(builder, &oxphp, &["--no-new-privs"]));
    assert_closed(&pebble, &server);
    server.reload();
    assert_closed(&pebble, &server);
}

#[test]
fn where_confinement_would_break_something_the_operator_is_warned() {
    let (pebble, oxphp) = (Pebble::start(), Installation::new());
    let site = hello().build_site();
    let check = |options, state_dir: &Path| {
        let check = never_root(automatic(&pebble, "a.test"), &oxphp, options);
        let check = check
            .env("STATE_DIR", state_dir)
            .arg("config")
            .arg("--check")
            .command(&site);
        let mut command = Command::new(program("unshare"));
        if !is_root() {
            command.args(["--map-current-user", "--keep-caps"]);
        }
        let with_sendmail =
            r#"mount -t tmpfs none /usr/sbin && touch /usr/sbin/sendmail && exec "$@""#;
        run(command
            .args(["--mount", "sh", "-c", with_sendmail, "sh"])
            .arg(check.get_program())
            .args(check.get_args())
            .env_clear()
            .envs(variables(&check)))
    };
    let report = check(&[], pebble.state_dir());
    assert!(
        report.contains(EXPOSED) && report.contains("sendmail"),
        "{report}"
    );
    let report = check(&["--no-new-privs"], &site.dir().join("state"));
    assert!(
        report.contains(EXPOSED) && report.contains("temporary files"),
        "{report}"
    );
    let report = check(&["--no-new-privs"], pebble.state_dir());
    assert!(!report.contains(EXPOSED), "{report}");
}

#[test]
fn a_server_that_is_never_root_takes_acme_email_only_at_a_restart() {
    let (pebble, oxphp) = (Pebble::start(), Installation::new());
    let site = hello().build_site();
    let builder = hello().env("CONFIG_FILE", configure(&site, "hosts = ['a.test']"));
    let server = never_root(builder, &oxphp, &[])
        .expect_error("needs a restart")
        .start_on(&site);
    configure(&site, &(pebble.settings() + "hosts = ['a.test']"));
    assert!(!server.try_reload());
    server.wait_for_log("acme_email needs a restart");
    assert_eq!(pebble.front.connections(), 0);
}
