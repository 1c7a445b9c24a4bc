//! Clients that read nothing, flood, or send too much. Each costs only its own connection.

use std::io::Write;
use std::time::{Duration, Instant};

use test_support::{client_frame as frame, client_header as header};

use super::*;

#[test]
fn a_client_that_reads_nothing_is_closed_and_delays_nobody() {
    let server = realtime().start();
    let (deaf, mut reader) = (
        connect(&server, "topics[]=a&context=deaf"),
        connect(&server, "topics[]=a"),
    );
    let mut deaf_stream = server.connect();
    deaf_stream
        .send_head("GET /events.php?topics[]=a", &[])
        .read_head();
    let before = server.supervisor().peak_rss();
    for _ in 0..100 {
        run(&server, "oxphp_publish('a', str_repeat('x', 1 << 20));");
        assert_eq!(reader.text().len(), 1 << 20);
    }
    assert_eq!(server.metric(&dropped("too_slow")), 2);
    assert!(server.supervisor().peak_rss() < before + (64 << 20));
    assert_eq!(server.site().wait_for_mark("deaf.closed"), "1008");
    drop(deaf);
}

#[test]
fn oversized_and_malformed_input_closes_its_own_connection() {
    let server = realtime().env("REALTIME_MAX_MESSAGE_BYTES", "1000").start();
    let mut bystander = connect(&server, "");
    let fragments =
        |payload: &[u8], count| [frame(0x02, b""), frame(0, payload).repeat(count)].concat();
    let rows = [
        (frame(0x82, &[0; 1001]), 1009),
        (header(0x82, u64::MAX >> 1), 1009),
        (fragments(&[0; 600], 2), 1009),
        (fragments(b"", 100_000), 1009),
        (frame(0x81, b"\xff"), 1007),
        ([frame(0x01, b"caf\xc3"), frame(0x80, b"")].concat(), 1007),
        (frame(0x83, b""), 1002),
        (frame(0xc1, b"a"), 1002),
        (vec![0x81, 0x01, b'a'], 1002),
    ];
    assert_table(rows, |bytes| {
        let mut socket = connect(&server, "");
        socket.connection().send(bytes);
        socket.wait_for_close()
    });
    assert_eq!(
        [dropped("too_big"), dropped("protocol")].map(|it| server.metric(&it)),
        [4, 5]
    );
    assert_quiet(&mut bystander);
}

#[test]
fn a_message_may_arrive_in_any_pieces() {
    let server = realtime().start();
    let (mut socket, mut other) = (connect(&server, "topics[]=a"), connect(&server, ""));
    let frames = [
        frame(0x01, b"caf\xc3"),
        frame(0x89, b"ping"),
        frame(0x80, b"\xa9"),
    ];
    for byte in frames.concat() {
        socket.connection().send([byte]);
        assert_quiet(&mut other);
    }
    assert_eq!(socket.text(), "café");
}

#[test]
fn a_flood_is_slowed_and_nothing_of_it_is_lost() {
    let server = realtime().env("WEBSOCKET_RATE_LIMIT", "20").start();
    let (began, mut socket) = (Instant::now(), connect(&server, ""));
    (0..50).for_each(|number| _ = socket.send(&number.to_string()));
    (0..50).for_each(|number| assert_eq!(socket.text(), number.to_string()));
    assert!(began.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_client_that_only_writes_fills_no_memory() {
    let server = realtime().env("WEBSOCKET_RATE_LIMIT", "0").start();
    let mut bystander = connect(&server, "");
    let before = server.supervisor().peak_rss();
    for frames in [
        frame(0x89, &[0; 125]).repeat(500),
        frame(0x82, &[0; 60_000]),
    ] {
        let mut flooder = connect(&server, "");
        let mut socket = flooder.connection().socket();
        socket
            .set_write_timeout(Some(Duration::from_millis(500)))
            .unwrap();
        let taken = (0..4000).take_while(|_| socket.write_all(&frames).is_ok());
        assert!(taken.count() < 4000, "the server has read 240 MB");
        assert_quiet(&mut bystander);
    }
    assert!(server.supervisor().peak_rss() < before + (32 << 20));
}

#[test]
fn unfinished_large_messages_share_a_bounded_amount_of_memory() {
    let server = realtime().env("REALTIME_MAX_MESSAGE_BYTES", "64M").start();
    let unfinished = [header(0x82, 64 << 20), vec![0; 60 << 20]].concat();
    let mut hoarders = [(); 5].map(|()| connect(&server, ""));
    (hoarders.iter_mut()).for_each(|it| _ = it.connection().send(&unfinished));
    wait_until("one to be closed", || {
        server.metric(&dropped("overloaded")) > 0
    });
    assert_quiet(&mut connect(&server, ""));
    drop(hoarders);
    server.wait_for_metric("oxphp_active_connections", 0);
    assert_eq!(
        connect(&server, "").send(&"x".repeat(1 << 20)).text().len(),
        1 << 20
    );
}

#[test]
fn a_large_message_counts_for_as_long_as_the_next_one_keeps_its_buffer() {
    let script = "<?php $event = oxphp_websocket_event();
        $event ? oxphp_publish($event->connection, 'taken') : oxphp_websocket_accept();";
    let builder = realtime().file("sink.php", script);
    let server = builder.env("REALTIME_MAX_MESSAGE_BYTES", "32M").start();
    // The first byte of another frame follows a message in fragments.
    let message = [
        frame(0x02, &vec![0; 30 << 20]),
        frame(0x80, b""),
        vec![0x82],
    ]
    .concat();
    let mut hoarders = [(); 9].map(|()| WebSocket::open(&server, "/sink.php"));
    let [others @ .., last] = &mut hoarders;
    for hoarder in others {
        hoarder.connection().send(&message);
        assert_eq!(hoarder.text(), "taken");
    }
    last.connection().send(&message);
    assert_eq!(
        last.receive(),
        Received::Closed(1013, "The server is overloaded".into())
    );
}

#[test]
fn subscribers_leave_room_for_pages() {
    let server = realtime().env("MAX_CONNECTIONS", "10").start();
    let mut sockets = Vec::from_iter((0..9).map(|_| connect(&server, "")));
    let refusal = WebSocket::try_open(&server, "/socket.php", &[]).err();
    refusal.unwrap().assert_status(529);
    server.get("/events.php").assert_status(529);
    assert_eq!(in_request(&server, "return 1;"), 1);
    sockets.iter_mut().for_each(assert_quiet);
    sockets.pop();
    wait_until("room", || {
        WebSocket::try_open(&server, "/socket.php", &[]).is_ok()
    });
}

#[test]
fn a_connection_with_too_many_topics_is_closed() {
    let server = realtime().start();
    let mut socket = connect(&server, "");
    let subscribe = "foreach (range(1, 1000) as $n) oxphp_subscribe($event->connection, \"t$n\");";
    in_event(&mut socket, subscribe);
    in_event(&mut socket, subscribe);
    socket.send("<? oxphp_subscribe($event->connection, 'one more');");
    assert_eq!(
        socket.receive(),
        Received::Closed(1008, "Too many topics".into())
    );
}

#[test]
fn silent_and_trickling_clients_are_dropped_while_one_that_answers_pings_stays() {
    let server = realtime().start();
    let (silent, mut lively) = (
        connect(&server, "context=silent"),
        connect(&server, "topics[]=closes"),
    );
    let mut trickler = connect(&server, "context=trickler");
    trickler.connection().send(header(0x82, 1000));
    let mut stream = server.connect();
    stream.send_head("GET /events.php", &[]).read_head();
    // Its comments set the pace, which is one byte in 15 seconds.
    let comments = std::thread::spawn(move || {
        let chunks = std::iter::repeat_with(|| stream.read_chunk().unwrap());
        let comments = chunks.filter(|it| it.starts_with(b":\n")).take(10);
        let connection = trickler.connection();
        (comments.take_while(|_| connection.is_open_at_server() && connection.write(b"x").is_ok()))
            .count()
    });
    let mut closes = [lively.text(), lively.text()];
    closes.sort();
    assert_eq!(closes, ["silent 1006 ", "trickler 1006 "]);
    assert_quiet(&mut lively);
    assert!((3..10).contains(&comments.join().unwrap()));
    assert_eq!(server.metric(&dropped("silent")), 2);
    drop(silent);
}
