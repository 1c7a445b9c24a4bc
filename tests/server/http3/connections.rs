//! Reloads, drains, limits and timeouts.

use quic_client::{HEADERS, frame_start};
use quinn::TransportConfig;
use test_support::{Endpoint, QuicConnection, Signal, wait_until};

use super::{CONNECTIONS, MIB, NO_ERROR, assert_usable, http3};

const REQUEST_REJECTED: u64 = 0x10b;
const REQUEST_INCOMPLETE: u64 = 0x10d;

#[test]
fn a_connection_and_its_requests_outlast_a_reload() {
    let server = http3().start();
    let connection = QuicConnection::open(&server);
    let held = connection.get("/hold.php?gate=a");
    server.site().wait_for_arrival("a");
    server.reload();
    assert_usable(&connection);
    server.site().open_gate("a");
    held.response().assert_status(200);
}

#[test]
fn a_drain_sends_goaway_finishes_what_runs_and_refuses_the_rest() {
    let mut server = http3().start();
    let [idle, busy] = [(); 2].map(|()| QuicConnection::open(&server));
    assert_usable(&idle);
    let held = busy.get("/hold.php?gate=a");
    server.site().wait_for_arrival("a");

    server.signal(Signal::SIGTERM);
    assert_eq!(Vec::from_iter(busy.goaways().take(2)), [(1 << 62) - 4, 4]);
    assert_eq!(idle.close_code(), NO_ERROR);
    assert_eq!(busy.get("/hello.php").error_code(), REQUEST_REJECTED);
    assert!(QuicConnection::bare(server.addr(), "localhost", quic_client::config()).is_err());
    server.site().open_gate("a");
    held.response().assert_status(200);
    assert_eq!(busy.close_code(), NO_ERROR);
    assert!(server.wait_for_exit().success());
    assert_eq!(server.log().count("Drain timeout"), 0);
}

#[test]
fn a_drain_waits_until_the_end_of_a_response_has_arrived() {
    let server = http3().file("large.bin", vec![7; 6 * MIB]).start();
    let connection = QuicConnection::open(&server);
    let unread = connection.get("/large.bin");
    assert_usable(&connection);
    server.signal(Signal::SIGTERM);
    assert_eq!(connection.goaways().nth(1), Some(8));
    assert_eq!(unread.response().body.len(), 6 * MIB);
}

#[test]
fn a_goaway_that_a_full_window_has_held_up_still_arrives() {
    let server = http3().file("large.bin", vec![7; MIB]).start();
    let (mut config, mut transport) = (quic_client::config(), TransportConfig::default());
    transport.receive_window(8192u32.into());
    config.transport_config(transport.into());
    let connection = QuicConnection::bare(server.addr(), "localhost", config).unwrap();
    let (goaways, held) = (connection.goaways(), connection.get("/hold.php?gate=a"));
    server.site().wait_for_arrival("a");
    let unread = connection.get("/large.bin");
    wait_until("the window to fill", || {
        connection.quic.stats().frame_rx.data_blocked > 0
    });
    server.signal(Signal::SIGTERM);
    wait_until("requests to be refused", || {
        connection.send(b"").end().error_code() == REQUEST_REJECTED
    });
    assert_eq!(unread.response().body.len(), MIB);
    let ids = Vec::from_iter(goaways.take(2));
    assert!(ids[0] == (1 << 62) - 4 && ids[1] < ids[0], "{ids:?}");
    server.site().open_gate("a");
    held.response().assert_status(200);
}

#[test]
fn beyond_max_connections_a_client_is_told_so_until_one_is_idle() {
    let builder = http3().env("MAX_CONNECTIONS", "1");
    let server = builder.env("QUEUE_WAIT_TIMEOUT_MS", "3000").start();
    let first = QuicConnection::open(&server);
    let held = first.get("/hold.php?gate=a");
    server.site().wait_for_arrival("a");
    let surplus = QuicConnection::open(&server);
    surplus.get("/hello.php").response().assert_status(529);
    assert_eq!(surplus.close_code(), NO_ERROR);

    server.site().open_gate("a");
    held.response().assert_status(200);
    assert_usable(&QuicConnection::open(&server));
    assert_eq!(first.close_code(), NO_ERROR);
}

#[test]
fn a_head_that_is_late_costs_its_stream_or_a_new_connection() {
    let server = http3().env("HEADER_TIMEOUT_SECONDS", "2").start();
    let used = QuicConnection::open(&server);
    assert_usable(&used);
    let mut late = used.send(&frame_start(HEADERS, 100));
    let silent = QuicConnection::open(&server);
    assert_eq!(late.error_code(), REQUEST_INCOMPLETE);
    assert_eq!(silent.close_code(), NO_ERROR);
    server.wait_for_log_count("Request head timed out", 1);
    assert_usable(&used);
}

#[test]
fn a_client_that_has_vanished_is_noticed() {
    let builder = http3().env("H2_KEEPALIVE_INTERVAL_SECS", "1");
    let server = builder.env("H2_KEEPALIVE_TIMEOUT_SECS", "2").start();
    let killed = server.request("/hold.php?gate=a").spawn();
    server.site().wait_for_arrival("a");
    drop(killed);
    server.wait_for_metric(CONNECTIONS, 0);
    server.site().open_gate("a");
}
