//! Which responses are compressed, and with which coding. curl decodes each of them.

use fastrand::Rng;
use test_support::{
    Endpoint, Protocol, Request, Response, Server, ServerBuilder, assert_all, assert_table,
    wait_for, wait_until,
};

use super::sites::{MIB, long_body, respond, scripted};

const CODINGS: [&str; 3] = ["br", "zstd", "gzip"];
const UNENCODED: &str = "none";

/// Text that a higher level compresses better than a lower one.
fn prose(length: usize) -> Vec<u8> {
    let words = [
        "pool ", "worker ", "queue ", "the ", "request ", "answers ", "slowly\n", "a ",
    ];
    let mut rng = Rng::with_seed(1);
    let page: String = (0..5000).map(|_| words[rng.usize(..words.len())]).collect();
    let mut text = page.repeat(length / page.len() + 1).into_bytes();
    text.truncate(length);
    text
}

fn site() -> ServerBuilder {
    scripted().file("a.css", prose(20_000))
}

fn accepting(request: Request, codings: &str) -> Response {
    request
        .arg("--compressed")
        .header(&format!("Accept-Encoding: {codings}"))
        .send()
}

/// The text of `a.css` as a script's response, which is never stored.
fn from_script(server: &Server, headers: &[&str]) -> Request {
    respond(server, "file=a.css", headers)
}

fn coding(response: &Response) -> String {
    response
        .header("content-encoding")
        .unwrap_or(UNENCODED)
        .to_owned()
}

fn wire_length(response: &Response) -> usize {
    response.header("content-length").unwrap().parse().unwrap()
}

#[track_caller]
fn assert_negotiation(builder: ServerBuilder, rows: &[(&str, &str)]) {
    let server = builder.start();
    assert_table(rows.iter().copied(), |accepted| {
        let response = accepting(from_script(&server, &[]), accepted).assert_status(200);
        assert!(response.body == prose(20_000), "the body differs");
        coding(&response)
    });
}

#[test]
fn the_highest_quality_wins() {
    assert_negotiation(
        site(),
        &[
            ("gzip", "gzip"),
            ("BR", "br"),
            ("Zstd", "zstd"),
            ("gzip, br, zstd", "zstd"),
            ("gzip, br", "br"),
            ("*", "zstd"),
            ("zstd;q=0.5, br;q=0.8, gzip ; q=0.9", "gzip"),
            ("zstd;q=0, *", "br"),
            ("*;q=0.1, gzip;q=0.2", "gzip"),
            ("*;q=0, gzip", "gzip"),
            ("gzip;q=0.1, gzip;q=1, br;q=0.5", "br"),
            ("gzip;q=0, gzip", UNENCODED),
            ("gzip;q=junk, br;q=0.9", "gzip"),
            ("identity, gzip;q=0.1", "gzip"),
            ("identity;q=0", UNENCODED),
            ("gzip;q=0", UNENCODED),
            ("gzip;q=0.0000", UNENCODED),
            ("*;q=0", UNENCODED),
            ("deflate", UNENCODED),
            ("", UNENCODED),
        ],
    );
}

#[test]
fn a_coding_is_offered_only_if_listed_with_a_level() {
    let listing = |codings| site().env("COMPRESSION_ENCODINGS", codings);
    assert_negotiation(
        listing("GZIP, brotli"),
        &[
            ("*", "br"),
            ("zstd", UNENCODED),
            ("zstd, gzip;q=0.1", "gzip"),
        ],
    );
    for nothing in ["off", "None"] {
        assert_negotiation(listing(nothing), &[("*", UNENCODED)]);
    }
    for (name, withdrawn, next) in [
        ("BROTLI", "br", "zstd"),
        ("ZSTD", "zstd", "br"),
        ("GZIP", "gzip", "zstd"),
    ] {
        let builder = site().env(&format!("COMPRESSION_{name}_LEVEL"), "0");
        assert_negotiation(builder, &[(withdrawn, UNENCODED), ("*", next)]);
    }
}

#[test]
fn only_listed_types_are_compressed() {
    let server = site().start();
    let coding_of = |kind: &str| {
        coding(&accepting(
            from_script(&server, &[&format!("Content-Type: {kind}")]),
            "gzip",
        ))
    };
    let listed = "text/html text/css text/plain text/xml text/javascript application/javascript \
        application/json application/xml application/xhtml+xml application/rss+xml \
        application/atom+xml application/manifest+json application/ld+json application/wasm \
        application/x-font-ttf application/x-font-opentype application/vnd.ms-fontobject \
        image/svg+xml font/ttf font/otf application/json;v=2";
    assert_all(listed.split(' '), "gzip", coding_of);
    let others = [
        "text/csv",
        "text/event-stream",
        "text/htmlx",
        "application/problem+json",
        "image/png",
        "font/woff2",
    ];
    assert_all(others, UNENCODED, coding_of);
}

#[test]
fn only_bodies_of_a_worthwhile_size_are_compressed() {
    let server = site().env("COMPRESSION_ZSTD_LEVEL", "1").start();
    let rows = [
        (255, UNENCODED),
        (256, "zstd"),
        (MIB + 1, "zstd"),
        (3 * MIB, "zstd"),
        (3 * MIB + 1, UNENCODED),
    ];
    assert_table(rows, |size| {
        server.site().write(&format!("{size}.txt"), prose(size));
        let response = accepting(server.request(&format!("/{size}.txt")), "zstd");
        assert!(response.body == prose(size), "the body differs");
        coding(&response)
    });
    assert_table(rows[..2].iter().copied(), |size| {
        coding(&accepting(
            respond(&server, &format!("file={size}.txt"), &[]),
            "zstd",
        ))
    });
}

#[test]
fn encoded_partial_and_incompressible_bodies_are_left_alone() {
    let mut noise = vec![0; 5000];
    Rng::with_seed(1).fill(&mut noise);
    let server = site().file("noise.txt", noise.clone()).start();
    for request in [
        server.request("/noise.txt"),
        respond(&server, "file=noise.txt", &[]),
    ] {
        for accepted in CODINGS.repeat(2) {
            let response =
                accepting(request.clone(), accepted).assert_header("content-encoding", None);
            assert_eq!(response.body, noise);
        }
    }
    let encoded = from_script(&server, &["Content-Encoding: custom"])
        .header("Accept-Encoding: gzip")
        .send();
    assert_eq!(
        encoded.assert_header("content-encoding", "custom").body,
        prose(20_000)
    );
    accepting(respond(&server, "file=a.css&status=206", &[]), "gzip")
        .assert_header("content-encoding", None);
}

#[test]
fn encoding_adjusts_the_headers_of_a_file() {
    let server = site()
        .file("a.png", prose(20_000))
        .file("a.css.gz", "stale")
        .file("a.css.br", "stale")
        .with_http3()
        .start();
    let plain = server
        .get("/a.css")
        .assert_header("content-encoding", None)
        .assert_header("vary", "Accept-Encoding");
    let weak = format!("W/{}", plain.header("etag").unwrap());
    for protocol in Protocol::ALL {
        let request = server.request("/a.css").protocol(protocol);
        for accepted in CODINGS {
            let encoded = accepting(request.clone(), accepted)
                .assert_header("content-encoding", accepted)
                .assert_header("etag", &*weak)
                .assert_header("accept-ranges", None)
                .assert_header("vary", "Accept-Encoding");
            assert!(wire_length(&encoded) < plain.body.len() / 2);
            assert_eq!(encoded.body, plain.body);
        }
        accepting(
            request.clone().header(&format!("If-None-Match: {weak}")),
            "gzip",
        )
        .assert_status(304)
        .assert_header("vary", "Accept-Encoding");
        for (range, unencoded_status) in [("Range: bytes=0-999", 206), ("Range: bytes=99999-", 416)]
        {
            let ranged = request.clone().header(range);
            assert_eq!(
                accepting(ranged.clone(), "gzip").assert_status(200).body,
                plain.body
            );
            ranged.send().assert_status(unencoded_status);
        }
    }
    accepting(
        server.request("/a.png").header("Range: bytes=0-999"),
        "gzip",
    )
    .assert_status(206)
    .assert_header("vary", None);
}

#[test]
fn encoding_adjusts_the_headers_of_a_script() {
    let server = site().start();
    let headers = [
        "ETag: \"v1\"",
        "Accept-Ranges: bytes",
        "Content-Length: 20000",
    ];
    let encoded = accepting(from_script(&server, &headers), "gzip")
        .assert_header("etag", "W/\"v1\"")
        .assert_header("accept-ranges", None);
    assert!(wire_length(&encoded) < 10_000);
    for accepted in ["gzip", "identity"] {
        let rows = [
            ("X-Other: 1", "Accept-Encoding"),
            ("Vary: Cookie", "Cookie, Accept-Encoding"),
            ("Vary: Cookie, accept-encoding", "Cookie, accept-encoding"),
        ];
        assert_table(rows, |header| {
            accepting(from_script(&server, &[header]), accepted)
                .header_values("vary")
                .join(", ")
        });
    }
}

#[test]
fn cached_files_gain_smaller_stored_copies_that_die_with_them() {
    let server = ["BROTLI", "ZSTD", "GZIP"]
        .iter()
        .fold(site(), |builder, name| {
            builder.env(&format!("COMPRESSION_{name}_LEVEL"), "1")
        })
        .start();
    let file = |accepted| accepting(server.request("/a.css"), accepted);
    for accepted in CODINGS {
        let per_request = wire_length(&accepting(from_script(&server, &[]), accepted));
        let stored = wait_for("a stored copy", || {
            Some(file(accepted)).filter(|response| wire_length(response) < per_request * 95 / 100)
        });
        assert_eq!(
            stored.assert_header("content-encoding", accepted).body,
            prose(20_000)
        );
    }
    assert_table(
        [
            ("gzip, zstd, br", "br"),
            ("gzip, zstd", "zstd"),
            ("gzip, br;q=0.9", "gzip"),
        ],
        |accepted| coding(&file(accepted)),
    );

    server.site().write("a.css", prose(9000));
    wait_until("the edit to show", || {
        server.get("/a.css").body == prose(9000)
    });
    assert_all(CODINGS, 9000, |accepted| file(accepted).body.len());
}

#[test]
fn long_text_is_compressed_as_a_stream_but_events_never_are() {
    let server = site()
        .env("RESPONSE_BUFFER_BYTES", "65536")
        .with_http3()
        .start();
    let expected = long_body(50);
    for protocol in Protocol::ALL {
        let rows = [
            (("text/html", "br"), "br"),
            (("text/html", "zstd"), "zstd"),
            (("application/json", "gzip"), "gzip"),
            (("text/event-stream", "*"), UNENCODED),
            (("image/png", "*"), UNENCODED),
        ];
        assert_table(rows, |(kind, accepted)| {
            let request = server.request(&format!("/long.php?blocks=50&type={kind}"));
            let response = accepting(request.protocol(protocol), accepted)
                .assert_header("content-length", None);
            assert!(response.body == expected, "the body differs");
            coding(&response)
        });
    }
}
