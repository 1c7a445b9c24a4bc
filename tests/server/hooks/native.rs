//! A hooked call gives what the native one gives.

use test_support::{Endpoint, Value, assert_table};

use super::builder;

fn assert_same(actual: &Value, expected: &Value) {
    let rows = actual.as_object().unwrap().keys();
    assert_table(rows.map(|name| (name, &expected[name])), |name| {
        assert_eq!(actual[name]["early"], false);
        &actual[name]
    });
}

#[test]
fn results_warnings_and_timeouts_match_plain_php() {
    let native = builder("0").start().get("/native.php?odd").json();
    assert_eq!(native["read timeout"]["0"][1], true, "timed_out");
    let server = builder("all").start();
    assert_same(&server.get("/native.php?odd").json(), &native);
    assert_same(&server.get("/native.php?high").json(), &native);
}
