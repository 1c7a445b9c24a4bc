//! The operator's pages in place of error bodies.

use test_support::{Endpoint, Response, Server, ServerBuilder, assert_all, assert_table};

use super::sites::{respond, scripted, start_with_folder};

const PAGES: [u16; 6] = [404, 405, 416, 429, 500, 599];

fn start(builder: ServerBuilder) -> Server {
    let ignored = [
        "200.html",
        "399.html",
        "600.html",
        "403.htm",
        "0410.html",
        "notes.html",
    ]
    .map(String::from);
    let names = PAGES
        .map(|status| format!("{status}.html"))
        .into_iter()
        .chain(ignored);
    let builder = names.fold(builder.file("a.txt", "text"), |builder, name| {
        builder.file(&format!("../errors/{name}"), format!("page {name}"))
    });
    start_with_folder(builder, "ERROR_PAGES_DIR", "errors")
}

#[track_caller]
fn assert_page(response: Response, status: u16) -> Response {
    let page = format!("page {status}.html");
    assert_eq!(response.text(), page, "{response:?}");
    response
        .assert_status(status)
        .assert_header("content-type", "text/html; charset=utf-8")
        .assert_header("content-length", &*page.len().to_string())
        .assert_header("content-encoding", None)
        .assert_header("etag", None)
        .assert_header("last-modified", None)
}

#[test]
fn pages_are_loaded_once_and_replace_the_errors_of_the_server() {
    let server = start(scripted().env("RATE_LIMIT", "4"));
    assert_eq!(server.log().count("Loaded custom error page"), PAGES.len());
    server.site().write("../errors/404.html", "edited");

    assert_page(server.get("/missing"), 404);
    assert_page(server.get("/.env"), 404);
    assert_page(server.request("/a.txt").method("POST").send(), 405)
        .assert_header("allow", "GET, HEAD");
    assert_page(
        server.request("/a.txt").header("Range: bytes=9-").send(),
        416,
    )
    .assert_header("content-range", "bytes */4");
    assert!(
        assert_page(server.get("/a.txt"), 429)
            .header("retry-after")
            .is_some()
    );
}

#[test]
fn pages_replace_the_html_errors_of_scripts_only() {
    let server = start(scripted());
    let headers = [
        "Content-Encoding: gzip",
        "ETag: \"v1\"",
        "Last-Modified: Tue, 14 Nov 2023 22:13:20 GMT",
        "Content-Length: 8",
        "Retry-After: 7",
    ];
    for status in [404, 500, 599] {
        assert_page(
            respond(&server, &format!("status={status}"), &headers).send(),
            status,
        )
        .assert_header("retry-after", "7");
    }
    assert_all([200, 399, 403, 410], "from PHP", |status| {
        respond(&server, &format!("status={status}"), &[])
            .send()
            .text()
    });
    assert_all(
        ["Content-Type: application/json", "Content-Type: text/plain"],
        "from PHP",
        |header| respond(&server, "status=404", &[header]).send().text(),
    );
}

#[test]
fn a_page_replaces_a_flushed_body_and_has_none_for_head() {
    let server = start(scripted().file(
        "flushed.php",
        "<?php http_response_code(500); ob_end_flush(); echo 'a'; flush(); echo 'b';",
    ));
    let mut connection = server.connect();
    assert_page(connection.get("/flushed.php"), 500);
    connection
        .send_head("HEAD /missing", &[])
        .read_head()
        .assert_header("content-length", "13");
    assert_eq!(connection.get("/a.txt").text(), "text");
}

#[test]
fn without_a_page_errors_are_short_plain_text() {
    let server = Server::builder().file("a.txt", "text").start();
    let rows = [
        (("GET", "/missing"), "404 Not Found"),
        (("PUT", "/a.txt"), "405 Method Not Allowed"),
        (("QUERY", "/"), "400 Bad Request"),
    ];
    assert_table(rows, |(method, target)| {
        let response = server.request(target).method(method).send();
        assert!(
            response
                .header("content-type")
                .unwrap()
                .starts_with("text/plain")
        );
        response.text()
    });
}
