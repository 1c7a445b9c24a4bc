//! The fiber that a request runs in, and the fibers that scripts make.

use std::collections::HashSet;

use test_support::json;

use super::stage::{failing, output, park, pid, resident, run};

#[test]
fn each_request_in_flight_has_its_own_fiber_and_later_ones_reuse_them() {
    let server = resident("").start();
    // The kept objects would take the id of a fiber that had been freed.
    let code = "$own = spl_object_id(Fiber::getCurrent()); PARK;
        reply([$own, $own === spl_object_id(Fiber::getCurrent())]);
        for ($i = 0; $i < 50; $i++) $GLOBALS['kept'][] = new stdClass();";
    let mut ids = HashSet::new();
    for _ in 0..3 {
        for parked in [park(&server, code), park(&server, code)] {
            let seen = parked.resume().json();
            assert_eq!(seen[1], true);
            ids.insert(seen[0].as_u64());
        }
    }
    assert_eq!(ids.len(), 2);
}

#[test]
fn values_kept_under_a_requests_fiber_reach_no_later_request() {
    let server = resident("$values = new WeakMap();").start();
    let code = "global $values; reply(isset($values[Fiber::getCurrent()])); $values[Fiber::getCurrent()] = 1;";
    for _ in 0..2 {
        assert_eq!(output(&server, code), "false");
    }
}

#[test]
fn suspending_the_request_fiber_raises_an_error_that_can_be_caught() {
    let server = resident("").start();
    let code =
        "echo 'a'; try { Fiber::suspend(); } catch (FiberError) { echo 'b'; } PARK; echo 'c';";
    assert_eq!(
        park(&server, code).resume().assert_status(200).text(),
        "abc"
    );
}

#[test]
fn another_request_cannot_resume_a_parked_one() {
    let server = resident("").start();
    let parked = park(
        &server,
        "$GLOBALS['fiber'] = Fiber::getCurrent(); PARK; echo 'own';",
    );
    for call in ["resume()", "throw(new Exception())", "start()"] {
        let code = format!(
            "try {{ $GLOBALS['fiber']->{call}; }} catch (FiberError) {{ echo 'refused'; }}"
        );
        assert_eq!(output(&server, &code), "refused");
    }
    assert_eq!(parked.resume().assert_status(200).text(), "own");
}

#[test]
fn handler_that_keeps_suspending_is_unwound_and_answers_with_its_own_status() {
    let server = failing("").start();
    let code = "http_response_code(202); register_shutdown_function(fn () => print 'shutdown');
        $witness = new Witness('local');
        try { while (true) try { Fiber::suspend(); } catch (Throwable) {} } finally { echo 'finally '; }";
    assert_eq!(
        run(&server, code).assert_status(202).text(),
        "finally shutdown"
    );
    server.site().wait_for_mark("local.destructed");
    server.wait_for_log("fiber refused to park");
}

#[test]
fn sleep_in_a_scripts_own_fiber_parks_the_request_unseen_by_the_owner() {
    let server = resident("").start();
    let code = |own: &str| {
        format!(
            "$_GET['own'] = '{own}'; ob_start(); echo 'a';
            $fiber = new Fiber(function () {{ PARK; echo 'b'; echo Fiber::suspend($_GET['own']); }});
            $handed = $fiber->start(); $fiber->resume('c');
            reply([ob_get_clean(), $handed, $fiber->isTerminated()]);"
        )
    };
    for (own, parked) in ["x", "y"].map(|own| (own, park(&server, &code(own)))) {
        assert_eq!(parked.resume().json(), json!(["abc", own, true]));
    }
}

#[test]
fn fiber_that_outlives_its_request_runs_only_when_asked_and_sees_the_resumer() {
    let server = resident("").start();
    output(
        &server,
        "$_GET['own'] = 'first';
        $GLOBALS['fiber'] = new Fiber(function () { Fiber::suspend(); oxphp_usleep(1000); echo $_GET['own']; });
        $GLOBALS['fiber']->start();",
    );
    assert_eq!(park(&server, "PARK;").resume().text(), "");
    let code = "$_GET['own'] = 'later'; $GLOBALS['fiber']->resume();";
    assert_eq!(output(&server, code), "later");
}

const RECURSES: &str = "function descend($depth) { $depth && array_map('descend', [$depth - 1]); }";

#[test]
fn stack_size_follows_the_fiber_setting() {
    let server = resident(RECURSES).ini("fiber.stack_size = 128M").start();
    assert_eq!(output(&server, "descend(50_000); echo 'back';"), "back");
}

#[test]
fn stack_overflow_costs_a_500_and_before_php_8_3_the_process() {
    let server = failing(RECURSES).expect_crashes().start();
    let before = pid(&server);
    run(&server, "descend(50_000);").assert_status(500);
    assert_eq!(pid(&server) == before, cfg!(php83));
}

#[test]
fn fiber_that_cannot_be_created_gives_500_and_counts_as_a_failure() {
    let server = failing("")
        .ini("fiber.stack_size = 1")
        .expect_error("fiber would not start")
        .start();
    for _ in 0..3 {
        run(&server, "").assert_status(500);
    }
    server.wait_for_log("fiber would not start");
    server.wait_for_log("Worker retired after consecutive request failures");
}
