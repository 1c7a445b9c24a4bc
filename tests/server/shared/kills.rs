//! Workers are killed in the middle of mixed operations.

use std::time::Duration;

use test_support::{
    Connection, Endpoint, Process, Server, Signal, Value, json, repeats, wait_until,
};

use super::builder;

const WORKERS: usize = 3;

fn churn(server: &Server, seed: u32) -> (Process, Connection) {
    let mut connection = server.connect();
    connection.send_head(&format!("GET /churn.php?seed={seed}"), &[]);
    assert_eq!(connection.read_head().status, 200);
    let pid = String::from_utf8(connection.read_chunk().unwrap()).unwrap();
    (Process::with_pid(pid.parse().unwrap()), connection)
}

fn totals(server: &Server) -> [Value; 2] {
    let summary = server
        .internal()
        .connect()
        .get("/__ox_shared/summary")
        .json();
    ["total_entries", "total_bytes"].map(|key| summary[key].clone())
}

/// Whether only their names refer to the entries that have one.
fn has_no_holds(server: &Server) -> bool {
    let page = server
        .internal()
        .connect()
        .get("/__ox_shared/entries")
        .json();
    (page["items"].as_array().unwrap()[..7].iter()).all(|item| item["refcount"] == 1)
}

#[test]
fn hundreds_of_kills_leave_no_lock_no_torn_value_and_no_leak() {
    let builder = builder().workers(WORKERS).expect_crashes();
    let server = builder.ini("max_execution_time=0").start();
    server.get("/churn.php?settle").assert_status(200);
    wait_until("the request to let go", || has_no_holds(&server));
    let at_rest = totals(&server);

    let mut random = fastrand::Rng::with_seed(8);
    let mut busy: Vec<_> = (0..WORKERS)
        .map(|_| churn(&server, random.u32(..)))
        .collect();
    let kills = repeats(1000);
    for kill in 1..=kills {
        // This waits for nothing. It chooses the instruction.
        std::thread::sleep(Duration::from_micros(random.u64(..3000)));
        let (victim, _connection) = busy.swap_remove(random.usize(..busy.len()));
        victim.signal(Signal::SIGKILL);
        if kill <= kills - WORKERS {
            busy.push(churn(&server, random.u32(..)));
        }
    }

    wait_until("the dead to be cleared away", || has_no_holds(&server));
    let report = server.get("/churn.php?settle").assert_status(200).json();
    assert_eq!(
        (&report["errors"], &report["slots"]),
        (&json!([]), &json!(0))
    );
    assert!(report["delivered"].as_u64().unwrap() > 100, "{report}");
    wait_until("the totals to be as before", || totals(&server) == at_rest);
}
