//! Responses that are easy to frame wrongly.

use test_support::{Endpoint, Server, nghttp};

/// Each framing rule must hold for a buffered response and for one that was flushed.
const BUFFERED_AND_FLUSHED: [&str; 2] = ["", "flush"];

#[test]
fn repeated_headers_stay_separate_and_in_order() {
    Server::builder()
        .fixture("responses")
        .in_every_mode(|server| {
            let response = server.get("/repeated-headers.php");
            let [first, second, third] = response.header_values("set-cookie")[..] else {
                panic!("not three cookies: {response:?}");
            };
            assert_eq!([first, third], ["first=1", "third=3"]);
            assert!(
                second.starts_with("second=2; expires=Fri, 01 Jan 2100 "),
                "{second}"
            );
            assert_eq!(
                response.header_values("link"),
                ["</a.css>; rel=preload", "</b.js>; rel=preload"]
            );
        });
}

#[test]
fn forbidden_and_excess_bytes_never_reach_an_http1_connection() {
    Server::builder()
        .fixture("responses")
        .in_every_routing(|server| {
            let mut connection = server.connect();
            for flush in BUFFERED_AND_FLUSHED {
                for (method, status) in [("HEAD", 200), ("GET", 204), ("GET", 304)] {
                    let line = format!("{method} /body-with-status.php?status={status}&{flush}");
                    connection
                        .send_head(&line, &[])
                        .read_head()
                        .assert_status(status);
                    // Any stray byte would be read as the start of this answer.
                    assert_eq!(connection.get("/intact.php").text(), "intact");
                }
                assert_eq!(
                    connection.get(&format!("/excess-body.php?{flush}")).text(),
                    "12345"
                );
                assert_eq!(connection.get("/intact.php").text(), "intact");
            }
        });
}

#[test]
fn forbidden_and_excess_bytes_never_reach_an_http2_stream() {
    Server::builder()
        .fixture("responses")
        .in_every_routing(|server| {
            // Returns the body bytes of `target` and of a second request on the same connection.
            let data_bytes = |method: &str, target: &str| {
                let options = [
                    "--verbose",
                    "--null-out",
                    &format!("--header=:method: {method}"),
                ];
                let frames = nghttp(server, &options, &[target, "/intact.php"]);
                // nghttp resets a stream that carries data it should not.
                assert!(!frames.contains("RST_STREAM"), "{frames}");
                assert_eq!(frames.matches(":status:").count(), 2, "{frames}");
                let lengths = frames.split("recv DATA frame <length=").skip(1);
                lengths
                    .map(|rest| rest.split(',').next().unwrap().parse::<usize>().unwrap())
                    .sum::<usize>()
            };
            for flush in BUFFERED_AND_FLUSHED {
                let with_status = |status| format!("/body-with-status.php?status={status}&{flush}");
                let cases = [
                    ("HEAD", with_status(200), 0),
                    ("GET", with_status(204), "intact".len()),
                    ("GET", with_status(304), "intact".len()),
                    (
                        "GET",
                        format!("/excess-body.php?{flush}"),
                        "12345intact".len(),
                    ),
                ];
                for (method, target, expected) in cases {
                    assert_eq!(data_bytes(method, &target), expected, "{method} {target}");
                }
            }
        });
}

#[test]
fn header_without_a_colon_is_dropped_and_the_response_still_sent() {
    let script = "<?php header('no colon'); header('X-Tag: kept'); echo 'served';";
    Server::builder()
        .file("odd.php", script)
        .in_every_mode(|server| {
            let response = server.get("/odd.php").assert_status(200);
            assert_eq!(response.header("x-tag"), Some("kept"));
            assert_eq!(response.text(), "served");
        });
}
