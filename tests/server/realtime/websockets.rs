//! An open WebSocket's events.

use super::*;

#[test]
fn messages_of_every_size_come_back_in_order() {
    realtime().in_every_routing(|server| {
        let mut socket = connect(server, "");
        for len in [0, 1, 125, 126, 32_768, 32_769, 131_072, 700_000, 1 << 20] {
            let data = Vec::from_iter((0..len).map(|at| (at % 251) as u8));
            assert!(socket.send_binary(&data).receive() == Received::Binary(data));
            let text = "é".repeat(len / 2);
            assert!(socket.send(&text).text() == text);
        }
        (0..50).for_each(|number| _ = socket.send(&number.to_string()));
        (0..50).for_each(|number| assert_eq!(socket.text(), number.to_string()));
    });
}

#[test]
fn an_event_has_the_url_headers_and_cookies_of_its_upgrade() {
    realtime().in_every_routing(|server| {
        let headers = ["Cookie: a=1; b=2", "X-Colour: red", "X-Colour: blue"];
        let target = "/socket.php/more?context=caf%C3%A9";
        let mut socket = WebSocket::try_open(server, target, &headers).unwrap();
        assert_eq!(socket.text(), "open");
        let seen = "return [$_SERVER['REQUEST_URI'], $_SERVER['REQUEST_METHOD'], $_COOKIE,
            $_SERVER['HTTP_X_COLOUR'], $_SERVER['REMOTE_ADDR'], bin2hex($event->context),
            $event->type, $event->binary, $event->code];";
        let expected = json!([target, "GET", {"a": "1", "b": "2"}, "red, blue", "127.0.0.1",
            "636166c3a9", "message", false, 0]);
        assert_eq!(in_event(&mut socket, seen), expected);
        let ids = [(); 2].map(|()| in_event(&mut socket, "return oxphp_request_id();"));
        assert_ne!(ids[0], ids[1]);
        assert_eq!(
            in_request(server, "return oxphp_websocket_event();"),
            Value::Null
        );
    });
}

#[test]
fn ids_differ_even_after_a_snapshot_restore() {
    for server in realtime().workers(1).classic_and_resident() {
        let ids = [(); 2].map(|()| id_of(&mut connect(&server, "")));
        assert!(
            ids[0] != ids[1] && ids[0].len() == "conn-".len() + 32,
            "{ids:?}"
        );
    }
}

#[test]
fn one_connections_events_never_overlap_and_others_go_on() {
    for server in realtime().workers(2).classic_and_resident() {
        let (mut slow, mut other) = (connect(&server, ""), connect(&server, ""));
        slow.send("<? fastcgi_finish_request(); park_at_gate('go'); return 1;");
        slow.send("<? mark('second'); return 2;");
        server.site().wait_for_arrival("go");
        assert_quiet(&mut other);
        assert_eq!(server.site().mark("second"), None);
        server.site().open_gate("go");
        assert_eq!([slow.text(), slow.text()], ["1", "2"]);
    }
}

#[test]
fn open_connections_hold_no_worker() {
    for server in realtime().workers(1).classic_and_resident() {
        let mut sockets = [(); 30].map(|()| connect(&server, "topics[]=all"));
        server.wait_for_metric("oxphp_websocket_connections", 30);
        run(&server, "oxphp_publish('all', 'hello');");
        sockets
            .iter_mut()
            .for_each(|it| assert_eq!(it.text(), "hello"));
        assert_eq!(server.metric("oxphp_realtime_deliveries_total"), 60);
        drop(sockets);
        server.wait_for_metric("oxphp_websocket_connections", 0);
    }
}

#[test]
fn the_script_hears_of_each_kind_of_close() {
    for server in realtime().classic_and_resident() {
        let mut watcher = connect(&server, "topics[]=closes");
        connect(&server, "context=a").close(4001, "bye");
        assert_eq!(watcher.text(), "a 4001 bye");
        drop(connect(&server, "context=b"));
        assert_eq!(watcher.text(), "b 1006 ");

        let mut socket = connect(&server, "context=c");
        let id = id_of(&mut socket);
        let code = format!("oxphp_publish('{id}', 'last'); oxphp_disconnect('{id}', 4002, 'go');");
        run(&server, &code);
        assert_eq!(socket.text(), "last");
        assert_eq!(socket.receive(), Received::Closed(4002, "go".into()));
        drop(socket);
        assert_eq!(watcher.text(), "c 4002 go");
    }
}

#[test]
fn messages_that_precede_a_close_are_all_handled() {
    let server = realtime().start();
    let mut watcher = connect(&server, "topics[]=closes");
    let mut socket = connect(&server, "context=a");
    (0..5).for_each(|it| _ = socket.send(&format!("<? oxphp_publish('closes', '{it}');")));
    socket.close(1000, "");
    let seen = [(); 6].map(|()| watcher.text());
    assert_eq!(seen, ["0", "1", "2", "3", "4", "a 1000 "]);
}

#[test]
fn an_event_that_fails_or_is_refused_closes_its_connection() {
    let builder = realtime()
        .expect_error("broken")
        .expect_error("Maximum execution");
    for server in builder.classic_and_resident() {
        let rows = [
            ("throw new Exception('broken');", 1011),
            ("http_response_code(503);", 1011),
            ("set_time_limit(1); while (true);", 1011),
            ("http_response_code(401);", 1008),
            ("header('Location: /login');", 1008),
        ];
        assert_table(rows, |code| {
            connect(&server, "")
                .send(&format!("<? {code}"))
                .wait_for_close()
        });
        assert_eq!(server.metric(&dropped("script_failed")), 3);
        let mut socket = connect(&server, "");
        let talkative = "echo str_repeat('x', 3 << 20); flush(); return 1;";
        assert_eq!(in_event(&mut socket, talkative), 1);
        assert_quiet(&mut socket);
    }
}
