//! Scripts that could take a worker away from the pool, or leave a client misled.

use test_support::{Endpoint, Server, ServerBuilder};

fn one_worker(script: &str) -> ServerBuilder {
    Server::builder()
        .workers(1)
        .file(
            "script.php",
            format!("<?php require_once 'helpers.php'; {script}"),
        )
        .file("next.php", "<?php echo 'served';")
}

#[test]
fn a_forked_child_neither_answers_nor_takes_requests() {
    let script = "if (!($pid = pcntl_fork())) { echo 'child'; oxphp_stream_flush(); exit(7); }
        pcntl_waitpid($pid, $status);
        echo 'parent saw ', pcntl_wexitstatus($status);";
    one_worker(script).in_every_mode(|server| {
        assert_eq!(server.get("/script.php").text(), "parent saw 7");
        assert_eq!(server.get("/next.php").text(), "served");
    });
}

#[test]
fn a_head_request_does_not_leave_an_endless_stream_running() {
    let script = "set_time_limit(0);
        header('Content-Type: text/event-stream');
        while (true) { echo \"data: x\\n\\n\"; oxphp_stream_flush(); usleep(1000); }";
    one_worker(script).in_every_routing(|server| {
        let mut connection = server.connect();
        connection
            .send_head("HEAD /script.php", &[])
            .read_head()
            .assert_status(200);
        assert_eq!(server.get("/next.php").text(), "served");
    });
}

#[test]
fn a_departed_client_ends_output_from_inside_a_built_in_function() {
    one_worker("set_time_limit(0); readfile('/dev/zero');").in_every_routing(|server| {
        server
            .connect()
            .send_head("GET /script.php", &[])
            .read_head()
            .assert_status(200);
        assert_eq!(server.get("/next.php").text(), "served");
    });
}

#[test]
fn a_long_export_that_fails_does_not_look_whole() {
    let script = "echo str_repeat('x', 3 << 20); throw new Exception('half done');";
    one_worker(script)
        .expect_error("half done")
        .in_every_mode(|server| {
            assert!(server.request("/script.php").try_send().is_err());
            assert_eq!(server.get("/next.php").text(), "served");
        });
}

#[test]
fn a_worker_killed_by_a_real_time_signal_is_replaced() {
    let builder = one_worker("posix_kill(getmypid(), SIGRTMIN); sleep(10);").expect_crashes();
    for server in builder.classic_and_resident() {
        server.get("/script.php").assert_status(500);
        assert_eq!(server.get("/next.php").text(), "served");
    }
}
