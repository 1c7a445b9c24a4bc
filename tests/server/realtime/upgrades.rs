//! Who gets a WebSocket.

use test_support::{Response, UPGRADE_HEADERS};

use super::*;

const ACCEPTS: &str = "<?php if (oxphp_websocket_event()) return; $id = oxphp_websocket_accept();";

fn status(outcome: Result<WebSocket, Response>) -> u16 {
    outcome.map_or_else(|refusal| refusal.status, |socket| socket.head.status)
}

#[test]
fn a_script_that_does_not_accept_answers_as_usual() {
    let builder = realtime().file(
        "no.php",
        "<?php http_response_code(403); echo 'members only';",
    );
    builder.in_every_routing(|server| {
        let refusal = WebSocket::try_open(server, "/no.php", &[]).err().unwrap();
        refusal.assert_status(403).assert_contains("members only");
    });
}

#[test]
fn the_101_has_the_scripts_headers_and_protocol_and_none_of_its_output() {
    let script = "<?php if ($event = oxphp_websocket_event()) return;
        $id = oxphp_websocket_accept(protocol: 'b'); setcookie('seen', 'yes');
        echo 'noise'; if ($_GET) { oxphp_stream_flush(); echo 'more'; } oxphp_publish($id, 'open');";
    realtime().file("a.php", script).in_every_routing(|server| {
        for target in ["/a.php", "/a.php?flush=1"] {
            let offer = ["Sec-WebSocket-Protocol: a, b", "Accept-Encoding: gzip"];
            let mut socket = WebSocket::try_open(server, target, &offer).unwrap();
            assert_eq!(socket.text(), "open");
            (socket.head.assert_header("set-cookie", "seen=yes"))
                .assert_header("sec-websocket-protocol", "b")
                .assert_header("content-type", None);
        }
    });
}

#[test]
fn a_script_that_has_accepted_hears_of_the_close_even_if_the_socket_never_opens() {
    let script = "<?php require __DIR__ . '/socket.php'; if ($event) return;
        if ($_GET['context'] === 'gone') wait_at_gate('go'); else http_response_code(403);";
    let server = realtime().file("a.php", script).start();
    assert_eq!(
        status(WebSocket::try_open(&server, "/a.php?context=late", &[])),
        403
    );
    assert_eq!(server.site().wait_for_mark("late.closed"), "1006");

    let mut connection = server.connect();
    connection.send_head("GET /a.php?context=gone", &UPGRADE_HEADERS);
    server.site().wait_for_arrival("go");
    drop(connection);
    server.wait_for_metric("oxphp_active_connections", 0);
    server.site().open_gate("go");
    assert_eq!(server.site().wait_for_mark("gone.closed"), "1006");
}

#[test]
fn only_the_sites_own_and_the_listed_origins_may_connect() {
    let listed = " HTTPS://App.Example.com/ , https://*.partner.test,http://localhost:5173";
    let server = realtime().env("WEBSOCKET_ORIGINS", listed).start();
    let rows = [
        (["site.test", "http://site.test"], 101),
        (["SITE.test:8080", "http://site.test:8080"], 101),
        (["site.test", "https://site.test"], 101),
        (["[::1]:81", "http://[::1]:81"], 101),
        (["site.test", "https://app.example.com"], 101),
        (["site.test", "https://a.b.partner.test"], 101),
        (["site.test", "http://localhost:5173"], 101),
        (["site.test", "http://site.test:8080"], 403),
        (["site.test", "http://other.site.test"], 403),
        (["site.test", "http://site.test.evil.test"], 403),
        (["site.test", "http://app.example.com"], 403),
        (["site.test", "https://evilpartner.test"], 403),
        (["site.test", "http://localhost"], 403),
        (["site.test", "null"], 403),
    ];
    assert_table(rows, |[host, origin]| {
        let (host, origin) = (format!("Host: {host}"), format!("Origin: {origin}"));
        status(WebSocket::try_open(
            &server,
            "/socket.php",
            &[&host, &origin],
        ))
    });
    server.wait_for_log("WEBSOCKET_ORIGINS can allow it");

    let any = realtime().env("WEBSOCKET_ORIGINS", "*").start();
    assert_eq!(
        status(WebSocket::try_open(&any, "/socket.php", &["Origin: null"])),
        101
    );
    let log = realtime()
        .env("WEBSOCKET_ORIGINS", "example.com")
        .fail_to_start();
    log.expect("ERROR", "is no origin");
}

#[test]
fn behind_a_trusted_proxy_the_public_origin_counts_and_events_know_the_client() {
    let server = realtime().env("TRUSTED_PROXIES", "127.0.0.1").start();
    let open = |origin| {
        let forwarded = "X-Forwarded-For: 9.9.9.9, 203.0.113.7";
        let headers = [
            "Host: inner:9000",
            "X-Forwarded-Host: site.test",
            "X-Forwarded-Proto: https",
            forwarded,
            origin,
        ];
        WebSocket::try_open(&server, "/socket.php", &headers)
    };
    assert_eq!(status(open("Origin: http://site.test")), 403);
    let mut socket = open("Origin: https://site.test").unwrap();
    assert_eq!(socket.text(), "open");
    let seen = in_event(
        &mut socket,
        "return [$_SERVER['REMOTE_ADDR'], $_SERVER['HTTPS']];",
    );
    assert_eq!(seen, json!(["203.0.113.7", "on"]));
}

#[test]
fn a_malformed_upgrade_runs_no_script() {
    let server = realtime().start();
    let send =
        |headers: &[&str]| (server.connect().send_head("GET /socket.php", headers)).read_response();
    let [connection, upgrade, version, key] = UPGRADE_HEADERS;
    send(&[connection, upgrade, version]).assert_status(400);
    send(&[upgrade, version, key]).assert_status(400);
    let old = send(&[connection, upgrade, "Sec-WebSocket-Version: 8", key]);
    old.assert_status(426)
        .assert_header("sec-websocket-version", "13");
    assert_eq!(server.metric("oxphp_realtime_published_total"), 0);
}

#[test]
fn a_cached_page_does_not_answer_an_upgrade() {
    let script = format!(
        "<?php header('Cache-Control: max-age=300'); if (empty($_SERVER['HTTP_UPGRADE'])) exit('page'); ?>{ACCEPTS}"
    );
    let server = realtime()
        .env("PAGE_CACHE", "on")
        .file("a.php", script)
        .start();
    for _ in 0..2 {
        assert_eq!(server.get("/a.php").text(), "page");
        WebSocket::open(&server, "/a.php");
    }
}

#[test]
fn misuse_is_an_exception_that_names_it() {
    let script = "<?php require_once 'helpers.php'; if (oxphp_websocket_event()) return;
        try { eval($_GET['code']); } catch (Throwable $e) { mark('error', $e->getMessage()); }";
    let server = realtime().file("a.php", script).start();
    let rows = [
        (
            "oxphp_websocket_accept(protocol:'x');",
            "The client has not offered this protocol",
        ),
        ("oxphp_websocket_accept([7]);", "A topic must be a string"),
        (
            "oxphp_websocket_accept();oxphp_websocket_accept();",
            "The request has already been handed over",
        ),
        (
            "oxphp_finish_request();oxphp_websocket_accept();",
            "The response has already begun",
        ),
        (
            "oxphp_websocket_accept([],str_repeat('x',16385));",
            "The context can have at most 16384 bytes",
        ),
        (
            "oxphp_event_stream([]);",
            "Only an ordinary request can become an event stream",
        ),
    ];
    for (code, problem) in rows {
        let _ = WebSocket::try_open(&server, &format!("/a.php?code={code}"), &[]);
        wait_until(problem, || {
            server.site().mark("error").as_deref() == Some(problem)
        });
    }
    let rows = [
        (
            "oxphp_websocket_accept();",
            "LogicException: This request does not ask for a WebSocket",
        ),
        (
            "oxphp_publish('a', \"\\xff\");",
            "ValueError: A message must be valid UTF-8, unless it is published as binary",
        ),
        (
            "oxphp_publish('', 'a');",
            "ValueError: A topic or a connection's id must have 1 to 256 bytes",
        ),
        (
            "oxphp_publish('a', str_repeat('x', 1048577));",
            "ValueError: The message has 1048577 bytes, and REALTIME_MAX_MESSAGE_BYTES is 1048576",
        ),
        (
            "oxphp_disconnect('a', 1006);",
            "ValueError: A close code must be from 1000 to 1003, 1007 to 1014, or 3000 to 4999",
        ),
        (
            "oxphp_disconnect('a', 1000, str_repeat('x', 124));",
            "ValueError: The reason can have at most 123 bytes",
        ),
    ];
    assert_table(rows, |code| in_request(&server, code));
}
