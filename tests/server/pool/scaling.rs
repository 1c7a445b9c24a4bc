//! A pool that grows under load and shrinks afterwards.

use test_support::Endpoint;

use crate::scenes::{assert_serves, enqueue, hold_many, pool, running};

#[test]
fn pool_grows_to_its_maximum_and_returns_to_its_minimum() {
    let server = pool(1)
        .env("PHP_WORKERS", "1:8")
        .env("PHP_WORKERS_IDLE_SECONDS", "1")
        .start();
    let sizes =
        || ["min", "current", "max"].map(|size| server.metric(&format!("oxphp_workers_{size}")));
    assert_eq!(sizes(), [1, 1, 8]);

    let mut held = hold_many(&server, "busy", 8);
    let ninth = enqueue(&server, server.request("/hello.php"));
    assert_eq!(sizes(), [1, 8, 8]);
    assert_eq!(server.metric("oxphp_queue_capacity"), 8 * 128);

    // The last one stays busy for longer than the idle time, which must not retire it.
    let last = held.pop().unwrap();
    let mut ids: Vec<_> = held.into_iter().map(|held| held.release().text()).collect();
    assert_eq!(ninth.finish().text(), "hello");
    assert_eq!(server.wait_for_workers(1), [last.worker]);
    ids.push(last.release().text());
    ids.sort();
    assert_eq!(ids, ["0", "1", "2", "3", "4", "5", "6", "7"]);
    server.wait_for_metric("oxphp_workers_current", 1);
    assert_eq!(server.metric("oxphp_workers_spawned_total"), 8);
    assert_eq!(server.metric("oxphp_workers_retired_total"), 7);
    assert_serves(&server);
}

#[test]
fn script_can_request_its_own_server_by_default() {
    let code = r#"$depth = $_GET['depth'] - 1;
        echo $depth, $depth ? file_get_contents("http://{$_SERVER['HTTP_HOST']}/test.php?depth=$depth") : '';"#;
    let server = running(code)
        .env("PHP_WORKERS", "")
        .env("QUEUE_WAIT_TIMEOUT_MS", "")
        .start();
    assert_eq!(server.get("/test.php?depth=4").text(), "3210");
}
