//! How HTTP/2 is reached, and its limits.

use test_support::{Endpoint, Frame, FrameConnection, Protocol, ServerBuilder, nghttp};

use super::sites::{CONNECTION_FAILED, MIB, scripted};

fn site() -> ServerBuilder {
    scripted()
        .protocol(Protocol::Http2)
        .expect_error(CONNECTION_FAILED)
}

#[test]
fn an_upgrade_request_is_answered_in_http1() {
    let server = site().start();
    let headers = [
        "Connection: Upgrade, HTTP2-Settings",
        "Upgrade: h2c",
        "HTTP2-Settings: AAMAAABk",
    ];
    let response = server
        .connect()
        .send_head("GET /respond.php", &headers)
        .read_response();
    assert_eq!(response.assert_status(200).text(), "from PHP");
}

#[test]
fn settings_announce_the_windows_and_limits() {
    const INITIAL_WINDOW: usize = 65_535;
    for (pool, streams) in [("2", 128), ("1:40", 160)] {
        let server = site().env("PHP_WORKERS", pool).start();
        let frames = nghttp(&server, &["--verbose"], &["/respond.php"]);
        for expected in [
            format!("[SETTINGS_MAX_CONCURRENT_STREAMS(0x03):{streams}]"),
            format!("[SETTINGS_INITIAL_WINDOW_SIZE(0x04):{}]", 4 * MIB),
            format!("(window_size_increment={})", 8 * MIB - INITIAL_WINDOW),
            "[SETTINGS_MAX_HEADER_LIST_SIZE(0x06):65536]".to_owned(),
        ] {
            assert!(frames.contains(&expected), "no {expected} in {frames}");
        }
    }
}

#[test]
fn a_new_connection_may_ask_for_a_hundred_files_at_once() {
    let server = site().file("a.txt", "a").start();
    let frames = nghttp(&server, &["--verbose", "--multiply=100"], &["/a.txt"]);
    assert!(!frames.contains("REFUSED_STREAM"), "{frames}");
    assert_eq!(frames.matches(":status: 200").count(), 100);
}

#[test]
fn too_many_header_fields_get_431() {
    let server = site().env("H2_MAX_HEADER_LIST_BYTES", "4096").start();
    for (count, status) in [(50, 200), (150, 431)] {
        let fields: Vec<String> = (0..count)
            .map(|index| format!("--header=x-{index}: v"))
            .collect();
        let options: Vec<&str> = fields
            .iter()
            .map(String::as_str)
            .chain(["--verbose"])
            .collect();
        let frames = nghttp(&server, &options, &["/respond.php"]);
        assert!(frames.contains(&format!(":status: {status}")), "{frames}");
    }
}

#[test]
fn excess_streams_are_refused_and_the_others_answered() {
    let server = site().env("H2_MAX_CONCURRENT_STREAMS", "2").start();
    let mut connection = FrameConnection::open(&server);
    assert!(connection.send([1, 3, 5].map(|stream| Frame::get(stream, "/paused.php?gate=go"))));
    let reset = connection.find(|frame| frame.kind == Frame::RST_STREAM);
    assert_eq!(reset, Some(Frame::reset(5, Frame::REFUSED_STREAM)));
    server.site().open_gate("go");
    assert_eq!(
        connection
            .filter(|frame| frame.kind == Frame::HEADERS)
            .take(2)
            .count(),
        2
    );
}

#[test]
fn a_flood_of_resets_ends_the_connection_but_a_few_do_not() {
    // Without PINGs, only the resets can be the reason.
    let server = site().env("H2_KEEPALIVE_INTERVAL_SECS", "0").start();
    let before = server.supervisor().peak_rss();
    for (resets, survives) in [(5, true), (5000, false)] {
        let mut connection = FrameConnection::open(&server);
        let last = 2 * resets + 1;
        let cancelled = (1..last).step_by(2).flat_map(|stream| {
            [
                Frame::get(stream, "/respond.php"),
                Frame::reset(stream, Frame::CANCEL),
            ]
        });
        connection.send(cancelled.chain([Frame::get(last, "/respond.php")]));
        assert_eq!(
            connection.any(|frame| frame.stream == last),
            survives,
            "after {resets} resets"
        );
    }
    assert!(server.supervisor().peak_rss() < before + 32 * MIB as u64);
    server.get("/respond.php").assert_status(200);
}

#[test]
fn an_unanswered_ping_ends_the_connection() {
    let server = site()
        .env("H2_KEEPALIVE_INTERVAL_SECS", "1")
        .env("H2_KEEPALIVE_TIMEOUT_SECS", "1")
        .env("HEADER_TIMEOUT_SECONDS", "600")
        .start();
    let mut connection = FrameConnection::open(&server);
    assert!(connection.send([Frame::get(1, "/respond.php")]));
    let until_closed: Vec<Frame> = connection.collect();
    assert!(
        until_closed.iter().any(|frame| frame.kind == Frame::PING),
        "{until_closed:?}"
    );
}
