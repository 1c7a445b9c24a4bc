//! When a process takes a further request, and when it does not.

use std::thread::sleep;
use std::time::Duration;

use test_support::{Connection, Server, allow_many_connections, wait_until};

use super::stage::{begin, output, park, resident, script, send};

/// Sends a request that prints how many others are open, and waits until it is queued.
fn queue_observer(server: &Server) -> Connection {
    let observer = begin(server, "echo $GLOBALS['open'];");
    server.wait_for_metric("oxphp_queue_depth", 1);
    observer
}

#[test]
fn each_sleep_function_parks() {
    let server = resident("").start();
    for (gate, pause) in [("a", "oxphp_sleep(0.002)"), ("b", "oxphp_usleep(2000)")] {
        let code = format!("mark('{gate}'); while (!isset($GLOBALS['{gate}'])) {pause};");
        let mut sleeper = begin(&server, &code);
        server.site().wait_for_mark(gate);
        output(&server, &format!("$GLOBALS['{gate}'] = true;"));
        sleeper.read_response().assert_status(200);
    }
}

#[test]
fn request_that_never_parks_runs_alone() {
    let server = resident("").start();
    let mut blocking = begin(&server, "count_as_open(); wait_at_gate('go');");
    server.site().wait_for_arrival("go");
    let mut observer = queue_observer(&server);
    server.site().open_gate("go");
    blocking.read_response().assert_status(200);
    assert_eq!(observer.read_response().text(), "0");
}

#[test]
fn process_holds_exactly_as_many_requests_as_its_limit() {
    allow_many_connections();
    for (setting, limit) in [("1", 1), ("", 256), ("2000", 2000)] {
        let server = resident("")
            .env("WORKER_MAX_CONCURRENCY", setting)
            .env("MAX_CONNECTIONS", "4000")
            .env("QUEUE_CAPACITY", "4000")
            .ini("memory_limit = -1")
            .ini("max_execution_time = 0")
            .start();
        let code = format!(
            "count_as_open(); if ($GLOBALS['open'] === {limit}) mark('full');
            while (!file_exists(SIGNALS . '/go.gate')) oxphp_usleep(500 * max({limit}, 10));"
        );
        let target = script(&server, &code);
        let requests: Vec<_> = (0..=limit).map(|_| send(&server, &target)).collect();
        server.site().wait_for_mark("full");
        server.wait_for_metric("oxphp_queue_depth", 1);
        server.site().open_gate("go");
        for mut request in requests {
            request.read_response().assert_status(200);
        }
        let most = output(&server, "echo $GLOBALS['most_open'];");
        assert_eq!(most, limit.to_string());
    }
}

#[test]
fn short_sleeps_are_neither_early_nor_rounded_up_to_a_millisecond() {
    // While every CPU is busy, each wake-up is late. So it goes on until one has been on time.
    let code = "for ($turn = 0; $turn < 500 || min($times) >= 500_000; $turn++) {
            $start = hrtime(true); oxphp_usleep(100); $times[] = hrtime(true) - $start;
        }
        echo intdiv(min($times), 1000);";
    let shortest: u64 = output(&resident("").start(), code).parse().unwrap();
    assert!((100..500).contains(&shortest), "{shortest} µs");
}

#[test]
fn sleepers_wake_in_the_order_of_their_times() {
    let server = resident("$woken = [];").start();
    let sleeper = |tenths: u32| {
        let code = format!(
            "count_as_open(); while ($GLOBALS['most_open'] < 3) oxphp_usleep(1000);
            $GLOBALS['start'] ??= microtime(true);
            oxphp_sleep($GLOBALS['start'] + {tenths} * 0.3 - microtime(true));
            $GLOBALS['woken'][] = {tenths};"
        );
        begin(&server, &code)
    };
    for mut request in [3, 1, 2].map(sleeper) {
        request.read_response().assert_status(200);
    }
    assert_eq!(output(&server, "reply($GLOBALS['woken']);"), "[1,2,3]");
}

/// Starts an event stream, far longer than any buffer, whose client does not read.
fn stall_in(server: &Server, flush: &str) -> Connection {
    let code = format!(
        "count_as_open(); header('Content-Type: text/event-stream'); ob_end_flush();
        for ($sent = 0; $sent < 600; $sent++) {{ echo str_repeat('x', 65536); {flush}; mark('sent', $sent); }}"
    );
    let client = begin(server, &code);
    wait_until("the script to stall", || {
        let before = server.site().wait_for_mark("sent");
        sleep(Duration::from_millis(200));
        server.site().wait_for_mark("sent") == before
    });
    client
}

#[test]
fn plain_flush_to_a_slow_client_lets_no_other_request_in() {
    let server = resident("").start();
    let mut slow = stall_in(&server, "flush()");
    let mut observer = queue_observer(&server);
    assert_eq!(slow.read_response().body.len(), 600 * 65536);
    assert_eq!(observer.read_response().text(), "0");
}

#[test]
fn stream_flush_to_a_slow_client_parks() {
    let server = resident("").start();
    let mut slow = stall_in(&server, "oxphp_stream_flush()");
    assert_eq!(output(&server, "echo $GLOBALS['open'];"), "1");
    assert_eq!(slow.read_response().body.len(), 600 * 65536);
}

#[test]
fn waiting_for_a_session_lock_admits_nobody() {
    let builder = resident("");
    let site = builder.build_site();
    let (server, elsewhere) = (builder.start_on(&site), builder.start_on(&site));
    let start = "session_id('shared'); session_start();";
    let holder = park(&elsewhere, &format!("{start} PARK;"));
    let mut waiter = begin(
        &server,
        &format!("count_as_open(); mark('waiting'); {start}"),
    );
    site.wait_for_mark("waiting");
    let mut observer = queue_observer(&server);
    holder.resume().assert_status(200);
    waiter.read_response().assert_status(200);
    assert_eq!(observer.read_response().text(), "0");
}
