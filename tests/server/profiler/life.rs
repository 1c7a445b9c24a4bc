//! A run stays with its request, and survives that request's bad end.

use test_support::{Endpoint, Signal, json};

use super::{TRIGGER, in_each_mode, listed, profile, profiling, run_of};

#[test]
fn neighbours_in_a_worker_neither_inherit_a_run_nor_add_to_it() {
    let (_directory, builder) = profiling(&[
        ("parks", r"parked($_GET['gate']); reply(P\is_active());"),
        ("busy", r"P\stop(); burn(300); reply(P\is_active());"),
    ]);
    let server = super::resident(builder).start();
    let pending = ["a", "b"].map(|gate| {
        let request = server.request(&format!("/parks.php?gate={gate}"));
        let pending = request.header(TRIGGER).spawn();
        server.site().wait_for_arrival(gate);
        (gate, pending)
    });
    assert_eq!(server.get("/busy.php").json(), false);
    for (gate, pending) in pending {
        server.site().open_gate(gate);
        let response = pending.finish();
        assert_eq!(response.json(), true);
        let run = run_of(&server, &response);
        assert_eq!(run.outline(), "parked(leaf)");
        let edge = &run.fetch("xhprof.json").json()[r"main()==>App\parked"];
        let (wall, cpu) = (edge["wt"].as_i64().unwrap(), edge["cpu"].as_i64().unwrap());
        assert!(wall >= 300_000 && (1..250_000).contains(&cpu), "{edge}");
    }
    assert_eq!(listed(&server).len(), 2);
}

#[test]
fn a_fatal_error_or_time_limit_gives_a_run_and_leaves_nothing_behind() {
    let (_directory, builder) = profiling(&[
        (
            "fatal",
            r"register_shutdown_function('App\leaf'); (fn () => fatal())();",
        ),
        (
            "fiber",
            r"register_shutdown_function('App\leaf'); fatal_in_fiber();",
        ),
        ("coroutine", r"\OxPHP\go(fn () => fatal());"),
        ("endless", "endless();"),
        ("fine", "twice();"),
    ]);
    let builder = builder
        .expect_error("gave up")
        .expect_error("Maximum execution time");
    for server in in_each_mode(builder) {
        for (name, outline, leaked) in [
            ("fatal", "fn(fatal) leaf", 2),
            ("fiber", "fatal_in_fiber(fatal) leaf", 2),
            ("coroutine", " | fn(fatal)", 2),
            ("endless", "endless", 1),
        ] {
            let run = profile(&server, &format!("/{name}.php"));
            assert_eq!(
                (&*run.outline(), &run.entry["leaked_count"]),
                (outline, &json!(leaked))
            );
            let next = profile(&server, "/fine.php");
            assert_eq!(
                (&*next.outline(), &next.entry["leaked_count"]),
                ("twice(leaf leaf)", &json!(0))
            );
        }
        // The engine observes calls in requests that are no runs, too.
        for name in ["fatal", "fiber", "fatal"] {
            server.get(&format!("/{name}.php")).assert_status(500);
            server.get("/fine.php").assert_status(200);
        }
    }
}

/// Handlers are put on the functions that have been called before, and taken off again.
#[test]
fn runs_see_every_call_whatever_ran_unprofiled_before_them() {
    let script = r"each_kind(); isset($_GET['start']) && (fn () => P\start())(); each_kind();";
    let (_directory, builder) = profiling(&[("a", script)]);
    let calls = "each_kind(Cart::total(leaf) fn(leaf) fn(leaf) numbers(leaf) numbers(leaf))";
    for server in in_each_mode(builder) {
        for _ in 0..2 {
            server.get("/a.php").assert_status(200);
            assert_eq!(profile(&server, "/a.php").outline(), [calls; 2].join(" "));
            let started = run_of(&server, &server.get("/a.php?start"));
            assert_eq!(
                (&*started.outline(), &started.entry["leaked_count"]),
                (calls, &json!(0))
            );
        }
    }
}

#[test]
fn a_killed_worker_loses_only_its_own_run() {
    let (_directory, builder) = profiling(&[("parks", "parked('go');"), ("fine", "leaf();")]);
    let server = builder.expect_crashes().start();
    profile(&server, "/fine.php");
    let pending = server.request("/parks.php").header(TRIGGER).spawn();
    server.site().wait_for_arrival("go");
    server.workers()[0].signal(Signal::SIGKILL);
    pending.finish().assert_status(500);
    assert_eq!(profile(&server, "/fine.php").outline(), "leaf");
    assert_eq!(listed(&server).len(), 2);
}
