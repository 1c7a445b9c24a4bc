//! What is kept in `state_dir`.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use test_support::{Process, Signal, json, program, run, wait_until};

use super::*;
use crate::deployment::shipped_path;

const UNUSABLE: &str = "A stored file is unusable";

#[test]
fn a_restart_orders_nothing_and_needs_no_authority() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test").env("LOG_LEVEL", "debug");
    drop(start_certified(&builder));
    for is_down in [false, true] {
        pebble.front.set_down(is_down);
        let server = builder.start();
        assert_trusted(&pebble, "a.test");
        server.wait_for_log("Renewal planned");
    }
    assert_eq!(ordered_hosts(&pebble), ["a.test"]);
    assert_eq!(pebble.front.registrations().len(), 1);
}

#[test]
fn another_authority_gets_its_own_account_and_certificates() {
    let (staging, production) = (Pebble::start(), Pebble::start());
    drop(start_certified(&automatic(&staging, "a.test")));
    let moved = automatic(&production, "a.test").env("STATE_DIR", staging.state_dir());
    let _server = start_certified(&moved);
    assert_trusted(&production, "a.test");
    for start in ["account-", "host-a.test-"] {
        assert_eq!(stored_files(&staging, start, ".json").len(), 2);
    }
}

/// The name that the manual gives a file. An account has no host.
fn file_name(directory: &str, host: Option<&str>) -> String {
    let (label, identity) = match host {
        Some(host) => (format!("host-{host}"), format!("{directory} {host}")),
        None => ("account".into(), directory.into()),
    };
    let hash = run(Command::new("sh").args(["-c", r#"printf %s "$0" | sha256sum"#, &identity]));
    format!("{label}-{}.json", &hash[..16])
}

#[test]
fn a_store_of_version_1_is_read() {
    let pebble = Pebble::start();
    let sample = shipped_path("tests/fixtures/stored-certificates/version-1");
    let store = pebble.state_dir().join("acme");
    fs::create_dir(&store).unwrap();
    fs::set_permissions(&store, PermissionsExt::from_mode(0o700)).unwrap();
    for host in [None, Some("a.test"), Some("b.test")] {
        let file = sample.join(file_name("https://ca.example.test/directory", host));
        fs::copy(file, store.join(file_name(&pebble.front.directory(), host))).unwrap();
    }
    pebble.front.turn_orders_away(429, 1);
    let server = automatic(&pebble, "a.test,b.test")
        .expect_error(NOT_OBTAINED)
        .start();
    let chain = &stored(&pebble, "host-a.test")["certificate"]["chain"];
    assert_eq!(
        presented(pebble.tls_addr, "a.test").as_deref(),
        chain.as_str()
    );
    server.wait_for_log(NOT_OBTAINED);
    assert_eq!(stored(&pebble, "host-b.test")["retry"]["pause"], 2 * 3840);
    assert_eq!(ordered_hosts(&pebble), ["b.test"]);
    assert!(pebble.front.registrations().is_empty());
}

#[test]
fn a_damaged_file_is_reported_kept_and_replaced() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test,b.test,c.test,d.test").expect_error(UNUSABLE);
    builder.start().wait_for_log_count(OBTAINED, 4);
    let with = |start, pointer, value| {
        let mut entry = stored(&pebble, start);
        *entry.pointer_mut(pointer).unwrap() = value;
        (start, entry.to_string())
    };
    let other_key = stored(&pebble, "host-d.test")["certificate"]["key"].clone();
    let damaged = [
        ("host-a.test", r#"{"version": 1, "direc"#.to_owned()),
        with("host-b.test", "/version", json!(2)),
        with("host-c.test", "/certificate/key", other_key),
        with("account", "/key", json!("junk")),
    ];
    for (start, content) in &damaged {
        fs::write(stored_file(&pebble, start), content).unwrap();
    }
    let server = builder.start();
    server.wait_for_log_count(OBTAINED, 3);
    for host in ["a.test", "b.test", "c.test", "d.test"] {
        assert_trusted(&pebble, host);
    }
    for (start, content) in damaged {
        let copy = server.log().expect("ERROR", start).field("copy");
        let copy = pebble.state_dir().join("acme").join(copy);
        assert_eq!(fs::read_to_string(copy).unwrap(), content);
    }
}

#[test]
fn a_store_that_cannot_be_used_is_reported_and_nothing_is_ordered_until_it_can() {
    let pebble = Pebble::start();
    let obstacle = pebble.state_dir().join("acme");
    fs::write(&obstacle, "").unwrap();
    let server = automatic(&pebble, "a.test")
        .expect_error("STATE_DIR")
        .start();
    server.wait_for_log("Cannot read acme/");
    assert_eq!(expiry(&server, "a.test"), Some(0.0));
    assert_eq!(pebble.front.connections(), 0);
    fs::remove_file(obstacle).unwrap();
    server.reload();
    server.wait_for_log(OBTAINED);
}

#[test]
fn a_certificate_that_cannot_be_saved_is_served_and_saved_later() {
    let pebble = Pebble::start();
    drop(start_certified(&automatic(&pebble, "a.test")));
    let obstacle = pebble.state_dir().join("acme/.draft");
    fs::create_dir(&obstacle).unwrap();
    let server = start_certified(&automatic(&pebble, "b.test").expect_error("Cannot write acme/"));
    assert_trusted(&pebble, "b.test");
    assert!(stored_files(&pebble, "host-b.test", "").is_empty());
    fs::remove_dir(obstacle).unwrap();
    server.reload();
    wait_until("the file", || {
        !stored_files(&pebble, "host-b.test", "").is_empty()
    });
    assert_eq!(ordered_hosts(&pebble), ["a.test", "b.test"]);
}

#[test]
fn a_kill_in_the_middle_of_saving_leaves_the_old_pair_or_the_new() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test");
    let site = builder.build_site();
    drop(start_certified(&builder));
    let old = stored(&pebble, "host-a.test");
    pebble.front.advise_renewal(LONG_AGO[0], LONG_AGO[1]);

    // strace kills the process that saves as it enters the call.
    let steps = [("fsync", 1, true), ("rename", 1, true), ("fsync", 2, false)];
    for (call, nth, keeps_old) in steps {
        let (server, trace) = (builder.command(&site), site.dir().join("trace"));
        let _ = fs::remove_file(&trace);
        let mut strace = Command::new(program("strace"))
            .args(["-f", "-e", &format!("trace=/^{call}")])
            .args(["-e", &format!("inject=/^{call}:signal=KILL:when={nth}")])
            .arg("-o")
            .arg(&trace)
            .arg(server.get_program())
            .env_clear()
            .envs(variables(&server))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let tracer = Process::with_pid(strace.id() as i32);
        let read_trace = || fs::read_to_string(&trace).unwrap_or_default();
        let killed = std::panic::catch_unwind(|| {
            wait_until("the kill", || read_trace().contains("killed by SIGKILL"))
        });
        // That may have been the launcher, so the rest follows.
        tracer.tree()[1..]
            .iter()
            .for_each(|it| it.signal(Signal::SIGKILL));
        strace.wait().unwrap();
        assert!(
            killed.is_ok() && read_trace().contains(call),
            "{}",
            read_trace()
        );
        assert_eq!(
            stored(&pebble, "host-a.test") == old,
            keeps_old,
            "at {call} {nth}"
        );

        pebble.front.set_down(true);
        let restarted = builder.start_on(&site);
        assert_trusted(&pebble, "a.test");
        drop(restarted);
        pebble.front.set_down(false);
    }
    assert_eq!(stored_files(&pebble, "", "").len(), 2);
}
