//! Every other test relies on the fixture to notice damage, so here it is shown some.

use test_support::{Endpoint, Server, Signal};

#[test]
#[should_panic(expected = "it printed")]
fn crashed_worker_fails_a_test() {
    let server = Server::builder().workers(2).start();
    server.wait_for_workers(2)[0].signal(Signal::SIGKILL);
    server.wait_for_log("Worker process died");
}

#[test]
#[should_panic(expected = "Uncaught Exception")]
fn undeclared_error_fails_a_test() {
    let server = Server::builder()
        .file("index.php", "<?php throw new Exception;")
        .start();
    server.get("/");
}

#[test]
#[should_panic(expected = "SIGKILL")]
fn unclean_exit_fails_a_test() {
    Server::builder().start().signal(Signal::SIGKILL);
}

#[test]
#[should_panic(expected = "outlived it")]
fn stray_process_fails_a_test() {
    let script = "<?php proc_open(['sleep', '60'], [], $pipes);";
    Server::builder().file("index.php", script).start().get("/");
}

#[test]
#[should_panic(expected = "the server started")]
fn start_that_should_have_failed_fails_a_test() {
    Server::builder().fail_to_start();
}

#[test]
fn failed_start_hands_over_its_log() {
    let log = Server::builder().env("PHP_WORKERS", "many").fail_to_start();
    log.expect("ERROR", "PHP_WORKERS");
}
