//! Scripts that leave the sending of a private file to the server.

use test_support::{Endpoint, Protocol, Request, Server, assert_all};

use super::sites::{long_body, respond, scripted, start_with_folder};

const DISPOSITION: &str = "attachment; filename=\"report.bin\"";

fn start() -> Server {
    let builder = scripted()
        .workers(1)
        .with_http3()
        .file("../private/sub/report.bin", "0123456789abcdef")
        .file("../private-not/secret.txt", "secret")
        .link("../private/out.txt", "../private-not/secret.txt");
    start_with_folder(builder, "ACCEL_REDIRECT_ROOT", "private")
}

fn redirect(server: &Server, path: &str, headers: &[&str]) -> Request {
    respond(
        server,
        "",
        &[&[&*format!("X-Accel-Redirect: {path}")], headers].concat(),
    )
}

#[test]
fn the_file_is_sent_with_ranges_and_the_headers_of_the_script() {
    let server = start();
    let disposition = format!("Content-Disposition: {DISPOSITION}");
    for protocol in Protocol::ALL {
        let request = redirect(
            &server,
            "/sub/report.bin",
            &[&disposition, "Content-Type: application/pdf"],
        )
        .protocol(protocol);
        let part = request
            .clone()
            .header("Range: bytes=0-9")
            .send()
            .assert_status(206)
            .assert_header("content-range", "bytes 0-9/16")
            .assert_header("content-disposition", DISPOSITION)
            .assert_header("content-type", "application/pdf")
            .assert_header("cache-control", "private, no-store")
            .assert_header("x-accel-redirect", None);
        assert_eq!(part.text(), "0123456789");
        assert_eq!(
            request.clone().send().assert_status(200).text(),
            "0123456789abcdef"
        );
        let resumed = request
            .clone()
            .headers(&["Range: bytes=10-", "If-Match: \"old\""]);
        resumed.send().assert_status(412);
        let unchanged = format!("If-None-Match: {}", part.header("etag").unwrap());
        request.header(&unchanged).send().assert_status(304);
    }
    redirect(&server, "/sub/report.bin", &["Cache-Control: max-age=5"])
        .send()
        .assert_header("cache-control", "max-age=5");
}

#[test]
fn the_worker_is_free_during_the_download() {
    let server = start();
    let contents = long_body(400);
    server.site().write("../private/large.bin", &contents);
    let mut download = server.connect();
    let head = download
        .send_head(
            "GET /respond.php",
            &["X-Send: X-Accel-Redirect: /large.bin"],
        )
        .read_head();
    assert_eq!(server.get("/respond.php").text(), "from PHP");
    assert!(download.read_body(&head) == contents, "the body differs");
}

#[test]
fn paths_outside_the_directory_are_refused() {
    let server = start();
    let absolute = server.site().dir().join("private-not/secret.txt");
    let paths = [
        "/../private-not/secret.txt",
        "/sub/../../private-not/secret.txt",
        "/%2e%2e/private-not/secret.txt",
        "../private-not/secret.txt",
        "-not/secret.txt",
        absolute.to_str().unwrap(),
        "/out.txt",
        "/missing",
        "/sub",
        "/",
    ];
    assert_all(paths, 404, |path| {
        redirect(&server, path, &[])
            .send()
            .assert_header("x-accel-redirect", None)
            .status
    });
    // Only a script may ask for it.
    assert_eq!(
        server
            .request("/respond.php")
            .header("X-Accel-Redirect: /sub/report.bin")
            .send()
            .text(),
        "from PHP"
    );
}

#[test]
fn without_a_root_the_header_passes_through() {
    let server = scripted().start();
    let response = redirect(&server, "/a.bin", &[])
        .send()
        .assert_header("x-accel-redirect", "/a.bin");
    assert_eq!(response.text(), "from PHP");
}
