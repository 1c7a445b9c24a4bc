//! Spans stay with their request and their coroutine, whatever becomes of the worker.

use std::collections::HashSet;

use test_support::{Endpoint, Signal, json};

use super::with_apm;

#[test]
fn requests_that_share_a_worker_keep_their_own_trees() {
    let (collector, builder) = with_apm();
    let server = builder.worker_for_scripts("").workers(1).start();
    let pending = ["a", "b", "c"].map(|name| {
        let pending = server.request(&format!("/gated.php?name={name}")).spawn();
        server.site().wait_for_arrival(name);
        (name, pending)
    });
    for (name, pending) in pending {
        server.site().open_gate(name);
        let trace = collector.trace_of(&pending.finish()).without_files();
        assert_eq!(trace.outline(), format!("{name}(after-{name})"));
        assert_eq!(trace.span(name).attributes, json!({"name": name}));
    }
}

#[test]
fn each_coroutine_nests_its_own_spans() {
    let (collector, builder) = with_apm();
    builder.in_every_routing(|server| {
        let trace = collector.trace_of(&server.get("/coroutines.php"));
        assert_eq!(
            trace.outline(),
            "parent(a(a2) b(b2) own unclosed outliving) next"
        );
        let leaked =
            (trace.spans.iter()).filter(|span| span.attributes["oxphp.span.leaked"] == true);
        assert_eq!(
            leaked.map(|span| &span.name).collect::<Vec<_>>(),
            ["unclosed"]
        );
    });
}

#[test]
fn ids_never_repeat_and_a_fatal_error_leaves_nothing_behind() {
    let (collector, builder) = with_apm();
    let script = "<?php oxphp_apm_trace('work', fn () => trigger_error('gave up', E_USER_ERROR));";
    let builder = builder.file("fatal.php", script).expect_error("gave up");
    for server in builder.classic_and_resident() {
        for _ in 0..2 {
            let trace = collector.trace_of(&server.get("/fatal.php"));
            assert_eq!(trace.outline(), "work");
            assert_eq!(trace.span("work").attributes["oxphp.span.leaked"], true);
        }
    }
    let ids: HashSet<_> = collector.spans().into_iter().map(|span| span.id).collect();
    assert_eq!(ids.len(), 12);
}

#[test]
fn a_killed_worker_costs_only_the_children() {
    let (collector, builder) = with_apm();
    for server in builder.workers(1).expect_crashes().classic_and_resident() {
        for (name, status) in [("running", 500), ("answered", 200)] {
            let pending = server.request(&format!("/gated.php?name={name}")).spawn();
            let pid = server.site().wait_for_arrival(name);
            let worker = server
                .workers()
                .into_iter()
                .find(|worker| worker.pid == pid);
            worker.unwrap().signal(Signal::SIGKILL);
            let trace = collector.trace_of(&pending.finish().assert_status(status));
            assert_eq!((trace.root.status, &*trace.outline()), ("ERROR", ""));
        }
    }
}

#[test]
fn a_recycled_worker_and_work_after_the_response_lose_no_span() {
    let (collector, builder) = with_apm();
    let server = builder.workers(1).worker(
        r"oxphp_finish_request();
        park_at_gate('go');
        oxphp_apm_end(oxphp_apm_start('afterwards'));
        OxPHP\Server\Worker::current()->scheduleExit();",
    );
    let server = server.start();
    let response = server.get("/");
    let pid = server.site().wait_for_arrival("go");
    server.site().open_gate("go");
    let trace = collector.trace_of(&response).without_files();
    assert!(trace.span("afterwards").start > trace.root.end);
    test_support::wait_until("the recycle", || {
        server.workers().iter().all(|it| it.pid != pid)
    });
}

#[test]
fn an_async_task_is_no_part_of_the_trace() {
    let (collector, builder) = with_apm();
    let script = "<?php echo oxphp_apm_trace('waiting', fn () => oxphp_async_await(oxphp_async(
        fn () => oxphp_apm_trace('task', fn () => 'id: ' . oxphp_apm_trace_id()),
    )));";
    let server = builder
        .file("task.php", script)
        .env("ASYNC_WORKERS", "1")
        .start();
    let response = server.get("/task.php");
    assert_eq!(response.text(), "id: ");
    assert_eq!(collector.trace_of(&response).outline(), "waiting");
}
