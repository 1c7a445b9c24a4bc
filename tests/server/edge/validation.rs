//! Requests that are refused before routing, and the odd ones that are not.

use std::io::Write;

use test_support::{
    Endpoint, Protocol, Response, Server, ServerBuilder, assert_all, assert_table, nghttp,
};

use super::sites::{CONNECTION_FAILED, MIB};

fn inspector() -> ServerBuilder {
    Server::builder()
        .fixture("inspect")
        .env("ENTRY_FILE", "inspect.php")
        .expect_error(CONNECTION_FAILED)
}

fn exchange(server: &Server, head: &str) -> Response {
    server
        .connect()
        .send(format!("{head}\r\n\r\n"))
        .read_response()
}

/// The status, or for a 200 the server name, port and URI that the script saw.
fn verdict(server: &Server, head: &str) -> String {
    let response = exchange(server, head);
    if response.status != 200 {
        return response.status.to_string();
    }
    let seen = &response.json()["server"];
    ["SERVER_NAME", "SERVER_PORT", "REQUEST_URI"]
        .map(|key| seen[key].as_str().unwrap())
        .join(" ")
}

#[test]
fn host_must_be_a_name_or_ip_literal_with_an_optional_port() {
    let server = inspector().start();
    let status = |host: &str| exchange(&server, &format!("GET / HTTP/1.1\r\nHost: {host}")).status;
    let valid = [
        "a.test",
        "A_b-c~.test",
        "a.test:0",
        "a.test:65535",
        "a.test:",
        "10.0.0.1:80",
        "[::1]",
        "[::1]:8080",
        "a%41.test",
    ];
    assert_all(valid, 200, status);
    let invalid = [
        "",
        ":80",
        "a b",
        "a/b",
        "u@a.test",
        "é.test",
        "a.test:65536",
        "a.test:x",
        "a.test:+1",
        "a.test:1:2",
        "::1",
        "[::1",
        "[::1]x",
        "[nope]",
        "[fe80::1%25eth0]",
        "a%zz",
    ];
    assert_all(invalid, 400, status);
}

#[test]
fn request_line_and_host_decide_the_name_port_and_uri() {
    let server = inspector().start();
    let rows = [
        ("GET / HTTP/1.1\r\nHost: a:81", "a 81 /"),
        ("GET / HTTP/1.1\r\nHost: a:", "a 80 /"),
        ("GET / HTTP/1.0", "localhost 80 /"),
        ("GET / HTTP/1.1", "400"),
        ("GET / HTTP/1.1\r\nHost: a\r\nHost: a", "400"),
        ("GET / HTTP/1.0\r\nHost: a\r\nHost: b", "400"),
        ("GET http://b:81/x?y HTTP/1.1\r\nHost: a", "b 81 /x?y"),
        ("GET http://user:pw@b/x HTTP/1.1\r\nHost: a", "b 80 /x"),
        ("GET https://b/x HTTP/1.1\r\nHost: a", "b 80 /x"),
        ("GET http://b HTTP/1.1\r\nHost: a", "b 80 /"),
        ("GET http:///x HTTP/1.1\r\nHost: a", "400"),
        ("GET http://:81/x HTTP/1.1\r\nHost: a", "400"),
        ("GET http://b:65536/x HTTP/1.1\r\nHost: a", "400"),
        ("GET x HTTP/1.1\r\nHost: a", "400"),
        ("GET x/y HTTP/1.1\r\nHost: a", "400"),
        ("GET a:80 HTTP/1.1\r\nHost: a", "400"),
        ("GET * HTTP/1.1\r\nHost: a", "400"),
        ("OPTIONS * HTTP/1.1\r\nHost: a", "a 80 *"),
        ("QUERY / HTTP/1.1\r\nHost: a", "400"),
        (
            "QUERY / HTTP/1.1\r\nHost: a\r\nContent-Type: text/plain",
            "a 80 /",
        ),
    ];
    assert_table(rows, |head| verdict(&server, head));
}

#[test]
fn http2_authority_must_be_valid_and_agree_with_host() {
    let server = inspector().start();
    let fetch = |fields: &[&str]| {
        let mut options = vec!["--verbose"];
        options.extend(fields.iter().flat_map(|field| ["--header", field]));
        nghttp(&server, &options, &["/"])
    };
    let rows: Vec<(&[&str], &str)> = vec![
        (&[":authority: a.test"], "200"),
        (&[":authority: a.test:81", "host: A.TEST:81"], "200"),
        (&[":authority: a.test", "host: b.test"], "400"),
        (&[":authority: a.test:81", "host: a.test:82"], "400"),
        (
            &[":authority: a.test", "host: a.test", "host: a.test"],
            "400",
        ),
    ];
    assert_table(rows, |fields| {
        fetch(fields).split_once(":status: ").unwrap().1[..3].to_owned()
    });
    // nghttp refuses to send these. curl turns `Host` into `:authority`.
    assert_all(["Host: :81", "Host: a.test:65536"], 400, |host| {
        server
            .request("/")
            .protocol(Protocol::Http2)
            .header(host)
            .send()
            .status
    });
    let frames = fetch(&[":authority: user@a.test:81"]);
    assert!(frames.contains(r#""HTTP_HOST":"a.test:81""#), "{frames}");
}

#[test]
fn connect_is_not_implemented_and_ends_the_connection() {
    let server = inspector().start();
    let mut connection = server.connect();
    let authority = server.addr();
    connection.send(format!(
        "CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n"
    ));
    connection.read_response().assert_status(501);
    assert_eq!(connection.read_until_closed(), b"");
}

#[test]
fn bodies_over_their_limit_get_413() {
    let server = inspector()
        .env("MAX_BODY_BYTES", "1000")
        .env("MAX_QUERY_BODY", "100")
        .with_http3()
        .start();
    for protocol in Protocol::ALL {
        for framing in [&[][..], &["Transfer-Encoding: chunked"]] {
            let rows = [
                (("POST", 1000), 200),
                (("POST", 1001), 413),
                (("QUERY", 100), 200),
                (("QUERY", 101), 413),
            ];
            assert_table(rows, |(method, size)| {
                let request = server.request("/").protocol(protocol).method(method);
                request
                    .headers(framing)
                    .body(vec![b'x'; size])
                    .send()
                    .status
            });
        }
    }
}

#[test]
fn default_body_limit_follows_post_max_size() {
    for (post_max_size, limit) in [("1M", 10 * MIB), ("20M", 40 * MIB)] {
        let server = inspector()
            .ini(&format!("post_max_size = {post_max_size}"))
            .start();
        assert_table([(limit, 100), (limit + 1, 413)], |length| {
            let headers = [&format!("Content-Length: {length}"), "Expect: 100-continue"];
            server
                .connect()
                .send_head("POST /", &headers)
                .read_head()
                .status
        });
    }
}

#[test]
fn an_endless_head_is_refused() {
    let server = inspector().env("HEADER_TIMEOUT_SECONDS", "600").start();
    let mut connection = server.connect();
    connection.send("GET / HTTP/1.1\r\nHost: a\r\nX-Long: ");
    // The refusal may cut the write short.
    let _ = connection.socket().write_all(&vec![b'x'; 4 * MIB]);
    connection.read_head().assert_status(431);
    server.get("/").assert_status(200);
}
