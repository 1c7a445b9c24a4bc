//! What each way of ending a request does to its response, its process and its neighbours.

use test_support::{Server, Signal, assert_table};

use super::stage::{begin, failing, output, park, pid, resident, run};
use crate::scenes::end_of;

/// What an ending does to the count of failures in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Count {
    Reset,
    Unchanged,
    Raised,
}

/// Puts `ending` between fatal errors, and sees after how many the process is replaced.
fn effect_on_count(server: &Server, ending: impl FnOnce()) -> Count {
    let first = pid(server).to_string();
    let fail = || {
        let response = run(server, "mark('failed-in', getmypid()); fatal();");
        response.assert_status(500);
        server.site().wait_for_mark("failed-in")
    };
    fail();
    ending();
    match (0..5).take_while(|_| fail() == first).count() {
        3 => Count::Reset,
        2 => Count::Unchanged,
        1 => Count::Raised,
        other => panic!("the process took {other} more fatal errors"),
    }
}

fn assert_endings(rows: &[(&str, (u16, Count))]) {
    let server = failing("").start();
    let mut names = 0..;
    assert_table(rows.iter().copied(), |ending| {
        let (name, mut status) = (names.next().unwrap().to_string(), 0);
        let count = effect_on_count(&server, || {
            status = run(&server, &format!("mark_end('{name}'); {ending}")).status;
            end_of(&server, &name);
        });
        (status, count)
    });
}

#[test]
fn each_ending_has_its_status_runs_shutdown_functions_and_counts_as_it_should() {
    assert_endings(&[
        ("http_response_code(201);", (201, Count::Reset)),
        ("http_response_code(503); exit(1);", (503, Count::Reset)),
        ("die('text');", (200, Count::Reset)),
        ("throw new Exception();", (500, Count::Unchanged)),
        ("missing();", (500, Count::Unchanged)),
        ("fatal();", (500, Count::Raised)),
        ("exhaust_memory();", (500, Count::Raised)),
        (
            "eval('class A { abstract function f(); }');",
            (500, Count::Raised),
        ),
        (
            "$_GET['x'] = new class { function __destruct() { fatal(); } };",
            (500, Count::Raised),
        ),
        (
            "http_response_code(201); while (true) try { Fiber::suspend(); } catch (Error) {}",
            (201, Count::Raised),
        ),
        (
            "http_response_code(201); time_out();",
            (504, Count::Unchanged),
        ),
    ]);
}

#[test]
fn failure_in_a_shutdown_function_is_classed_like_one_in_the_handler() {
    assert_endings(&[
        (
            "register_shutdown_function(fn () => exit);",
            (200, Count::Reset),
        ),
        (
            "register_shutdown_function(fn () => throw new Exception());",
            (500, Count::Unchanged),
        ),
        (
            "register_shutdown_function(fatal(...));",
            (500, Count::Raised),
        ),
        (
            "register_shutdown_function(time_out(...));",
            (504, Count::Unchanged),
        ),
    ]);
}

#[test]
fn fatal_error_counts_before_and_after_a_deadline() {
    let server = failing("").start();
    for code in [
        "register_shutdown_function(fatal(...)); time_out();",
        "register_shutdown_function(time_out(...)); fatal();",
    ] {
        let count = effect_on_count(&server, || assert!(run(&server, code).status >= 500));
        assert_eq!(count, Count::Raised, "{code}");
    }
}

#[test]
fn request_whose_client_left_is_logged_as_499_and_counts_by_how_it_ended() {
    let server = failing("").env("ACCESS_LOG", "all").start();
    let mut names = 0..;
    let rows = [
        ("echo 'unread';", Count::Reset),
        ("throw new Exception();", Count::Unchanged),
        ("fatal();", Count::Raised),
    ];
    assert_table(rows, |ending| {
        let name = names.next().unwrap().to_string();
        effect_on_count(&server, || {
            let code =
                format!("mark_end('{name}'); PARK; oxphp_usleep(1000); mark('{name}'); {ending}");
            park(&server, &code).abandon();
            end_of(&server, &name);
            assert!(server.site().mark(&name).is_some(), "it was cut short");
        })
    });
    server.wait_for_log_count(r#""status":499"#, 3);
}

#[test]
fn stream_whose_client_left_leaves_the_count_unchanged() {
    let server = failing("").start();
    let code =
        "mark_end('stream'); while (true) { echo 'x'; oxphp_stream_flush(); oxphp_usleep(2000); }";
    let count = effect_on_count(&server, || {
        begin(&server, code).read_head();
        assert_eq!(end_of(&server, "stream")["status"], 1);
    });
    assert_eq!(count, Count::Unchanged);
}

#[test]
fn parked_requests_are_cancelled_at_the_end_of_a_drain_without_counting() {
    let mut server = failing("").env("DRAIN_TIMEOUT_SECONDS", "1").start();
    let requests = ["a", "b", "c", "d"].map(|name| {
        (
            name,
            park(&server, &format!("mark_end('{name}'); PARK;")).connection,
        )
    });
    server.signal(Signal::SIGTERM);
    for (name, mut request) in requests {
        let response = request.read_response().assert_status(503);
        response.assert_header("retry-after", "5");
        assert_eq!(
            end_of(&server, name)["error"],
            "Request cancelled (shutdown)"
        );
    }
    assert!(server.wait_for_exit().success());
    assert_eq!(server.log().count("consecutive request failures"), 0);
}

#[test]
fn exit_ends_only_its_request() {
    let server = resident("").start();
    let before = pid(&server);
    for _ in 0..50 {
        let response = run(&server, "http_response_code(403); echo 'no'; exit;");
        assert_eq!(response.assert_status(403).text(), "no");
    }
    assert_eq!(pid(&server), before);
    assert_eq!(server.metric("oxphp_workers_spawned_total"), 1);
}

#[test]
fn twenty_failures_in_a_row_are_each_logged_and_the_pool_recovers() {
    let server = failing("").start();
    for (code, cause) in [
        (
            "throw new Exception('thrown');",
            "Uncaught Exception: thrown",
        ),
        ("exhaust_memory();", "Allowed memory size"),
    ] {
        for _ in 0..20 {
            run(&server, code).assert_status(500);
        }
        assert_eq!(logged_errors(&server, cause), 20);
    }
    let late: Vec<_> = (0..20).map(|_| begin(&server, "time_out();")).collect();
    for mut request in late {
        request.read_response().assert_status(504);
    }
    assert_eq!(logged_errors(&server, "Maximum execution time"), 20);
    assert_eq!(output(&server, "echo 'served';"), "served");
    server.wait_for_metric("oxphp_busy_workers", 0);
    server.wait_for_metric("oxphp_workers_current", 1);
}

/// Waits for the twentieth such line, which may trail its response.
fn logged_errors(server: &Server, cause: &str) -> usize {
    test_support::wait_for("twenty log lines", || {
        let lines = server.log().lines.into_iter();
        let count = lines
            .filter(|line| line.level == "ERROR" && line.contains(cause))
            .count();
        (count >= 20).then_some(count)
    })
}

#[test]
fn waiting_requests_outlive_every_ending_of_another() {
    let server = failing("$runs = 0;").start();
    let waiting: Vec<_> = (0..10)
        .map(|own| {
            park(
                &server,
                &format!("$GLOBALS['runs']++; echo {own}; PARK; echo {own};"),
            )
        })
        .collect();
    let endings = [
        ("exit;", 200),
        ("throw new Exception();", 500),
        ("time_out();", 504),
        ("set_time_limit(1); while (true);", 504),
        ("fatal();", 500),
    ];
    assert_table(endings, |ending| run(&server, ending).status);
    for (own, parked) in waiting.into_iter().enumerate() {
        assert_eq!(
            parked.resume().assert_status(200).text(),
            format!("{own}{own}")
        );
    }
    assert_eq!(output(&server, "echo $GLOBALS['runs'];"), "10");
}

#[test]
fn a_time_out_noticed_after_a_built_in_frees_its_arguments() {
    let server = failing("").start();
    let first = pid(&server);
    let lock = "$file = fopen(SIGNALS . '/lock', 'c'); flock($file, LOCK_EX | LOCK_NB);";
    // Only the deadline's signal ends the wait for a second lock on the same file.
    let stuck = format!("{lock} set_time_limit(1); flock(fopen(SIGNALS . '/lock', 'c'), LOCK_EX);");
    let streams = "echo count(get_resources('stream'));";
    let before = output(&server, streams);
    run(&server, &stuck).assert_status(504);
    assert_eq!(output(&server, streams), before);
    assert_eq!(pid(&server), first);
}
