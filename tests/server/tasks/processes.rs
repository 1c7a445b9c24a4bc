//! The async processes: side by side, killed, stuck, reloaded and drained.

use test_support::{Endpoint, Process, Server, Signal, wait_until};

use super::{UNAWAITED, count, pool, script, wait_until_idle};

const PID: &str = "echo run(fn () => getmypid());";

fn arrival(server: &Server, gate: &str) -> Process {
    Process::with_pid(server.site().wait_for_arrival(gate))
}

#[test]
fn two_computing_tasks_run_in_two_processes_at_once() {
    // Neither yields, and neither ends before it has seen the other at work.
    let code = "$meet = function (string $me, string $other) {
            mark($me);
            while (!file_exists(SIGNALS . \"/$other.mark\"));
            return getmypid();
        };
        $pids = oxphp_async_await_all([oxphp_async($meet, 'a', 'b'), oxphp_async($meet, 'b', 'a')]);
        echo count(array_unique([...$pids, getmypid()]));";
    let builder = pool().env("ASYNC_WORKERS", "2").file("a.php", script(code));
    for server in builder.classic_and_resident() {
        assert_eq!(server.get("/a.php").text(), "3");
    }
}

#[test]
fn a_killed_process_fails_its_tasks_and_the_queued_ones_run() {
    let code = "$ids = [gated('parked'), oxphp_async(fn () => wait_at_gate('busy')), oxphp_async(fn () => 'queued')];
        mark('dispatched');
        foreach ($ids as $id) echo attempt(fn () => oxphp_async_await($id)), ';';";
    let builder = pool().file("a.php", script(code)).expect_crashes();
    for server in builder.classic_and_resident() {
        let request = server.request("/a.php").spawn();
        server.site().wait_for_mark("dispatched");
        arrival(&server, "busy").signal(Signal::SIGKILL);
        let died = "AsyncException: Async task failed: its process died;";
        assert_eq!(request.finish().text(), format!("{died}{died}queued;"));
        assert_eq!(
            server.wait_for_log("Worker process died").field("method"),
            "TASK"
        );
        assert_eq!(count(&server, "failed"), 2);
        assert_eq!(server.metric("oxphp_dropped_requests_total"), 0);
    }
}

#[test]
fn the_tasks_of_a_killed_dispatcher_run_on() {
    let code = "oxphp_async(fn () => wait_at_gate('busy'));
        $id = oxphp_async(function ($counter) { mark('done', $counter->get()); return $counter; }, new OxPHP\\Shared\\Counter(7));
        failing('orphan');
        mark('dispatcher.arrived', getmypid());
        oxphp_async_await($id);";
    let builder = (pool().workers(1).file("a.php", script(code)))
        .file(
            "count.php",
            script("settle(); echo OxPHP\\Shared\\Registry::count();"),
        )
        .expect_crashes()
        .expect_error(UNAWAITED);
    for server in builder.classic_and_resident() {
        let request = server.request("/a.php").spawn();
        arrival(&server, "dispatcher").signal(Signal::SIGKILL);
        request.finish().assert_status(500);
        server.site().open_gate("busy");
        assert_eq!(server.site().wait_for_mark("done"), "7");
        server.wait_for_log("orphan");
        wait_until_idle(&server);
        wait_until("the counter to be freed", || {
            server.get("/count.php").text() == "0"
        });
    }
}

#[test]
fn a_new_prototype_brings_new_async_processes() {
    let builder = pool().file("pid.php", script(PID));
    let server = builder.expect_error("prototype process died").start();
    let first = server.get("/pid.php").assert_status(200).text();
    server.prototype().signal(Signal::SIGKILL);
    server.wait_for_log("prototype process died");
    assert_ne!(first, server.get("/pid.php").assert_status(200).text());
}

#[test]
fn a_task_that_ignores_cancellation_delays_nothing_and_costs_its_process() {
    let code = "$other = oxphp_async(function () { park_at_gate('other'); mark('other.done'); });
        $id = oxphp_async(function () { while (true) attempt(fn () => park_at_gate('never')); });
        await_mark('never.arrived');
        echo attempt(fn () => oxphp_async_await($id, 0.001));";
    let builder = (pool().file("a.php", script(code))).file("pid.php", script(PID));
    let server = builder.start();
    server.get("/a.php").assert_contains("TimeoutException");
    let stuck = arrival(&server, "never");
    server.wait_for_metric("oxphp_async_tasks_stranded_total", 1);
    server.wait_for_log("ignores its cancellation");
    let replacement = Process::with_pid(server.get("/pid.php").text().parse().unwrap());
    assert!(replacement != stuck && stuck.is_running());
    server.site().open_gate("other");
    server.site().wait_for_mark("other.done");
    wait_until("the stuck process to end", || !stuck.is_running());
    wait_until_idle(&server);
    assert_eq!(
        (count(&server, "stranded"), count(&server, "failed")),
        (1, 0)
    );
}

/// After its gate, it still dispatches a task of its own.
const LINGER: &str =
    "oxphp_async(function () { park_at_gate('go'); mark('done', run(fn () => getmypid())); });";

#[test]
fn a_reload_waits_for_tasks() {
    let builder = (pool().file("a.php", script(LINGER))).file("pid.php", script(PID));
    for server in builder.classic_and_resident() {
        server.get("/a.php").assert_status(200);
        let old = server.site().wait_for_arrival("go");
        let process = Process::with_pid(old);
        server.reload();
        assert_ne!(server.get("/pid.php").text(), old.to_string());
        server.site().open_gate("go");
        assert_eq!(server.site().wait_for_mark("done"), old.to_string());
        wait_until("the old process to end", || !process.is_running());
    }
}

#[test]
fn a_drain_waits_for_tasks() {
    for mut server in pool().file("a.php", script(LINGER)).classic_and_resident() {
        server.get("/a.php").assert_status(200);
        server.site().wait_for_arrival("go");
        server.signal(Signal::SIGTERM);
        let draining = server.wait_for_log("Draining in-flight connections");
        assert_ne!(draining.field("in_flight_requests"), "0");
        assert_eq!(server.metric("oxphp_async_tasks_in_flight"), 1);
        server.site().open_gate("go");
        assert!(server.wait_for_exit().success());
        assert!(server.site().mark("done").is_some());
    }
}

#[test]
fn the_end_of_a_drain_cancels_tasks() {
    let builder =
        (pool().file("a.php", script("gated('never');"))).env("DRAIN_TIMEOUT_SECONDS", "0");
    let mut server = builder.expect_error(UNAWAITED).start();
    server.get("/a.php").assert_status(200);
    server.signal(Signal::SIGTERM);
    assert!(server.wait_for_exit().success());
    assert!(
        server
            .site()
            .mark("never.ended")
            .unwrap()
            .ends_with("cancelled")
    );
}
