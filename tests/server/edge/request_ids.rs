//! The id that ties a response to its script.

use std::collections::HashSet;
use std::time::UNIX_EPOCH;

use test_support::{Endpoint, Server, assert_all};

fn start() -> Server {
    Server::builder()
        .file("id.php", "<?php echo oxphp_request_id();")
        .start()
}

/// The id in the response, which must also be the one that the script saw.
fn id(server: &Server, headers: &[&str]) -> String {
    let response = server
        .connect()
        .send_head("GET /id.php", headers)
        .read_response();
    let seen = response.text();
    response.assert_header("x-request-id", &*seen);
    seen
}

fn is_generated(id: &str) -> bool {
    id.len() == 20
        && id
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[test]
fn a_well_formed_id_is_kept_and_any_other_replaced() {
    let server = start();
    let echo = |sent: &str| id(&server, &[&format!("X-Request-ID: {sent}")]);
    assert_all(["a", "Az09._-", &"x".repeat(64)], true, |sent| {
        echo(sent) == sent
    });
    assert_all(
        ["", "a b", "a/b", "a\"b", "é", &"x".repeat(65)],
        true,
        |sent| is_generated(&echo(sent)),
    );
}

#[test]
fn generated_ids_begin_with_the_time_and_differ_also_between_servers() {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let started = now();
    let servers = [start(), start()];
    let ids: HashSet<String> = servers
        .iter()
        .cycle()
        .take(100)
        .map(|server| id(server, &[]))
        .collect();
    assert_eq!(ids.len(), 100);
    for id in ids {
        assert!(is_generated(&id), "{id}");
        let seconds = u64::from_str_radix(&id[..8], 16).unwrap();
        assert!((started - 1..=now()).contains(&seconds), "{id}");
    }
}
