//! Worker scripts that loop on `frankenphp_handle_request()`.

use test_support::{CookieJar, Endpoint, Server, ServerBuilder};

use super::stage::{PHP_ERROR, resident, send};

fn looping(entry_file: &str, max_requests: usize) -> ServerBuilder {
    resident("")
        .env("ENTRY_FILE", entry_file)
        .env("MAX_REQUESTS", max_requests.to_string())
}

fn loop_of(handler: &str) -> ServerBuilder {
    resident("").bootstrap(&format!(
        "<?php require_once 'helpers.php'; require 'boot.php';
        while (frankenphp_handle_request(function () {{ {handler} }}));"
    ))
}

/// Makes four requests, and returns the process that served each.
fn log_in(server: &Server, user: &str) -> [String; 4] {
    let jar = CookieJar::default();
    let visit = || server.request("/account").cookies(&jar);
    let greeting = format!("hello {user} from shop");
    let form = [("user", user), ("password", "secret")];
    let responses = [
        visit().send().assert_status(401),
        visit().form(&form).send().assert_status(303),
        server.get("/account").assert_status(401),
        visit().send().assert_contains(&greeting),
    ];
    responses.map(|response| response.header("x-process").unwrap().to_owned())
}

#[test]
fn both_kinds_of_loop_serve_a_login_flow_and_leaving_the_loop_is_a_clean_recycle() {
    for builder in [
        looping("lazy-loop.php", 4).env("APP_NAME", "shop"),
        looping("terminating-loop.php", 4),
    ] {
        let server = builder.start();
        let flows = ["ann", "bob", "eve", "joe"].map(|user| log_in(&server, user));
        for pids in &flows {
            assert!(pids.iter().all(|pid| *pid == pids[0]), "{flows:?}");
            server
                .site()
                .wait_for_mark(&format!("terminated-{}", pids[0]));
        }
        server.wait_for_metric(
            r#"oxphp_worker_recycles_by_reason_total{reason="scheduled"}"#,
            4,
        );
        assert_eq!(server.log().count("Dead workers"), 0);
        assert_eq!(server.log().count(PHP_ERROR), 0);
    }
}

#[test]
fn work_after_the_call_delays_no_response_and_sees_that_requests_superglobals() {
    let server = looping("terminating-loop.php", 100).start();
    let request = server.request("/a?gate=later").header("Cookie: colour=red");
    let response = request.body("password=wrong").send().assert_status(401);
    assert_eq!(response.text(), "");
    server.site().wait_for_arrival("later");
    server.site().open_gate("later");
    assert_eq!(
        server.site().wait_for_mark("afterwards"),
        "/a?gate=later red wrong"
    );
    assert_eq!(server.get("/").assert_status(401).text(), "");
}

#[test]
fn call_returns_false_when_the_process_should_end() {
    let server = looping("terminating-loop.php", 100).start();
    let response = server.get("/");
    server.reload();
    let mark = format!("terminated-{}", response.header("x-process").unwrap());
    assert_eq!(server.site().wait_for_mark(&mark), "false");
}

#[test]
fn loop_never_overlaps_requests() {
    let server =
        loop_of("count_as_open(); park_at_gate('go'); echo $GLOBALS['most_open'];").start();
    let first = send(&server, "/");
    server.site().wait_for_arrival("go");
    let second = send(&server, "/");
    server.wait_for_metric("oxphp_queue_depth", 1);
    server.site().open_gate("go");
    for mut request in [first, second] {
        assert_eq!(request.read_response().text(), "1");
    }
}

#[test]
fn loop_goes_on_after_any_ending_of_a_request() {
    let handler = "match ($_GET['end'] ?? '') { 'exit' => exit, 'throw' => throw new Exception(),
        'fatal' => fatal(), 'late' => time_out(), '' => print getmypid() };";
    let server = loop_of(handler).expect_error(PHP_ERROR).start();
    let before = server.get("/").text();
    for (ending, status) in [("exit", 200), ("throw", 500), ("fatal", 500), ("late", 504)] {
        server.get(&format!("/?end={ending}")).assert_status(status);
        assert_eq!(server.get("/").text(), before, "after {ending}");
    }
}

#[test]
fn what_octane_sets_while_it_boots_in_the_first_request_stays() {
    let server = looping("late-boot.php", 100).start();
    assert_eq!(
        server.get("/").text(),
        "request Asia/Tokyo request request 1 9"
    );
    for _ in 0..3 {
        assert_eq!(server.get("/").text(), "boot Europe/Oslo boot boot 2 7");
    }
    let between = server.site().wait_for_mark("between");
    assert_eq!(between, "boot Europe/Oslo boot boot 2 7");
}
