//! Shutting down without losing work.

use std::net::TcpStream;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use test_support::{Endpoint, Protocol, Server, Signal, nghttp, program, run, wait_until};

use crate::scenes::{assert_serves, end_of, enqueue, health, hold, pool, running};

const CANCELLED: &str = "Request cancelled (shutdown)";

fn wait_until_closed(server: &Server) {
    wait_until("the listener to close", || {
        TcpStream::connect(server.addr()).is_err()
    });
}

#[track_caller]
fn assert_exits_after_logging(mut server: Server, messages: &[&str]) {
    assert_eq!(server.wait_for_exit().code(), Some(0));
    let mut lines = server.log().lines.into_iter();
    for message in messages {
        assert!(
            lines.any(|line| line.message == *message),
            "`{message}` is missing or out of order"
        );
    }
}

#[test]
fn each_signal_drains_running_and_queued_requests_and_closes_idle_connections() {
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT] {
        for server in pool(1).classic_and_resident() {
            let mut idle = server.connect();
            idle.get("/hello.php").assert_status(200);
            let busy = hold(&server, "busy");
            let queued = enqueue(&server, server.request("/hello.php"));

            server.signal(signal);
            assert_eq!(idle.read_until_closed(), b"");
            wait_until_closed(&server);
            assert_eq!(health(&server), [200, 503, 200, 200]);
            let draining = server.wait_for_log("Draining in-flight connections");
            assert_eq!(draining.fields["in_flight_requests"], 2);
            assert!(draining.fields["active_connections"].as_u64() >= Some(2));
            busy.release();
            assert_eq!(queued.finish().text(), "hello");
            let steps = [
                "Received shutdown signal, draining connections",
                "Draining in-flight connections",
                "All connections drained",
                "Server stopped",
            ];
            assert_exits_after_logging(server, &steps);
        }
    }
}

#[test]
fn drain_fails_readiness_at_once_and_service_goes_on_for_the_delay() {
    let server = pool(1).env("DRAIN_DELAY_SECONDS", "3").start();
    let start = Instant::now();
    server.signal(Signal::SIGTERM);
    server.wait_for_log("Received shutdown signal");
    assert_eq!(health(&server), [200, 503, 200, 200]);
    let response = server.connect().get("/hello.php");
    assert_eq!(response.text(), "hello");
    wait_until_closed(&server);
    assert!(start.elapsed() >= Duration::from_secs(3));
    assert_exits_after_logging(server, &["Server stopped"]);
}

#[test]
fn signal_to_the_process_group_sends_goaway_and_spares_the_request() {
    // `setsid` makes the server the leader of a group that holds nothing else.
    let server = pool(1)
        .executable(program("setsid"))
        .arg(env!("CARGO_BIN_EXE_oxphp"))
        .start();
    let frames = thread::scope(|scope| {
        let client = scope.spawn(|| nghttp(&server, &["--verbose"], &["/hold.php?gate=busy"]));
        server.site().wait_for_arrival("busy");
        let kill = format!("kill -TERM -{}", server.supervisor().pid);
        run(Command::new("sh").args(["-c", &kill]));
        server.wait_for_log("Draining in-flight connections");
        // Gives the GOAWAY, which nothing else announces, a head start over the response.
        assert_eq!(health(&server), [200, 503, 200, 200]);
        server.site().open_gate("busy");
        client.join().unwrap()
    });
    assert!(
        frames.contains("recv GOAWAY") && frames.contains(":status: 200"),
        "{frames}"
    );
    assert_exits_after_logging(server, &["Server stopped"]);
}

#[test]
fn drain_ends_event_streams_at_once_with_shutdown_functions_but_no_finally() {
    for pause in ["usleep(5000)", "oxphp_sleep(600)"] {
        let code = format!(
            r#"mark_end('stream'); header('Content-Type: text/event-stream');
            try {{ while (true) {{ echo "data: x\n\n"; oxphp_stream_flush(); {pause}; }} }}
            finally {{ mark('finally'); }}"#
        );
        let builder = running(&code)
            .env("DRAIN_TIMEOUT_SECONDS", "600")
            .expect_error(CANCELLED);
        for server in builder.classic_and_resident() {
            let mut stream = server.request("/test.php").spawn();
            assert_eq!(stream.read_line(), "data: x");
            server.signal(Signal::SIGTERM);
            assert_eq!(end_of(&server, "stream")["error"], CANCELLED, "{pause}");
            assert_eq!(server.site().mark("finally"), None, "{pause}");
            stream.finish().assert_status(200);
            assert_exits_after_logging(server, &["Server stopped"]);
        }
    }
}

const DOWNLOAD: &str = r#"echo "first\n"; oxphp_stream_flush(); wait_at_gate('rest');
    echo 'second '; oxphp_stream_flush(); echo 'third';"#;

#[test]
fn streamed_download_may_finish() {
    running(DOWNLOAD).in_every_mode(|server| {
        let mut download = server.request("/test.php").spawn();
        assert_eq!(download.read_line(), "first");
        server.signal(Signal::SIGTERM);
        server.wait_for_log("Draining in-flight connections");
        server.site().open_gate("rest");
        assert_eq!(download.finish().text(), "second third");
    });
}

#[test]
fn deadline_gives_503_to_the_unanswered_and_breaks_downloads_visibly() {
    for protocol in Protocol::ALL {
        let builder = running(DOWNLOAD)
            .workers(2)
            .protocol(protocol)
            .env("DRAIN_TIMEOUT_SECONDS", "1")
            .expect_error(CANCELLED);
        for server in builder.classic_and_resident() {
            let unanswered = hold(&server, "never").response;
            let mut download = server.request("/test.php").spawn();
            assert_eq!(download.read_line(), "first");

            server.signal(Signal::SIGTERM);
            unanswered
                .finish()
                .assert_status(503)
                .assert_header("retry-after", "5");
            assert!(
                download.try_finish().is_err(),
                "the download looked complete"
            );
            assert_eq!(end_of(&server, "never")["error"], CANCELLED);
            let timeout =
                server.wait_for_log("Drain timeout reached, cancelling in-flight requests");
            assert_eq!(timeout.level, "WARN");
            assert_eq!(timeout.fields["remaining_connections"], 2);
            assert_eq!(timeout.fields["in_flight_requests"], 2);
            assert_exits_after_logging(server, &["All connections drained", "Server stopped"]);
        }
    }
}

#[test]
fn worker_that_cannot_unwind_is_killed_even_during_an_accept_stall() {
    let builder = pool(1)
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .env("MAX_CONNECTIONS", "1")
        .expect_crashes();
    for server in builder.classic_and_resident() {
        assert_serves(&server);
        let frozen = hold(&server, "never");
        frozen.worker.signal(Signal::SIGSTOP);
        let _stalled = server.request("/hello.php").spawn();
        server.wait_for_metric("oxphp_accept_stalled", 1);

        server.signal(Signal::SIGTERM);
        frozen.response.finish().assert_status(503);
        assert_exits_after_logging(server, &["Server stopped"]);
    }
}
