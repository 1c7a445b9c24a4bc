//! Scripts that run out of time or fail.

use std::time::{Duration, Instant};

use test_support::{Endpoint, ServerBuilder};

use crate::scenes::{assert_serves, end_of, php, running};

/// The rest of the message says which limit it was.
const TIMED_OUT: &str = "Maximum execution time";
const PHP_CONNECTION_TIMEOUT: u64 = 2;

fn with_one_second(code: &str) -> ServerBuilder {
    (running(code).ini("max_execution_time = 1")).env("REQUEST_TIMEOUT_SECONDS", "1")
}

/// Checks that `code` ends in a 504 after a second, and that its worker lives on.
fn assert_times_out(limit: u32, request_timeout: &str, code: &str) {
    let builder = running(&format!(
        "mark_end('slow'); http_response_code(201); {code}"
    ))
    .ini(&format!("max_execution_time = {limit}"))
    .env("REQUEST_TIMEOUT_SECONDS", request_timeout)
    .expect_error(TIMED_OUT);
    for server in builder.classic_and_resident() {
        let workers = server.wait_for_workers(1);
        let start = Instant::now();
        server.get("/test.php").assert_status(504);
        assert!(start.elapsed() >= Duration::from_secs(1));
        let end = end_of(&server, "slow");
        assert_eq!(end["status"], PHP_CONNECTION_TIMEOUT);
        assert!(end["error"].to_string().contains(TIMED_OUT), "{end}");
        assert_serves(&server);
        assert_eq!(server.workers(), workers);
    }
}

#[test]
fn endless_loop_times_out() {
    assert_times_out(1, "", "while (true);");
}

#[test]
fn time_in_sleep_counts_in_wall_clock_time() {
    assert_times_out(1, "1", "sleep(600);");
}

#[test]
fn time_in_oxphp_sleep_counts_in_wall_clock_time() {
    assert_times_out(1, "1", "oxphp_sleep(600);");
}

#[test]
fn set_time_limit_imposes_a_limit() {
    assert_times_out(0, "", "set_time_limit(1); while (true);");
}

#[test]
fn set_time_limit_lifts_or_extends_the_limit_for_one_request() {
    let code = "if (isset($_GET['limit'])) set_time_limit($_GET['limit']);
        usleep(isset($_GET['limit']) ? 1200000 : 600000000); echo 'done';";
    for server in with_one_second(code)
        .expect_error(TIMED_OUT)
        .classic_and_resident()
    {
        for limit in [0, 50] {
            assert_eq!(
                server.get(&format!("/test.php?limit={limit}")).text(),
                "done"
            );
        }
        server.get("/test.php").assert_status(504);
    }
}

#[test]
fn max_input_time_does_not_limit_an_unlimited_script() {
    let builder = running("usleep(1300000); echo $_POST['word'];")
        .ini("max_execution_time = 0")
        .ini("max_input_time = 1");
    for server in builder.classic_and_resident() {
        let response = server.request("/test.php").body("word=done").send();
        assert_eq!(response.assert_status(200).text(), "done");
    }
}

#[test]
fn timeout_leaves_a_status_that_was_already_sent() {
    let builder =
        with_one_second("mark_end('slow'); echo 'begun'; oxphp_stream_flush(); sleep(600);")
            .expect_error(TIMED_OUT);
    for server in builder.classic_and_resident() {
        let mut connection = server.connect();
        let head = connection.send_head("GET /test.php", &[]).read_head();
        head.assert_status(200);
        assert!(
            end_of(&server, "slow")["error"]
                .to_string()
                .contains(TIMED_OUT)
        );
    }
}

#[test]
fn deadline_keeps_running_after_an_early_response() {
    let code = "mark_end('slow'); echo 'early'; oxphp_finish_request(); sleep(600);";
    for server in with_one_second(code)
        .expect_error(TIMED_OUT)
        .classic_and_resident()
    {
        assert_eq!(server.get("/test.php").assert_status(200).text(), "early");
        assert!(
            end_of(&server, "slow")["error"]
                .to_string()
                .contains(TIMED_OUT)
        );
    }
}

#[test]
fn fatal_errors_give_500_and_a_log_line_with_their_place() {
    let cases = [
        (
            "throw new Exception('thrown');",
            "Uncaught Exception: thrown",
            "E_ERROR",
        ),
        ("missing();", "undefined function missing()", "E_ERROR"),
        (
            "str_repeat('x', 1 << 30);",
            "Allowed memory size",
            "E_ERROR",
        ),
        (
            "function strlen() {}",
            "Cannot redeclare",
            "E_COMPILE_ERROR",
        ),
        ("if (;", "syntax error", "E_PARSE"),
    ];
    for display_errors in [0, 1] {
        let builder = running("").ini(&format!("display_errors = {display_errors}"));
        let server = (cases.iter())
            .fold(builder, |builder, case| builder.expect_error(case.1))
            .start();
        for (index, (code, message, kind)) in cases.into_iter().enumerate() {
            let name = format!("fatal-{index}.php");
            let file = server.site().write(&name, php(&format!("\n\n{code}")));
            let response = server.get(&format!("/{name}")).assert_status(500);
            assert_eq!(response.text().contains(message), display_errors == 1);
            let line = server.wait_for_log(message);
            assert_eq!(line.level, "ERROR");
            assert_eq!(line.fields["php_error_type"], kind);
            assert_eq!(line.fields["php_file"], file.to_str().unwrap());
            assert_eq!(line.fields["php_line"], 3);
            assert_serves(&server);
        }
    }
}
