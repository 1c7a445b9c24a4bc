//! Promises beyond one script: other requests, and tasks that nobody awaits.

use test_support::{Endpoint, assert_table};

use super::{UNAWAITED, count, pool, script, wait_until_idle};

#[test]
fn a_task_outlives_its_request_and_its_result_reaches_no_other() {
    let forget = "echo oxphp_async(function ($counter) {
        park_at_gate('go');
        mark('done', $counter->get());
        return [str_repeat('late', 1 << 18), $counter];
    }, new OxPHP\\Shared\\Counter(7));";
    let next = "echo attempt(fn () => oxphp_async_await($_GET['id'])), '; ', run(fn () => 'own');";
    let builder = (pool().workers(1).file("forget.php", script(forget)))
        .file("next.php", script(next))
        .file("count.php", "<?php echo OxPHP\\Shared\\Registry::count();");
    for server in builder.classic_and_resident() {
        let id = server.get("/forget.php").text();
        let check_next = || {
            let answer = server.get(&format!("/next.php?id={id}"));
            answer.assert_contains(&format!("unknown or already-awaited promise id {id}; own"));
        };
        check_next();
        server.site().open_gate("go");
        assert_eq!(server.site().wait_for_mark("done"), "7");
        wait_until_idle(&server);
        check_next();
        assert_eq!(server.get("/count.php").text(), "0");
    }
}

#[test]
fn a_result_that_arrived_unread_is_dropped_by_a_later_request() {
    let unread = "oxphp_async(fn () => [str_repeat('x', 1 << 20), new OxPHP\\Shared\\Counter()]);
        wait_at_gate('end');";
    let next = "echo run(fn () => 'own');";
    let builder = (pool().workers(1).file("unread.php", script(unread)))
        .file("next.php", script(next))
        .file("count.php", "<?php echo OxPHP\\Shared\\Registry::count();");
    for server in builder.classic_and_resident() {
        let unread = server.request("/unread.php").spawn();
        server.wait_for_metric("oxphp_async_tasks_completed_total", 1);
        server.site().open_gate("end");
        unread.finish().assert_status(200);
        assert_eq!(server.get("/next.php").text(), "own");
        assert_eq!(server.get("/count.php").text(), "0");
    }
}

#[test]
fn only_a_failure_that_nobody_awaits_is_logged() {
    let code = "attempt(fn () => oxphp_async_await(failing('seen')));
        failing('early');
        settle();
        oxphp_async(function () { park_at_gate('go'); throw new Exception('late'); });";
    let builder = pool().file("a.php", script(code)).expect_error(UNAWAITED);
    for server in builder.classic_and_resident() {
        let response = server.get("/a.php");
        server.wait_for_log("[DomainException] early");
        server.site().open_gate("go");
        let line = server.wait_for_log("[Exception] late");
        assert_eq!(
            Some(&*line.field("request_id")),
            response.header("x-request-id")
        );
        assert!(line.field("file").ends_with("/a.php"));
        assert_eq!(server.log().count(UNAWAITED), 2);
    }
}

#[test]
fn each_await_parks_a_resident_request_whose_promise_is_its_own() {
    let waiter = "$id = gated($_GET['call']);
        mark(\"$_GET[call].id\", $id);
        echo json_encode($_GET['call']($_GET['call'] === 'oxphp_async_await' ? $id : [$id]));";
    let server = (pool().workers(1).worker_for_scripts(""))
        .file("wait.php", script(waiter))
        .file(
            "steal.php",
            script("echo attempt(fn () => oxphp_async_await($_GET['id']));"),
        )
        .start();
    let calls =
        ["", "_all", "_race", "_any"].map(|kind| (format!("oxphp_async_await{kind}"), true));
    assert_table(calls, |call| {
        let waiter = server.request(&format!("/wait.php?call={call}")).spawn();
        let id = server.site().wait_for_mark(&format!("{call}.id"));
        (server.get(&format!("/steal.php?id={id}"))).assert_contains("unknown or already-awaited");
        server.site().open_gate(&call);
        waiter.finish().text().contains(&call)
    });
}

#[test]
fn a_deadline_ends_an_await_and_cancels_its_task_but_limits_no_task() {
    let code = "oxphp_async(function () { set_time_limit(1); oxphp_sleep(1.2); mark('patient'); });
        $id = gated('go');
        set_time_limit(1);
        oxphp_async_await($id);";
    let builder = pool()
        .file("a.php", script(code))
        .env("REQUEST_TIMEOUT_SECONDS", "1")
        .expect_error("Maximum execution time");
    for server in builder.classic_and_resident() {
        server.get("/a.php").assert_status(504);
        assert!(
            server
                .site()
                .wait_for_mark("go.ended")
                .ends_with("cancelled")
        );
        server.site().wait_for_mark("patient");
        assert_eq!(count(&server, "cancelled"), 1);
    }
}

#[test]
fn a_bootstrap_can_await_tasks() {
    let boot = "require 'lib/rows.php'; $word = run(fn () => 'booted');";
    let builder = pool().worker_after(boot, "global $word; echo $word, run(fn () => '!');");
    for server in [builder.start(), builder.snapshot().start()] {
        assert_eq!(
            [server.get("/").text(), server.get("/").text()],
            ["booted!"; 2]
        );
    }
}

#[test]
fn a_result_that_arrives_during_a_stall_survives_the_next_hooked_wait() {
    // With these hooks a sleep blocks, and so stalls the coroutine that awaits. The result is too
    // long to be read without a wait.
    let handler = "$result = new OxPHP\\Coroutine\\Channel(1);
        $id = oxphp_async(function () { wait_at_gate('go'); return str_repeat('x', 8 << 20); });
        OxPHP\\go(fn () => $result->push(oxphp_async_await($id)));
        usleep(1_100_000);
        wait_at_gate('stall');
        [$read, $none] = [stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0), null];
        $ends = $read;
        stream_select($read, $none, $none, 0, 1000);
        echo strlen($result->pop());";
    let server = (pool().env("RUNTIME_HOOKS", "streams,net").worker(handler)).start();
    let response = server.request("/").spawn();
    server.site().wait_for_arrival("stall");
    server.site().open_gate("go");
    server.wait_for_metric("oxphp_async_tasks_completed_total", 1);
    server.site().open_gate("stall");
    assert_eq!(response.finish().text(), (8 << 20).to_string());
}

#[test]
fn a_result_that_arrives_during_its_own_awaiters_stall_ends_the_await() {
    // A stall is looked into only beside another coroutine.
    let handler = "$end = new OxPHP\\Coroutine\\Channel(1);
        OxPHP\\go(fn () => $end->pop());
        $id = oxphp_async(function () { wait_at_gate('go'); return 'result'; });
        usleep(1_100_000);
        wait_at_gate('stall');
        echo oxphp_async_await($id);
        $end->push(true);";
    let server = (pool().ini("max_execution_time=0").worker(handler)).start();
    let response = server.request("/").spawn();
    server.site().wait_for_arrival("stall");
    server.site().open_gate("go");
    server.wait_for_metric("oxphp_async_tasks_completed_total", 1);
    server.site().open_gate("stall");
    assert_eq!(response.finish().text(), "result");
}
