//! Sites come, go and change, and a failure changes nothing.

use test_support::{Endpoint, Load, Process, Signal, repeats, wait_until};

use super::{FILE, configured, get, oxphp, prototypes, reload_with, send, site, visits, who};

const COUNTS: &str = r"<?php namespace OxPHP\Shared;
    $counter = Registry::counter('n', fn () => new Counter());
    $counter->add(1);
    echo $counter->get();";

#[test]
fn many_reloads_that_add_change_and_remove_sites_fail_no_request_of_one_that_stays() {
    let text = |round: usize| {
        let changed = site("changed", &format!("php_workers = {}", 1 + round % 2));
        let sleeper = site(
            "sleeper",
            "php_workers = '0:2'\nphp_workers_idle_seconds = 0",
        );
        [
            site(&format!("guest{round}"), ""),
            changed,
            site("same", ""),
            sleeper,
        ]
        .concat()
    };
    let server = configured(text(0)).start();
    let client = || {
        let mut connection = server.connect();
        move |turn: usize| {
            let name = ["same", "changed", "same", "changed", "sleeper"][turn % 5];
            let head = format!("Host: {name}.test\r\nContent-Length: 4");
            connection.send(format!("POST / HTTP/1.1\r\n{head}\r\n\r\nbody"));
            assert_eq!(connection.read_response().assert_status(200).text(), name);
        }
    };
    Load::run(4, client, |load| {
        for round in 1..=repeats(50) {
            reload_with(&server, &text(round)).unwrap();
            let guest = |round: usize| who(&server, &format!("guest{round}.test"));
            assert_eq!(
                [guest(round - 1), guest(round)],
                ["421".into(), format!("guest{round}")]
            );
            load.advance(20);
        }
    });
    wait_until("the old pools to end", || prototypes(&server).len() == 3);
}

#[test]
fn a_broken_file_or_a_site_that_cannot_boot_changes_nothing() {
    let server = configured(site("a", "") + &site("b", ""))
        .file("broken.php", "<?php throw new Exception('no database');")
        .expect_error("Reload failed")
        .expect_error("broken.php")
        .expect_error("bootstrap")
        .start();
    let unbootable = site("c", "worker_mode_enabled = true\nentry_file = 'broken.php'");
    let changed = site("a", "php_workers = 2") + &site("new", "");
    let failures = [
        ("[[site".into(), "oxphp.toml:1: this is not valid TOML"),
        (
            changed.clone() + &site("c", "document_root = 'gone'"),
            "oxphp.toml:15: document_root",
        ),
        (changed + &unbootable, "site c: PHP failed to start"),
        (site("a", "") + &unbootable, "site c: PHP failed to start"),
    ];
    for (round, (text, cause)) in (1..).zip(failures) {
        let error = reload_with(&server, &text).unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(
            [visits(&server, "a.test"), visits(&server, "b.test")],
            [round; 2]
        );
        assert_eq!(who(&server, "new.test"), "421");
        wait_until("what had booted to end", || prototypes(&server).len() == 2);
    }
    std::fs::remove_file(server.site().root().join(FILE)).unwrap();
    assert!(!server.try_reload());
    server.site().write(FILE, site("new", ""));
    server.reload();
    assert_eq!(
        [who(&server, "a.test"), who(&server, "new.test")],
        ["421", "new"]
    );
}

#[test]
fn reloading_one_site_takes_its_changes_alone_and_leaves_the_others_warm() {
    let builder = configured(site("a", "") + &site("b", "")).expect_error("Reload failed");
    let server = builder.start();
    let both = || [visits(&server, "a.test"), visits(&server, "b.test")];
    assert_eq!(both(), [1, 1]);
    let text = site("a", "redirect_hosts = ['old.test']") + &site("c", "");
    server.site().write(FILE, &text);
    oxphp(&server, &["reload", "a"]).unwrap();
    assert_eq!(both(), [1, 2]);
    assert_eq!(
        [who(&server, "old.test"), who(&server, "c.test")],
        ["308", "421"]
    );

    oxphp(&server, &["reload", "c"]).unwrap();
    oxphp(&server, &["reload", "b"]).unwrap();
    assert_eq!(
        [who(&server, "b.test"), who(&server, "c.test")],
        ["421", "c"]
    );
    let error = oxphp(&server, &["reload", "d"]).unwrap_err();
    assert!(
        error.contains("there is no site d; the sites are a, c"),
        "{error}"
    );
    server.site().write(
        FILE,
        site("a", "") + &site("c", "redirect_hosts = ['old.test']"),
    );
    let error = oxphp(&server, &["reload", "c"]).unwrap_err();
    assert!(error.contains("affects other sites"), "{error}");
    assert_eq!(visits(&server, "a.test"), 2);
}

#[test]
fn a_removed_site_finishes_its_requests() {
    let server = configured(site("a", "") + &site("b", "")).start();
    let mut connection = server.connect();
    send(&mut connection, "b.test", "/waits.php");
    server.site().wait_for_arrival("go");
    reload_with(&server, &site("a", "")).unwrap();
    server.site().open_gate("go");
    assert_eq!(connection.read_response().text(), "b");
    wait_until("its pool to end", || prototypes(&server).len() == 1);
}

#[test]
fn each_site_has_its_own_shared_state_which_outlasts_a_change_of_its_pool() {
    let server = (configured(site("a", "") + &site("b", "")).file("n.php", COUNTS)).start();
    let count = |host| get(&server, host, "/n.php").text();
    assert_eq!(
        [count("a.test"), count("a.test"), count("b.test")],
        ["1", "2", "1"]
    );
    let text = site("a", "php_workers = 2") + &site("b", "shared_max_entries = 10");
    reload_with(&server, &text).unwrap();
    assert_eq!([count("a.test"), count("b.test")], ["3", "1"]);
}

#[test]
fn a_change_that_needs_a_restart_is_named() {
    let server = configured(site("a", "")).start();
    let printed = reload_with(&server, &format!("\nrate_limit = 1\n{}", site("a", ""))).unwrap();
    let warning = "oxphp.toml:2: the change of rate_limit takes effect only at a restart";
    assert!(printed.contains(warning), "{printed}");
    assert_eq!([who(&server, "a.test"), who(&server, "a.test")], ["a"; 2]);
}

#[test]
fn reloads_leak_no_descriptor() {
    let text = |round: usize| {
        site("a", &format!("queue_capacity = {round}")) + &site(&format!("s{round}"), "")
    };
    let server = configured(text(1)).start();
    let at_start = server.supervisor().descriptors();
    (2..8).for_each(|round| drop(reload_with(&server, &text(round)).unwrap()));
    wait_until("the old pools' descriptors to close", || {
        server.supervisor().descriptors() <= at_start
    });
}

#[test]
fn a_site_that_hangs_in_its_replacement_holds_up_no_reload_of_another() {
    const BOOTSTRAP: &str = "<?php require_once 'helpers.php';
        if (file_exists(__DIR__ . '/hang')) wait_at_gate('boot');
        oxphp_worker(function () { echo posix_getppid(); });";
    let resident = site("b", "worker_mode_enabled = true\nentry_file = 'boot.php'");
    let server = (configured(site("a", "") + &resident).file("boot.php", BOOTSTRAP)).start();
    let old = who(&server, "b.test");
    server.site().write("hang", "");
    Process::with_pid(old.parse().unwrap()).signal(Signal::SIGSTOP);
    server.site().wait_for_arrival("boot");
    server
        .site()
        .write(FILE, site("a", "redirect_hosts = ['c.test']") + &resident);
    std::thread::scope(|scope| {
        scope.spawn(|| oxphp(&server, &["reload", "a"]).unwrap());
        server.wait_for_log("Reload complete");
    });
    assert_eq!(who(&server, "c.test"), "308");
    server.site().open_gate("boot");
    wait_until("the replacement to serve", || who(&server, "b.test") != old);
}
