//! Requests of clients that behave.

use quic_client::{DATA, HEADERS, frame, section};
use test_support::{Endpoint, Protocol, QuicConnection, Server, assert_table, json};

use super::{CONNECTIONS, assert_usable, http3};
use crate::scenes::{cancelled, end_of, hold_many, php, records};

#[test]
fn tls_responses_offer_http3_on_the_port_that_the_client_has_asked_for() {
    let builder = http3().file("own.php", "<?php header('Alt-Svc: clear');");
    let server = builder.start();
    let offer = |port| format!("h3=\":{port}\"; ma=86400");
    for protocol in Protocol::ALL {
        let get = |target| server.request(target).protocol(protocol);
        for target in ["/hello.php", "/missing.php"] {
            (get(target).send()).assert_header("alt-svc", &*offer(server.addr().port()));
        }
        (get("/hello.php").header("Host: a.test").send()).assert_header("alt-svc", &*offer(443));
        get("/own.php").send().assert_header("alt-svc", "clear");
    }
    (server.connect().get("/hello.php")).assert_header("alt-svc", None);

    for (name, value) in [("HTTP3", "off"), ("TRUSTED_PROXIES", "127.0.0.1")] {
        let server = builder.clone().env(name, value).start();
        let over_tcp = server.request("/hello.php").protocol(Protocol::Http2);
        over_tcp.send().assert_header("alt-svc", None);
    }
}

#[test]
fn curl_follows_the_offer() {
    let server = (http3().file("a.php", "<?php echo $_SERVER['SERVER_PROTOCOL'];")).start();
    let offers = server.site().write("../alt-svc", "");
    let visit = || server.request("/a.php").negotiating(&offers).send().text();
    assert_eq!([visit(), visit()], ["HTTP/2.0", "HTTP/3.0"]);
}

#[test]
fn without_a_certificate_the_setting_is_warned_of() {
    let server = Server::builder().env("HTTP3", "on").start();
    server.log().expect("WARN", "HTTP3 has no effect");
}

#[test]
fn scripts_see_a_secure_request_whose_cookies_are_joined() {
    let code = "reply(array_map(fn ($name) => $_SERVER[$name], explode(',', $_GET['names'])));";
    let server = http3().file("a.php", php(code)).start();
    let connection = QuicConnection::open(&server);
    let target = "/a.php?names=HTTPS,HTTP_HOST,HTTP_COOKIE,REMOTE_ADDR,REMOTE_PORT";
    let cookies = [("cookie", "a=1"), ("cookie", "b=2")];
    let seen = connection
        .send_head("GET", target, &cookies)
        .end()
        .response();
    let port = connection.endpoint.local_addr().unwrap().port().to_string();
    assert_eq!(
        seen.json(),
        json!(["on", "localhost", "a=1; b=2", "127.0.0.1", port])
    );
}

#[test]
fn a_body_is_its_data_frames_whatever_lies_between_them() {
    let server = (http3().file("a.php", "<?php readfile('php://input');")).start();
    let connection = QuicConnection::open(&server);
    let trailers = frame(HEADERS, &section(&[("x-sum", "1")]));
    let frames = [
        frame(DATA, b"ab"),
        frame(0x21, b"?"),
        frame(DATA, b""),
        frame(DATA, b"c"),
        trailers,
    ];
    let rows = [(&[][..], "abc"), (&[("content-length", "3")], "abc")];
    assert_table(
        rows.map(|(headers, body)| (headers, body.to_owned())),
        |headers| {
            let mut stream = connection.send_head("POST", "/a.php", headers);
            stream.write(&frames.concat());
            stream.end().response().text()
        },
    );
}

#[test]
fn streams_run_side_by_side_and_are_counted_and_logged() {
    let server = http3().env("ACCESS_LOG", "all").start();
    let connection = QuicConnection::open(&server);
    let held = connection.get("/hold.php?gate=a");
    server.site().wait_for_arrival("a");
    assert_usable(&connection);
    assert_eq!(server.metric(CONNECTIONS), 1);
    server.site().open_gate("a");
    held.response().assert_status(200);
    server.wait_for_log_count("request completed", 2);
    drop(connection);
    server.wait_for_metric(CONNECTIONS, 0);
}

#[test]
fn a_script_learns_that_its_stream_or_its_connection_has_gone() {
    let code = "mark_end($_GET['name']); while (true) { echo '.'; flush(); usleep(2000); }";
    let server = http3().file("a.php", php(code)).start();
    let connection = QuicConnection::open(&server);
    let [mut first, mut second] = ["a", "b"].map(|it| connection.get(&format!("/a.php?name={it}")));
    assert_eq!([first.status(), second.status()], [200; 2]);
    first.cancel();
    assert_eq!(end_of(&server, "a")["status"], 1);
    assert_usable(&connection);
    drop(connection);
    assert_eq!(end_of(&server, "b")["status"], 1);
}

#[test]
fn a_queued_request_whose_client_has_left_runs_unless_it_is_a_get() {
    let server = http3().env("ACCESS_LOG", "error").start();
    let busy = hold_many(&server, "busy", 2);
    let connection = QuicConnection::open(&server);
    let queued = ["GET", "POST"].map(|method| {
        connection
            .send_head(method, &format!("/record.php?id={method}"), &[])
            .end()
    });
    server.wait_for_metric("oxphp_pending_requests", 4);
    queued.into_iter().for_each(|it| it.cancel());
    server.wait_for_log_count("request completed", 2);
    busy.into_iter().for_each(|it| drop(it.release()));
    server.wait_for_metric(&cancelled("client_abort"), 2);
    server.wait_for_metric("oxphp_pending_requests", 0);
    let run: Vec<_> = records(&server).into_iter().map(|(id, _)| id).collect();
    assert_eq!(run, ["POST"]);
}

#[test]
fn an_upload_that_is_broken_off_runs_no_script() {
    let server = http3().env("ACCESS_LOG", "all").start();
    let connection = QuicConnection::open(&server);
    let mut upload = connection.send_head("POST", "/record.php?id=a", &[]);
    upload.write(&frame(DATA, b"half"));
    server.wait_for_metric("oxphp_request_bytes_total", 4);
    upload.cancel();
    assert_eq!(
        server.wait_for_log("request completed").fields["status"],
        499
    );
    assert_eq!(records(&server), []);
}

#[test]
fn a_refusal_reaches_a_client_that_is_still_uploading() {
    let server = http3().env("MAX_BODY_BYTES", "1000").start();
    (server.request("/hello.php").body(vec![0; 20 << 20]).send()).assert_status(413);
}
