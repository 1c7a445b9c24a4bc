//! Requests reach a free worker, and bytes cross shared memory unchanged.

use test_support::{Endpoint, Protocol, Server, ServerBuilder};

use crate::scenes::{assert_serves, enqueue, hold, php, pool, running};

const KIB: usize = 1024;

#[test]
fn waiting_script_delays_no_other() {
    pool(2).in_every_mode(|server| {
        let slow = hold(server, "slow");
        let quick: Vec<_> = (0..8)
            .map(|_| server.request("/hello.php").spawn())
            .collect();
        for request in quick {
            assert_eq!(request.finish().text(), "hello");
        }
        slow.release();
    });
}

#[test]
fn script_swapped_for_an_escaping_link_while_queued_does_not_run() {
    let server = running("echo 'inside';")
        .file("../outside.php", php("mark('escaped');"))
        .start();
    let busy = hold(&server, "busy");
    let queued = enqueue(&server, server.request("/test.php"));
    server.site().link("test.php", "../outside.php");
    busy.release();

    queued.finish().assert_status(404);
    assert_eq!(server.site().mark("escaped"), None);
    assert_serves(&server);
}

/// Bytes in which a lost, repeated or swapped piece shows.
fn numbered_bytes(size: usize) -> Vec<u8> {
    (0u32..).flat_map(u32::to_le_bytes).take(size).collect()
}

/// Answers with the request body, printed in pieces of `piece` bytes.
fn mirror() -> ServerBuilder {
    running(
        "header('Content-Type: application/octet-stream');
        foreach (str_split(file_get_contents('php://input'), $_GET['piece']) as $piece) echo $piece;",
    )
}

#[track_caller]
fn assert_mirrors(server: &Server, protocol: Protocol, size: usize, piece: usize) {
    let body = numbered_bytes(size);
    let response = (server.request(&format!("/test.php?piece={piece}")))
        .protocol(protocol)
        .header("Content-Type: application/octet-stream")
        .body(&*body)
        .send()
        .assert_status(200);
    let received = response.body.len();
    assert!(
        response.body == body,
        "{protocol:?}: {size} bytes in pieces of {piece} came back as {received} others"
    );
}

#[test]
fn bodies_around_every_boundary_arrive_intact_both_ways() {
    let server = mirror().with_http3().start();
    for boundary in [0, 1, 32, 128, 256, 512, 1024, 2048].map(|size| size * KIB) {
        for size in boundary.saturating_sub(1)..=boundary + 1 {
            assert_mirrors(&server, Protocol::Http1, size, size + 1);
            assert_mirrors(&server, Protocol::Http2, size, 4099);
        }
        assert_mirrors(&server, Protocol::Http3, boundary + 1, 4099);
    }
}

#[test]
fn slow_client_loses_nothing_when_the_response_cannot_be_spooled() {
    // Far more than the response buffer and the sockets hold.
    let expected = numbered_bytes(24 * KIB * KIB);
    // Not even root can create a file below a file.
    for (name, value) in [
        ("TMPDIR", "/dev/null/tmp"),
        ("RESPONSE_SPOOL_MAX_BYTES", "1"),
    ] {
        let code = "header('Content-Type: application/octet-stream');
            readfile('../data.bin'); mark($_GET['client']);";
        let server = running(code)
            .workers(2)
            .file("../data.bin", &*expected)
            .env(name, value)
            .start();
        let mut slow = server.connect();
        let head = slow.send_head("GET /test.php?client=slow", &[]).read_head();
        // Gives the first script the time to fill every buffer.
        assert!(
            server.get("/test.php?client=quick").body == expected,
            "{name}"
        );
        assert_eq!(server.site().mark("slow"), None, "{name}");
        assert!(slow.read_body(&head) == expected, "{name}");
    }
}
