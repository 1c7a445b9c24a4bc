//! A request that must end gets out of any hooked wait.

use test_support::{Certificate, Dns, Endpoint, Server, SlowHttp, assert_all};

use super::builder;

const WAITS: [&str; 17] = [
    "sleep",
    "time_sleep_until",
    "read",
    "write",
    "select",
    "accept",
    "connect",
    "handshake",
    "tls-read",
    "socket_read",
    "pipe",
    "curl",
    "mysql",
    "mysqli",
    "pgsql",
    "redis",
    "ftp",
];

fn start() -> Server {
    builder("all")
        .ini("memory_limit = 512M")
        .expect_error("Maximum execution time")
        .file("pid.php", "<?php echo getmypid();")
        .start()
}

/// How a coroutine ends that is in this scene when its request exits.
fn doomed(server: &Server, scene: &str, query: &str) -> String {
    server.get(&format!("/endless.php?doomed&scene={scene}&{query}"));
    server.site().wait_for_mark(scene)
}

#[test]
fn the_deadline_ends_every_wait() {
    let server = start();
    let https = SlowHttp::start_tls(&Certificate::generate(server.site()));
    let target = |scene| format!("/endless.php?scene={scene}&https={}", https.addr());
    server.get("/ping.php");
    let waiting = WAITS.map(|scene| server.request(&target(scene)).spawn());
    assert_eq!(
        waiting.map(|request| request.finish().status),
        WAITS.map(|_| 504)
    );
    // The supervisor would give the same answer for a worker that is stuck.
    server.wait_for_log_count("Maximum execution time", WAITS.len());
    assert_eq!(server.log().count("Uncaught"), 0);
    assert_eq!(server.site().mark("went-on"), None);
}

#[test]
fn a_coroutine_unwinds_from_every_wait() {
    let server = start();
    let https = SlowHttp::start_tls(&Certificate::generate(server.site()));
    let worker = server.get("/pid.php").text();
    assert_all(WAITS, "unwound", |scene| {
        doomed(&server, scene, &format!("https={}", https.addr()))
    });
    assert_eq!(server.get("/pid.php").text(), worker);
}

#[test]
fn a_cancelled_curl_handle_is_reusable() {
    let http = SlowHttp::start();
    let again = format!(
        "<?php echo curl_errno($handle = $GLOBALS['curl']);
        curl_setopt($handle, CURLOPT_URL, 'http://{}/again');
        curl_exec($handle);",
        http.addr()
    );
    let server = builder("all").file("again.php", again).start();
    doomed(&server, "curl", "");
    assert_eq!(server.get("/again.php").text(), "43/again");
}

#[test]
fn the_reply_to_an_abandoned_question_reaches_nobody() {
    let next = "<?php [$ours, $theirs] = $GLOBALS['kept'];
        @fwrite($theirs, 'secret');
        echo json_encode((string) @fread($ours, 10));";
    let server = (builder("all").file("next.php", next))
        .file("open.php", "<?php $GLOBALS['kept'] = pair();")
        .start();
    server.get("/open.php");
    assert_eq!(doomed(&server, "kept", ""), "unwound");
    assert_eq!(server.get("/next.php").text(), r#""""#);
}

#[test]
fn a_request_does_not_wait_for_its_abandoned_look_up() {
    Dns::isolated(|dns| {
        let server = start();
        let worker = server.get("/pid.php").text();
        dns.hold.engage();
        assert_eq!(doomed(&server, "look-up", ""), "unwound");
        dns.hold.wait_for(1);
        dns.hold.release();
        let answer = server.get("/clients.php?scene=gethostbyname&host=b.test");
        assert_eq!(answer.text(), "127.0.0.1");
        assert_eq!(server.get("/pid.php").text(), worker);
    });
}
