//! Runs the scripts of checks in `fixtures/coroutines`, in every way that a script can run.

use test_support::{Endpoint, ServerBuilder};

use super::{Serving, builder, run_script};

pub(super) fn assert_checks_pass(builder: ServerBuilder, name: &str) {
    let builder = (builder.ini("display_errors = 1"))
        .ini("memory_limit = 512M")
        .ini("max_execution_time = 0");
    let assert_done = |output: String| assert!(output == "done", "{output}");
    let ended = run_script(&builder, name);
    assert_done(ended.stdout);
    assert!(ended.code == Some(0) && !ended.stderr.contains("never put back"));
    for serving in Serving::ALL {
        let server = serving.start(builder.clone(), "");
        for _ in 0..2 {
            assert_done(server.get(&format!("/{name}")).text());
        }
        assert_eq!(server.log().count("never put back"), 0);
    }
}

#[test]
fn tree() {
    assert_checks_pass(builder(), "tree.php");
}

#[test]
fn context() {
    assert_checks_pass(builder(), "context.php");
}

#[test]
fn channel() {
    assert_checks_pass(builder(), "channel.php");
}

#[test]
fn pool() {
    assert_checks_pass(builder(), "pool.php");
}

#[test]
fn manager() {
    assert_checks_pass(builder(), "manager.php");
}

#[test]
fn transaction() {
    assert_checks_pass(builder(), "transaction.php");
}
