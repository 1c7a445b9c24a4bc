//! Simultaneous requests for one page.

use test_support::Connection;

use super::*;

/// A request whose script waits at the gate `go`, and four more that have reached the server.
fn crowd(server: &Server, target: &str) -> (Connection, Vec<Connection>) {
    let before = server.metric("oxphp_requests_total");
    let start = |headers: &[&str]| {
        let mut connection = server.connect();
        connection.send_head(&format!("GET {target}"), headers);
        connection
    };
    let leader = start(&["X-Gate: go"]);
    server.site().wait_for_arrival("go");
    let waiters = (0..4).map(|_| start(&[])).collect();
    server.wait_for_metric("oxphp_requests_total", before + 5);
    (leader, waiters)
}

fn builder() -> ServerBuilder {
    cached().workers(2).with_internal()
}

#[test]
fn simultaneous_misses_run_the_script_once() {
    for server in builder().classic_and_resident() {
        let (mut leader, waiters) = crowd(&server, "/page.php");
        server.site().open_gate("go");
        let page = leader.read_response().body;
        (waiters.into_iter()).for_each(|mut it| assert_eq!(it.read_response().body, page));
        assert_eq!(runs(&server), 1);
    }
}

#[test]
fn a_purge_wins_against_a_page_that_is_being_made_and_its_waiters() {
    for purge in ["/purge.php", "/purge.php?tag%5B%5D=t"] {
        let server = builder().start();
        let (mut leader, waiters) = crowd(&server, "/page.php?tags=t");
        server.get(purge);
        server.site().open_gate("go");
        let old = leader.read_response();
        assert_eq!(outcome(&old), MISS);
        (waiters.into_iter()).for_each(|mut it| assert_ne!(it.read_response().body, old.body));
        assert_eq!(runs(&server), 2);
    }
}

#[test]
fn another_request_takes_over_when_the_first_client_leaves() {
    let server = builder().start();
    let (leader, waiters) = crowd(&server, "/page.php");
    drop(leader);
    (waiters.into_iter()).for_each(|mut it| _ = it.read_response().assert_status(200));
    assert_eq!(runs(&server), 2);
    server.site().open_gate("go");
}

#[test]
fn waiters_do_not_get_a_personal_page() {
    let server = builder().start();
    let target = page_with(&["Cache-Control: max-age=60", "Set-Cookie: id=1"]);
    let (mut leader, waiters) = crowd(&server, &target);
    server.site().open_gate("go");
    let own = leader.read_response().body;
    (waiters.into_iter()).for_each(|mut it| assert_ne!(it.read_response().body, own));
    assert_eq!(runs(&server), 5);
}

#[test]
fn requests_for_an_uncacheable_page_do_not_wait_for_each_other() {
    let server = builder().start();
    let target = page_with(&["Cache-Control: private"]);
    server.connect().get(&target);
    let began = std::time::Instant::now();
    let (mut leader, waiters) = crowd(&server, &target);
    (waiters.into_iter()).for_each(|mut it| _ = it.read_response().assert_status(200));
    assert!(
        began.elapsed().as_secs() < 10,
        "they have waited for as long as they may"
    );
    server.site().open_gate("go");
    leader.read_response().assert_status(200);
}

#[test]
fn a_hit_needs_no_worker() {
    let server = cached().workers(1).start();
    server.get("/page.php");
    let busy = server
        .request("/page.php?other")
        .header("X-Gate: go")
        .spawn();
    server.site().wait_for_arrival("go");
    assert_eq!(outcome(&server.get("/page.php")), HIT);
    server.site().open_gate("go");
    busy.finish().assert_status(200);
}
