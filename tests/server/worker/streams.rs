//! Many long responses in one process.

use test_support::{Signal, allow_many_connections};

use super::stage::{begin, failing, output, park, resident, script, send};
use crate::scenes::end_of;

#[test]
fn one_process_holds_ten_thousand_event_streams() {
    const STREAMS: usize = 10_000;
    const BATCH: usize = 100;
    allow_many_connections();
    let server = failing("")
        .env("WORKER_MAX_CONCURRENCY", (STREAMS + 1).to_string())
        .env("MAX_CONNECTIONS", (STREAMS + 100).to_string())
        .ini("memory_limit = -1")
        .ini("max_execution_time = 0")
        .start();
    let code = "count_as_open(); header('Content-Type: text/event-stream');
        echo \"data: {$_GET['own']}\\n\\n\"; oxphp_stream_flush();
        while (!isset($GLOBALS['news'])) oxphp_sleep(3);
        echo \"data: {$_GET['own']} {$GLOBALS['news']}\\n\\n\";";
    let target = script(&server, code);
    let mut streams = Vec::new();
    for first in (0..STREAMS).step_by(BATCH) {
        streams.extend(
            (first..first + BATCH).map(|own| send(&server, &format!("{target}?own={own}"))),
        );
        for (own, stream) in streams.iter_mut().enumerate().skip(first) {
            stream.read_head().assert_status(200);
            assert_eq!(
                stream.read_chunk().unwrap(),
                format!("data: {own}\n\n").as_bytes()
            );
        }
    }
    let open = output(&server, "$GLOBALS['news'] = 'bye'; echo $GLOBALS['open'];");
    assert_eq!(open, STREAMS.to_string());
    for (own, stream) in streams.iter_mut().enumerate() {
        assert_eq!(
            stream.read_chunk().unwrap(),
            format!("data: {own} bye\n\n").as_bytes()
        );
        assert_eq!(stream.read_chunk(), None);
    }
}

#[test]
fn shutdown_ends_the_event_stream_and_lets_the_download_beside_it_finish() {
    let server = failing("").env("DRAIN_TIMEOUT_SECONDS", "600").start();
    let download = park(
        &server,
        "echo 'a'; oxphp_stream_flush(); PARK; echo 'b'; oxphp_stream_flush(); echo 'c';",
    );
    let code = "mark_end('events'); header('Content-Type: text/event-stream');
        echo 'x'; oxphp_stream_flush(); oxphp_sleep(600);";
    let mut events = begin(&server, code);
    let head = events.read_head().assert_status(200);
    server.signal(Signal::SIGTERM);
    assert_eq!(events.read_body(&head), b"x");
    assert_eq!(
        end_of(&server, "events")["error"],
        "Request cancelled (shutdown)"
    );
    assert_eq!(download.resume().assert_status(200).text(), "abc");
}

#[test]
fn departed_client_unwinds_its_own_stream_only() {
    let server = resident("").start();
    let bystander = park(
        &server,
        "echo 'a'; oxphp_stream_flush(); PARK; echo connection_status();",
    );
    let code = "mark_end('left'); $witness = new Witness('left');
        try { while (true) { echo 'x'; oxphp_stream_flush(); oxphp_usleep(2000); } } finally { mark('finally'); }";
    begin(&server, code).read_head();
    assert_eq!(end_of(&server, "left")["status"], 1);
    assert!(server.site().mark("finally").is_some());
    server.site().wait_for_mark("left.destructed");
    assert_eq!(output(&server, "echo connection_status();"), "0");
    assert_eq!(bystander.resume().text(), "a0");
}

#[test]
fn bootstrap_can_make_every_request_ignore_aborts() {
    let server = resident("ignore_user_abort(true);").start();
    let code = "for ($noticed = 0; $noticed < 3; $noticed += connection_aborted()) {
            echo 'x'; oxphp_stream_flush(); oxphp_usleep(2000);
        }
        mark('end');";
    begin(&server, code).read_head();
    server.site().wait_for_mark("end");
}

#[test]
fn output_after_an_early_response_reaches_no_later_request() {
    let server = resident("").start();
    let code = "echo 'early'; oxphp_finish_request(); mark_end('early'); park_at_gate('go'); echo 'late'; flush();";
    assert_eq!(output(&server, code), "early");
    let next = park(
        &server,
        "echo 'a'; PARK; echo (int) oxphp_finish_request();",
    );
    server.site().open_gate("go");
    end_of(&server, "early");
    assert_eq!(next.resume().text(), "a");
}
