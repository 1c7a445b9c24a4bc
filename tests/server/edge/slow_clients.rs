//! When a script's output is sent, and where it waits for a client that is slow to take it.

use std::fs;

use test_support::{Connection, Endpoint, Response, Server, assert_all, wait_until};

use super::sites::{MIB, long_body, scripted};

/// Asks for a long response and reads its head only.
fn begin_download(server: &Server, query: &str) -> (Connection, Response) {
    let mut connection = server.connect();
    let head = connection
        .send_head(&format!("GET /long.php?{query}"), &[])
        .read_head();
    (connection, head.assert_status(200))
}

#[test]
fn output_is_held_until_the_script_ends_or_flushes() {
    let server = scripted().start();
    let held = server.request("/paused.php?gate=held").spawn();
    server.site().wait_for_arrival("held");
    server.site().open_gate("held");
    held.finish().assert_header("content-length", "13");

    for flush in ["flush", "oxphp_stream_flush"] {
        let mut early = server
            .request(&format!("/paused.php?gate={flush}&flush={flush}"))
            .arg("--compressed")
            .spawn();
        assert_eq!(early.read_line(), "first");
        server.site().open_gate(flush);
        assert_eq!(early.finish().text(), "second\n");
    }
}

#[test]
fn sending_starts_once_the_buffer_is_full() {
    let script = "<?php require 'long.php'; wait_at_gate('end');";
    let server = scripted()
        .file("stops.php", script)
        .env("RESPONSE_BUFFER_BYTES", "65536")
        .start();
    let mut early = server.request("/stops.php?blocks=4").spawn();
    assert_eq!(early.read_line(), "0000000");
    server.site().open_gate("end");
    assert!(early.finish().body == long_body(4)[8..], "the body differs");
}

#[test]
fn fifty_slow_downloads_hold_no_worker_and_little_memory() {
    const CLIENTS: usize = 50;
    const SLACK: u64 = 32 * MIB as u64;
    let server = scripted().start();
    let supervisor = server.supervisor();
    let before = supervisor.rss();

    let downloads: Vec<_> = (0..CLIENTS)
        .map(|id| begin_download(&server, &format!("blocks=160&id={id}")))
        .collect();
    for id in 0..CLIENTS {
        server.site().wait_for_mark(&format!("printed-{id}"));
    }
    assert_eq!(server.get("/respond.php").text(), "from PHP");
    assert_eq!(
        fs::read_dir(server.site().tmp()).unwrap().count(),
        0,
        "spool files have no name"
    );

    let expected = long_body(160);
    for (mut connection, head) in downloads {
        assert!(connection.read_body(&head) == expected, "a body differs");
    }
    // The documented bound: for each client, one response buffer and 2 MiB more.
    let growth = supervisor.peak_rss() - before;
    assert!(
        growth < (3 * CLIENTS * MIB) as u64,
        "it grew by {growth} bytes"
    );
    wait_until("memory to fall back", || supervisor.rss() < before + SLACK);
}

#[test]
fn without_a_spool_the_script_waits_and_nothing_is_lost() {
    let expected = long_body(500);
    let cases = [
        ("RESPONSE_SPOOL_MAX_BYTES", "1000000", "image/png"),
        ("TMPDIR", "missing", "image/png"),
        ("RESPONSE_SPOOL_MAX_BYTES", "", "text/event-stream"),
    ];
    assert_all(cases, (), |(variable, value, kind)| {
        let server = scripted().env(variable, value).start();
        let (mut slow, head) = begin_download(&server, &format!("blocks=500&id=slow&type={kind}"));
        // Had it not waited, the script would be done sooner than a later, longer one.
        let (mut quick, quick_head) = begin_download(&server, "blocks=1000");
        quick.read_body(&quick_head);
        assert_eq!(server.site().mark("printed-slow"), None);
        assert!(slow.read_body(&head) == expected, "the body differs");
    });
}
