//! A fixed window of requests for each client address.

use std::net::Ipv6Addr;
use std::time::{Duration, Instant};

use test_support::{Endpoint, Protocol, ServerBuilder, assert_table, wait_until};

use super::sites::named_files;

fn limited(requests: &str, seconds: &str) -> ServerBuilder {
    named_files(&["a.php", "a.css"])
        .env("RATE_LIMIT", requests)
        .env("RATE_WINDOW_SECONDS", seconds)
}

#[test]
fn every_request_counts_and_the_excess_gets_429() {
    let server = limited("4", "600")
        .env("TOKIO_WORKERS", "4")
        .with_http3()
        .start();
    assert_table(
        [("/a.php", 200), ("/a.css", 200), ("/.env", 404)],
        |target| server.get(target).status,
    );
    server
        .request("/")
        .method("QUERY")
        .send()
        .assert_status(400);
    for protocol in Protocol::ALL {
        // The limit comes before validation, and an untrusted peer cannot pose as another.
        let request = server.request("/a.css").protocol(protocol).method("QUERY");
        let refusal = request
            .header("X-Forwarded-For: 203.0.113.1")
            .send()
            .assert_status(429)
            .assert_header("x-ratelimit-limit", "4")
            .assert_header("x-ratelimit-remaining", "0");
        assert_eq!(refusal.text(), "429 Too Many Requests");
        assert_eq!(
            refusal.header("retry-after"),
            refusal.header("x-ratelimit-reset")
        );
        let seconds_left: u32 = refusal.header("retry-after").unwrap().parse().unwrap();
        assert!((500..=600).contains(&seconds_left), "{refusal:?}");
    }
    server
        .request("/a.css")
        .arg("--interface")
        .arg("127.0.0.2")
        .send()
        .assert_status(200);
}

#[test]
fn the_window_ends_although_the_client_keeps_asking() {
    let server = limited("1", "1").start();
    let mut connection = server.connect();
    let opened = Instant::now();
    connection.get("/a.css").assert_status(200);
    wait_until("the next window", || connection.get("/a.css").status == 200);
    assert!(opened.elapsed() > Duration::from_millis(900));
}

#[test]
fn behind_a_trusted_proxy_each_client_has_its_own_window() {
    let server = limited("1", "600")
        .env("TRUSTED_PROXIES", "private")
        .start();
    let rows = [
        ("203.0.113.1", 200),
        ("203.0.113.2", 200),
        ("203.0.113.3, 203.0.113.1:99", 429),
        ("2001:db8::1", 200),
    ];
    assert_table(rows, |chain| {
        server
            .request("/a.css")
            .header(&format!("X-Forwarded-For: {chain}"))
            .send()
            .status
    });
}

#[test]
fn a_full_table_forgets_its_oldest_clients() {
    const CAPACITY: u128 = 100_000;
    const BATCH: u128 = 100;
    let server = limited("1", "600")
        .env("TRUSTED_PROXIES", "private")
        .start();
    let mut connection = server.connect();
    let mut ask = |clients: std::ops::Range<u128>, status| {
        let requests: String = clients
            .clone()
            .map(|client| {
                let address = Ipv6Addr::from_bits(0x2001_0db8 << 96 | client << 64);
                format!("HEAD /.x HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: {address}\r\n\r\n")
            })
            .collect();
        connection.send(requests);
        for client in clients {
            assert_eq!(connection.read_head().status, status, "client {client}");
        }
    };
    for first in (0..=CAPACITY).step_by(BATCH as usize) {
        ask(first..first + BATCH, 404);
    }
    ask(CAPACITY..CAPACITY + BATCH, 429);
    ask(0..1, 404);
}
