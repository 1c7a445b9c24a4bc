//! The pool in worker mode: what the supervisor does with resident processes.

mod bootstrap;
mod crashes;
mod generations;
mod metrics;
mod opcache;
mod recycling;
mod scaling;

use test_support::{Endpoint, Load, Server, ServerBuilder};

use crate::scenes::pool;

/// Each path is one behaviour. The gate `boot` holds up bootstraps once the mark `slow` exists.
const APPLICATION: &str = include_str!("../../fixtures/worker-pool/worker.php");

fn resident(workers: usize) -> ServerBuilder {
    pool(workers).bootstrap(APPLICATION)
}

#[track_caller]
fn pid(server: &Server) -> i32 {
    let response = server.connect().get("/").assert_status(200);
    response.text().parse().unwrap()
}

/// A request that is parked at a gate.
struct Parked {
    connection: test_support::Connection,
    pid: i32,
}

#[track_caller]
fn park(server: &Server, gate: &str) -> Parked {
    let mut connection = server.connect();
    connection.send_head(&format!("GET /park/{gate}?gate={gate}"), &[]);
    let pid = server.site().wait_for_arrival(gate);
    Parked { connection, pid }
}

impl Parked {
    fn status(mut self) -> u16 {
        self.connection.read_response().status
    }
}

/// Keeps clients on `target` during `meanwhile`, and fails unless every request succeeds.
fn under_load(server: &Server, target: &str, meanwhile: impl FnOnce(&Load)) -> Vec<String> {
    let client = || {
        let mut connection = server.connect();
        move |_| connection.get(target).assert_status(200).text()
    };
    Load::run(3, client, meanwhile)
}

fn recycles(reason: &str) -> String {
    format!("oxphp_worker_recycles_by_reason_total{{reason=\"{reason}\"}}")
}
