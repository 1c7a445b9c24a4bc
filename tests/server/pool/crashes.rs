//! Any process may die at any moment, and takes only its own work with it.

use std::collections::{HashMap, HashSet};

use test_support::{Endpoint, Load, Server, Signal, wait_until};

use crate::scenes::{assert_serves, hold, hold_many, pool, records};

#[test]
fn killing_workers_under_load_fails_only_their_requests_and_none_runs_twice() {
    const WORKERS: usize = 4;
    let server = pool(WORKERS).expect_crashes().start();
    let mut killed = HashSet::new();
    let client = || {
        let mut connection = server.connect();
        move |id| {
            (
                id,
                connection.get(&format!("/record.php?id={id}&ms={}", id % 3)),
            )
        }
    };
    let answers = Load::run(8, client, |load| {
        // Any number of victims may be idle, and the test is about those that are not.
        while killed.len() < 20 || server.metric("oxphp_dropped_requests_total") == 0 {
            assert!(killed.len() < 1000, "no kill has cost a request");
            load.advance(40);
            // The number of turns so far is as good as random.
            let victim = server.wait_for_workers(WORKERS)[load.turns() % WORKERS];
            victim.signal(Signal::SIGKILL);
            killed.insert(victim.pid);
            wait_until("the worker to die", || !victim.is_running());
        }
        load.advance(40);
    });

    let mut runs = HashMap::new();
    for (id, pid) in records(&server) {
        assert_eq!(runs.insert(id.clone(), pid), None, "request {id} ran twice");
    }
    let (mut excuses, mut failures) = (killed.clone(), 0);
    for (id, response) in answers {
        let ran_in = runs.get(&id.to_string());
        if response.status == 200 {
            assert_eq!(response.text(), id.to_string());
            assert!(ran_in.is_some(), "request {id} was answered but never ran");
        } else {
            response.assert_status(500);
            failures += 1;
            // A worker may have died between taking the request and recording it.
            let is_excused = ran_in.is_none_or(|pid| excuses.remove(pid));
            assert!(is_excused, "request {id} failed in {ran_in:?}");
        }
    }
    assert!((1..=killed.len()).contains(&failures), "{failures} failed");
}

fn ids_of_all_workers(server: &Server, round: &str) -> Vec<String> {
    let held = hold_many(server, round, 3);
    let mut ids: Vec<_> = held.into_iter().map(|held| held.release().text()).collect();
    ids.sort();
    ids
}

#[test]
fn replacements_take_over_the_ids_of_dead_workers() {
    let server = pool(3).expect_crashes().start();
    assert_eq!(ids_of_all_workers(&server, "before"), ["0", "1", "2"]);
    for worker in &server.wait_for_workers(3)[..2] {
        worker.signal(Signal::SIGKILL);
    }
    server.wait_for_log_count("Worker process died", 2);
    assert_eq!(ids_of_all_workers(&server, "after"), ["0", "1", "2"]);
}

#[test]
fn busy_and_idle_workers_and_the_prototype_die_with_the_supervisor() {
    let server = &mut pool(2).start();
    let _busy = hold(server, "never").response;
    let mut processes = server.wait_for_workers(2);
    processes.push(server.prototype());
    server.signal(Signal::SIGKILL);
    assert!(!server.wait_for_exit().success());
    wait_until("every PHP process to die", || {
        processes.iter().all(|process| !process.is_running())
    });
}

#[test]
fn killed_prototype_is_replaced() {
    let server = pool(2).expect_crashes().expect_error("prototype").start();
    for _ in 0..2 {
        let old = server.wait_for_workers(2);
        let prototype = server.prototype();
        prototype.signal(Signal::SIGKILL);
        wait_until("a new set of workers", || {
            let workers = server.workers();
            workers.len() == 2 && workers.iter().all(|worker| !old.contains(worker))
        });
        assert_ne!(server.prototype(), prototype);
        assert_serves(&server);
    }
}

#[test]
fn worker_that_scribbles_on_its_channel_costs_only_its_own_request() {
    let server = pool(2)
        .ini("ffi.enable = 1")
        .expect_crashes()
        .expect_error("broke its ring")
        .start();
    let bystander = hold(&server, "bystander");
    for byte in ["255", "1", "random", "0"] {
        let own = server.get(&format!("/scribble.php?byte={byte}"));
        let found = server.site().mark(&format!("scribbled-{byte}"));
        assert!(found.is_some(), "the script found no channel");
        assert!(own.status == 500 || own.text() == "scribbled", "{own:?}");
        // The other worker is held, so these reach the scribbler or its replacement.
        for _ in 0..3 {
            assert_serves(&server);
        }
    }
    bystander.release();
}
