//! The headers that every response carries, and how they yield to the application's.

use test_support::{Endpoint, assert_table};

use super::sites::{respond, scripted};

const SELF: &str = "frame-ancestors 'self'";

#[test]
fn every_kind_of_response_carries_date_id_and_security_headers() {
    let rows = [
        (("GET /respond.php", "X-Any: 1"), 200),
        (("GET /respond.php?status=500", "X-Any: 1"), 500),
        (("GET /dir/", "X-Any: 1"), 200),
        (("GET /dir/", "Range: bytes=0-0"), 206),
        (("GET /dir", "X-Any: 1"), 301),
        (("GET /dir/", "If-None-Match: *"), 304),
        (("GET /dir/", "Host: again"), 400),
        (("GET /.env", "X-Any: 1"), 404),
        (("POST /dir/", "X-Any: 1"), 405),
        (("POST /respond.php", "Content-Length: 999999999999"), 413),
        (("GET /dir/", "Range: bytes=99-"), 416),
        (("CONNECT localhost:80", "X-Any: 1"), 501),
        (("GET /dir/", "X-Any: 1"), 429),
    ];
    let server = scripted()
        .file("dir/index.html", "page")
        .env("RATE_LIMIT", (rows.len() - 1).to_string())
        .start();
    assert_table(rows, |(request, header)| {
        let response = server
            .connect()
            .send_head(request, &[header])
            .read_head()
            .assert_header("x-content-type-options", "nosniff")
            .assert_header("x-frame-options", "SAMEORIGIN")
            .assert_header("content-security-policy", SELF);
        assert!(response.header("date").unwrap().ends_with(" GMT"));
        assert!(response.header("x-request-id").is_some());
        response.status
    });
}

#[test]
fn frame_options_choose_both_framing_headers() {
    for (setting, options, policy) in [
        ("SAMEORIGIN", Some("SAMEORIGIN"), Some(SELF)),
        ("DENY", Some("DENY"), Some("frame-ancestors 'none'")),
        ("off", None, None),
    ] {
        scripted()
            .env("FRAME_OPTIONS", setting)
            .start()
            .get("/respond.php")
            .assert_header("x-frame-options", options)
            .assert_header("content-security-policy", policy)
            .assert_header("x-content-type-options", "nosniff");
    }
}

#[test]
fn headers_of_the_application_are_never_changed_or_duplicated() {
    let server = scripted().start();
    let rows = [
        ("X-Frame-Options: DENY", ["DENY", "", "nosniff"]),
        (
            "Content-Security-Policy: img-src *; Frame-Ancestors *",
            ["", "img-src *; Frame-Ancestors *", "nosniff"],
        ),
        (
            "Content-Security-Policy: img-src *",
            ["SAMEORIGIN", "img-src *", "nosniff"],
        ),
        (
            "Content-Security-Policy: report-uri /frame-ancestors",
            ["SAMEORIGIN", "report-uri /frame-ancestors", "nosniff"],
        ),
        ("X-Content-Type-Options: own", ["SAMEORIGIN", SELF, "own"]),
    ];
    assert_table(rows, |header| {
        let response = respond(&server, "", &[header]).send();
        [
            "x-frame-options",
            "content-security-policy",
            "x-content-type-options",
        ]
        .map(|name| response.header(name).unwrap_or_default().to_owned())
    });
}
