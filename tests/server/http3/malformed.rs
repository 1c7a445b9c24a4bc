//! Input that breaks the protocol or a limit costs its own stream or connection, and nothing else.

use quic_client::{CONTROL_PREFACE, DATA, HEADERS, SETTINGS, frame, frame_start, request, section};
use test_support::{Endpoint, QuicConnection, assert_table};

use super::{assert_usable, http3};
use crate::scenes::records;

const STREAM_CREATION_ERROR: u64 = 0x103;
const CLOSED_CRITICAL_STREAM: u64 = 0x104;
const FRAME_UNEXPECTED: u64 = 0x105;
const FRAME_ERROR: u64 = 0x106;
const EXCESSIVE_LOAD: u64 = 0x107;
const SETTINGS_ERROR: u64 = 0x109;
const MISSING_SETTINGS: u64 = 0x10a;
const MESSAGE_ERROR: u64 = 0x10e;
const DECOMPRESSION_FAILED: u64 = 0x200;
const ENCODER_STREAM_ERROR: u64 = 0x201;

const LONGEST: u64 = (1 << 62) - 1;

fn post(headers: &[(&str, &str)], rest: &[u8]) -> Vec<u8> {
    let head = request("POST", "localhost", "/record.php?id=a", headers);
    [&frame(HEADERS, &head), rest].concat()
}

#[test]
fn a_malformed_request_is_reset_and_runs_no_script() {
    let server = http3().start();
    let connection = QuicConnection::open(&server);
    let head = |fields: &[_]| frame(HEADERS, &section(fields));
    let [method, scheme, path] = [(":method", "GET"), (":scheme", "https"), (":path", "/")];
    let streams = [
        Vec::new(),
        head(&[scheme, path]),
        head(&[method, scheme]),
        head(&[method, path]),
        head(&[method, scheme, (":path", "")]),
        head(&[method, scheme, (":path", "/a b")]),
        head(&[method, scheme, ("host", "a"), path]),
        post(&[(":path", "/hello.php")], b""),
        post(&[(":status", "200")], b""),
        post(&[("Upper", "a")], b""),
        post(&[("a", "b\r\nc: d")], b""),
        post(&[("transfer-encoding", "chunked")], b""),
        post(&[("te", "gzip")], b""),
        post(&[("content-length", "+0")], b""),
        post(&[("content-length", "1"), ("content-length", "0")], b""),
        post(&[("content-length", "2")], &frame(DATA, b"a")),
        post(&[("content-length", "2")], &frame(DATA, b"abc")),
    ];
    let count = streams.len();
    assert_table(streams.map(|it| (it, MESSAGE_ERROR)), |bytes| {
        connection.send(&bytes).end().error_code()
    });
    server.wait_for_log_count("Refused a malformed request", count);
    let other_host = connection.send(&post(&[("host", "other")], b"")).end();
    other_host.response().assert_status(400);
    assert_eq!(records(&server), []);
    assert_usable(&connection);
}

#[test]
fn a_head_over_the_limit_gets_431_and_a_body_413_before_it_has_been_sent() {
    let server = http3().start();
    let connection = QuicConnection::open(&server);
    // Each of these bytes stands for a field of 108 bytes.
    let expanding = [
        request("GET", "localhost", "/", &[]),
        [0xff, 22].repeat(1000),
    ]
    .concat();
    let rows = [
        (frame_start(HEADERS, LONGEST), 431),
        (post(&[("a", &"a".repeat(65_536))], b""), 431),
        (post(&[("a", ""); 2000], b""), 431),
        (frame(HEADERS, &expanding), 431),
        (
            post(
                &[("content-length", &LONGEST.to_string())],
                &frame_start(DATA, LONGEST),
            ),
            413,
        ),
    ];
    assert_table(rows, |bytes| connection.send(&bytes).status());
    let large = [("a", &*"a".repeat(60_000))];
    (connection
        .send_head("GET", "/hello.php", &large)
        .end()
        .response())
    .assert_status(200);
}

#[test]
fn more_headers_than_a_map_can_hold_get_431_under_a_raised_limit() {
    let server = http3().env("H2_MAX_HEADER_LIST_BYTES", "16M").start();
    let connection = QuicConnection::open(&server);
    let names: Vec<_> = (0..70_000).map(|it| format!("h{it}")).collect();
    let headers: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    // The second leaves a map with no room for the `Host` that the server adds.
    assert_table([(70_000, 431), (24_576, 431), (4096, 200)], |count| {
        let stream = connection.send_head("GET", "/hello.php", &headers[..count]);
        stream.end().status()
    });
    assert_usable(&connection);
}

#[test]
fn a_broken_request_stream_closes_its_own_connection() {
    let server = http3().start();
    let bystander = QuicConnection::open(&server);
    assert_usable(&bystander);
    let trailers = frame(HEADERS, &section(&[]));
    let rows = [
        (frame(DATA, b"a"), FRAME_UNEXPECTED),
        (post(&[], &frame(SETTINGS, b"")), FRAME_UNEXPECTED),
        (post(&[], &frame(8, b"")), FRAME_UNEXPECTED),
        (
            post(&[], &[trailers, frame(DATA, b"a")].concat()),
            FRAME_UNEXPECTED,
        ),
        (frame_start(HEADERS, 10), FRAME_ERROR),
        (frame_start(0x21, LONGEST), FRAME_ERROR),
        (post(&[], &frame_start(DATA, LONGEST)), FRAME_ERROR),
        (post(&[], &[0x40]), FRAME_ERROR),
        (frame(HEADERS, b""), DECOMPRESSION_FAILED),
        // A dynamic entry, an index past the table, an endless integer and Huffman's end mark.
        (frame(HEADERS, b"\x02\x00\x80"), DECOMPRESSION_FAILED),
        (frame(HEADERS, b"\x00\x00\xff\x24"), DECOMPRESSION_FAILED),
        (
            frame(HEADERS, &[&[0, 0][..], &[0xff; 20]].concat()),
            DECOMPRESSION_FAILED,
        ),
        (
            frame(HEADERS, b"\x00\x00\x55\x84\xff\xff\xff\xff"),
            DECOMPRESSION_FAILED,
        ),
    ];
    assert_table(rows, |bytes| {
        let connection = QuicConnection::open(&server);
        let _stream = connection.send(&bytes).end();
        connection.close_code()
    });
    assert_eq!(records(&server), []);
    assert_usable(&bystander);
}

#[test]
fn a_broken_control_stream_closes_its_own_connection() {
    let server = http3().start();
    let bystander = QuicConnection::open(&server);
    drop(bystander.send_one_way(b"\x21of a kind that is to be ignored"));
    assert_usable(&bystander);
    let control = |frames: Vec<u8>| vec![[vec![0], frames].concat()];
    let rows = [
        (control(frame(DATA, b"")), MISSING_SETTINGS),
        (control(frame_start(SETTINGS, LONGEST)), EXCESSIVE_LOAD),
        (control(frame(SETTINGS, b"\x06")), FRAME_ERROR),
        (control(frame(SETTINGS, b"\x02\x00")), SETTINGS_ERROR),
        (control(frame(SETTINGS, b"").repeat(2)), FRAME_UNEXPECTED),
        (vec![CONTROL_PREFACE.into(); 2], STREAM_CREATION_ERROR),
        (vec![vec![1]], STREAM_CREATION_ERROR),
        (vec![vec![2, 0x3f, 0x01]], ENCODER_STREAM_ERROR),
    ];
    let bare = || QuicConnection::bare(server.addr(), "localhost", quic_client::config()).unwrap();
    assert_table(rows, |streams| {
        let connection = bare();
        let _open = Vec::from_iter(streams.iter().map(|it| connection.send_one_way(it)));
        connection.close_code()
    });
    let connection = bare();
    drop(connection.send_one_way(&CONTROL_PREFACE));
    assert_eq!(connection.close_code(), CLOSED_CRITICAL_STREAM);
    assert_usable(&bystander);
}
