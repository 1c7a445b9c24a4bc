//! Event streams that the server holds.

use test_support::{PendingResponse, Signal};

use super::*;

/// The lines of the next block, without its id, which is returned beside them.
#[track_caller]
fn block(stream: &mut PendingResponse) -> (Vec<String>, Option<String>) {
    let lines = std::iter::repeat_with(|| stream.read_line()).take_while(|it| !it.is_empty());
    let (ids, lines): (Vec<_>, _) = lines.partition(|it| it.starts_with("id: "));
    assert!(ids.len() <= 1, "{ids:?}");
    (lines, ids.first().map(|it| it[4..].into()))
}

/// The next block that is an event.
#[track_caller]
pub(super) fn event(stream: &mut PendingResponse) -> (String, Option<String>) {
    loop {
        let (lines, id) = block(stream);
        if lines.iter().any(|it| it != ":") {
            return (lines.join("|"), id);
        }
    }
}

pub(super) fn listen(server: &Server, last_id: Option<&str>) -> PendingResponse {
    let request = server.request("/events.php?topics[]=a&topics[]=b");
    let header = last_id.map(|id| format!("Last-Event-ID: {id}"));
    request.headers(&Vec::from_iter(header.as_deref())).spawn()
}

#[test]
fn a_stream_holds_no_worker_and_published_text_forges_no_field() {
    realtime().workers(1).in_every_mode(|server| {
        let mut stream = listen(server, None);
        assert_eq!(event(&mut stream).0, "data: open");
        let code = r#"oxphp_publish('a', "one\n\nevent: x\rid: 1\r\nretry: 1"); oxphp_publish('c', 'no');
            oxphp_publish('b', "\xff\0", true); oxphp_publish('a', '');"#;
        run(server, code);
        let expected = [
            "data: one|data: |data: event: x|data: id: 1|data: retry: 1",
            "event: binary|data: /wA=",
            "data: ",
        ];
        assert_eq!([(); 3].map(|()| event(&mut stream).0), expected);
        assert_eq!(server.metric("oxphp_event_streams"), 1);
        server.signal(Signal::SIGTERM);
        stream.finish();
    });
}

#[test]
fn the_scripts_output_comes_first_and_a_disconnect_ends_the_stream() {
    let script = "<?php header('Cache-Control: max-age=300'); header('Content-Length: 9');
        $id = oxphp_event_stream([]); echo 'retry: 50';
        oxphp_publish($id, str_repeat('x', 300)); oxphp_disconnect($id);";
    let builder = realtime().env("PAGE_CACHE", "on").file("a.php", script);
    builder.in_every_mode(|server| {
        let get = || {
            server
                .request("/a.php")
                .header("Accept-Encoding: gzip")
                .send()
        };
        let [first, second] = [get(), get()];
        assert_ne!(first.body, second.body);
        assert!(first.text().starts_with("retry: 50\n\nid: "), "{first:?}");
        (first.assert_status(200).assert_contains("\ndata: xxx"))
            .assert_header("content-type", "text/event-stream")
            .assert_header("cache-control", "no-store");
    });
}

#[test]
fn a_script_that_fails_or_a_client_that_leaves_ends_the_subscription() {
    let script = "<?php oxphp_event_stream(['a']); http_response_code(403); echo 'no';";
    realtime()
        .file("a.php", script)
        .in_every_mode_over_tcp(|server| {
            assert_eq!(server.get("/a.php").assert_status(403).text(), "no");
            let mut stream = listen(server, None);
            event(&mut stream);
            drop(stream);
            server.wait_for_metric("oxphp_event_streams", 0);
            run(server, "oxphp_publish('a', 'anyone?');");
            assert_eq!(server.metric("oxphp_realtime_deliveries_total"), 1);
        });
}

#[test]
fn a_client_that_comes_back_gets_what_it_has_missed() {
    let server = realtime().start();
    run(&server, "oxphp_publish('a', 'before');");
    let mut stream = listen(&server, None);
    assert_eq!(event(&mut stream).0, "data: open");
    let (comment, position) = block(&mut stream);
    assert_eq!(comment, [":"]);
    run(&server, "oxphp_publish('a', '1');");
    let first = event(&mut stream).1;
    drop(stream);
    run(
        &server,
        "oxphp_publish('b', '2'); oxphp_publish('c', 'other'); oxphp_publish('a', '3');",
    );
    server.reload();
    let replay = |id: Option<&str>| {
        let mut stream = listen(&server, id);
        let events = std::iter::repeat_with(|| event(&mut stream).0);
        Vec::from_iter(events.take_while(|it| it != "data: open"))
    };
    assert_eq!(replay(first.as_deref()), ["data: 2", "data: 3"]);
    assert_eq!(
        replay(position.as_deref()),
        ["data: 1", "data: 2", "data: 3"]
    );
    assert_eq!(replay(Some("not ours")), [""; 0]);
}

#[test]
fn the_replay_is_bounded_and_says_when_it_has_a_gap() {
    let server = realtime().env("EVENT_STREAM_REPLAY_BYTES", "2500").start();
    let position = event(&mut listen(&server, None)).1;
    run(
        &server,
        "foreach ([1, 2, 3] as $n) oxphp_publish('a', str_repeat($n, 1000));",
    );
    let mut stream = listen(&server, position.as_deref());
    let starts = [(); 4].map(|()| event(&mut stream).0.chars().take(10).collect::<String>());
    assert_eq!(
        starts,
        ["event: gap", "data: 2222", "data: 3333", "data: open"]
    );
}

#[test]
fn a_stream_outlasts_a_reload_and_ends_cleanly_at_a_drain() {
    realtime().in_every_mode(|server| {
        let mut stream = listen(server, None);
        event(&mut stream);
        server.reload();
        run(server, "oxphp_publish('a', 'still here');");
        assert_eq!(event(&mut stream).0, "data: still here");
        server.signal(Signal::SIGTERM);
        stream.finish().assert_status(200);
        server.wait_for_log("All connections drained");
        assert_eq!(server.log().count("Drain timeout"), 0);
    });
}
