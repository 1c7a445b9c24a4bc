//! Clients that stop half-way lose their connection.

use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use test_support::{
    Endpoint, Frame, FrameConnection, QuicConnection, Server, ServerBuilder, s_client, wait_until,
};

use super::sites::{CONNECTION_FAILED, long_body, scripted, start_tls};

fn impatient() -> ServerBuilder {
    scripted().env("HEADER_TIMEOUT_SECONDS", "1")
}

/// Sends `bytes` on a new connection and waits for the server to give up on it.
#[track_caller]
fn assert_times_out(server: &Server, bytes: &[u8]) {
    let started = Instant::now();
    server.connect().send(bytes).read_until_closed();
    assert!(
        started.elapsed() > Duration::from_millis(900),
        "closed early"
    );
}

#[test]
fn an_unfinished_head_ends_the_connection_with_a_warning() {
    let server = impatient().start();
    let warnings = || {
        server
            .log()
            .lines
            .iter()
            .filter(|line| line.level == "WARN")
            .count()
    };
    let before = warnings();
    let mut dripping = server.connect();
    dripping.send("GET / HTTP/1.1\r\nHost: a\r\nX-Slow: ");
    std::thread::scope(|scope| {
        for start in ["", "GET / HTTP/1.1\r\nHost: a\r\n", "PRI * HTTP/2.0\r\n"] {
            scope.spawn(|| assert_times_out(&server, start.as_bytes()));
        }
        // More bytes buy no more time.
        wait_until("the dripping client to be dropped", || {
            dripping.socket().write_all(b"x").is_err()
        });
    });
    wait_until("a warning for each begun head", || warnings() >= before + 2);
}

#[test]
fn the_header_timeout_spares_idle_connections_slow_bodies_and_slow_scripts() {
    let server = impatient().start();
    let mut idle = server.connect();
    idle.get("/respond.php").assert_status(200);
    let mut uploading = server.connect();
    uploading
        .send_head("POST /respond.php", &["Content-Length: 2"])
        .send("a");
    let running = server.request("/paused.php?gate=go").spawn();
    // Two timeouts in a row prove that more than the limit has passed.
    assert_times_out(&server, b"GET");
    assert_times_out(&server, b"GET");

    server.site().open_gate("go");
    running.finish().assert_status(200);
    uploading.send("b").read_response().assert_status(200);
    idle.get("/respond.php").assert_status(200);

    let started = Instant::now();
    idle.send("GET / HTTP/1.1\r\n").read_until_closed();
    assert!(
        started.elapsed() > Duration::from_millis(900),
        "a later head gets the whole time"
    );
}

#[test]
fn a_stalled_tls_handshake_and_silence_after_one_end_the_connection() {
    let server = start_tls(impatient().expect_error(CONNECTION_FAILED));
    std::thread::scope(|scope| {
        scope.spawn(|| assert_times_out(&server, b""));
        // The start of a ClientHello record.
        scope.spawn(|| assert_times_out(&server, b"\x16\x03\x01\x02\x00\x01"));
        for protocol in ["http/1.1", "h2"] {
            // With this option, openssl ends only when the server closes.
            let output = s_client(&server, &["-ign_eof", "-alpn", protocol]);
            assert!(output.contains("Cipher is TLS_"), "{output}");
        }
    });
    server.get("/respond.php").assert_status(200);
}

/// The limit is fixed, so all the cases share one minute.
#[test]
fn a_minute_without_progress_ends_uploads_and_downloads() {
    const LIMIT: Duration = Duration::from_secs(60);
    let server = scripted()
        .file("large.bin", long_body(500))
        .env("H2_KEEPALIVE_INTERVAL_SECS", "0")
        .expect_error(CONNECTION_FAILED)
        .with_http3()
        .start();
    let started = Instant::now();
    let mut idle = server.connect();
    idle.get("/respond.php").assert_status(200);
    let [mut moving_upload, mut stalled_upload] = [(); 2].map(|()| {
        let mut connection = server.connect();
        connection
            .send_head("POST /respond.php", &["Content-Length: 3"])
            .send("a");
        connection
    });
    let [mut moving_download, stalled_file, stalled_script] =
        ["/large.bin", "/large.bin", "/long.php?blocks=500"].map(|target| {
            let mut connection = server.connect();
            connection
                .send_head(&format!("GET {target}"), &[])
                .read_head()
                .assert_status(200);
            connection
        });
    let [mut h2_upload, mut h2_download] = [
        Frame::head(1, "POST", "/respond.php"),
        Frame::get(1, "/large.bin"),
    ]
    .map(|request| {
        let mut connection = FrameConnection::open(&server);
        assert!(connection.send([request]));
        connection
    });

    let [h3_uploader, h3_stalled, h3_moving] = [(); 3].map(|()| QuicConnection::open(&server));
    let h3_upload = h3_uploader.send_head("POST", "/respond.php", &[]);
    let [_h3_unread, mut h3_download] = [&h3_stalled, &h3_moving].map(|it| it.get("/large.bin"));
    assert_eq!(h3_download.status(), 200);

    // Part of the clients' behaviour, not a wait for the server.
    sleep(LIMIT / 2);
    assert!(stalled_file.is_open_at_server() && stalled_script.is_open_at_server());
    moving_upload.send("b");
    let mut downloaded = moving_download.read_exactly(10_000_000);
    let mut h3_parts = std::iter::from_fn(|| h3_download.frames.read().unwrap());
    let mut h3_downloaded = 0;
    while h3_downloaded < 3_000_000 {
        h3_downloaded += h3_parts.next().unwrap().1.len();
    }

    stalled_upload.read_response().assert_status(408);
    assert!(
        started.elapsed() > LIMIT - Duration::from_secs(1),
        "408 came early"
    );
    assert_eq!(stalled_upload.read_until_closed(), b"");
    idle.get("/respond.php").assert_status(200);
    wait_until("the stalled downloads to be dropped", || {
        !stalled_file.is_open_at_server() && !stalled_script.is_open_at_server()
    });

    moving_upload.send("c").read_response().assert_status(200);
    let whole = long_body(500);
    downloaded.extend(moving_download.read_exactly(whole.len() - downloaded.len()));
    assert!(downloaded == whole, "the body differs");

    assert!(
        h2_upload.any(|frame| frame.kind == Frame::HEADERS),
        "the HTTP/2 upload got no answer"
    );
    // Returns on a reset or a closed connection, and fails if neither comes.
    h2_download.find(|frame| frame.kind == Frame::RST_STREAM);

    h3_upload.response().assert_status(408);
    h3_stalled.close_code();
    h3_downloaded += h3_parts.map(|(_, data)| data.len()).sum::<usize>();
    assert_eq!(h3_downloaded, whole.len());
}

#[test]
fn a_connection_that_has_given_its_buffers_back_goes_on_where_it_was() {
    let server = scripted().file("a.txt", "a").start();
    let mut connections = [(); 3].map(|()| server.connect());
    let [plain, pipelining, loose] = &mut connections;
    plain.get("/respond.php").assert_status(200);
    loose.get("/respond.php").assert_status(200);
    let whole_and_a_half = "GET /a.txt HTTP/1.1\r\nHost: a\r\n\r\nGET /a.txt HTT";
    assert_eq!(
        pipelining.send(whole_and_a_half).read_response().text(),
        "a"
    );
    // Nothing outside the server shows the moment, and a longer pause would do no harm to these.
    sleep(Duration::from_millis(500));

    let rest = pipelining.send("P/1.1\r\nHost: a\r\n\r\n").read_response();
    assert_eq!(rest.text(), "a");
    loose.get("/respond.php?\"").assert_status(200);
    let long = format!("X-Long: {}", "a".repeat(20_000));
    plain.send_head("POST /respond.php", &[&long, "Content-Length: 1"]);
    plain.send("a").read_response().assert_status(200);
}
