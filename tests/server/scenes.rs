//! Servers and situations that the tests of the pool, the PHP API and operations share.

use test_support::{Endpoint, PendingResponse, Process, Response, Server, ServerBuilder, Value};

/// The scripts in `fixtures/pool`, and a queue that waits however slow the machine is.
pub fn pool(workers: usize) -> ServerBuilder {
    Server::builder()
        .fixture("pool")
        .workers(workers)
        .env("QUEUE_WAIT_TIMEOUT_MS", "60000")
}

/// A script that runs `code` with the helpers loaded.
pub fn php(code: &str) -> String {
    format!("<?php require_once 'helpers.php'; {code}")
}

/// One worker, with `code` at `/test.php`.
pub fn running(code: &str) -> ServerBuilder {
    pool(1).file("test.php", php(code))
}

/// What `mark_end(name)` reported.
#[track_caller]
pub fn end_of(server: &Server, name: &str) -> Value {
    let end = server.site().wait_for_mark(&format!("{name}.end"));
    end.parse().unwrap()
}

/// The id and the process id of each run of `record.php`, in order.
pub fn records(server: &Server) -> Vec<(String, i32)> {
    let text = server.site().mark("records").unwrap_or_default();
    let lines = text.lines().map(|line| line.split_once(' ').unwrap());
    lines
        .map(|(id, pid)| (id.to_owned(), pid.parse().unwrap()))
        .collect()
}

/// A request that occupies a worker.
pub struct Held<'a> {
    server: &'a Server,
    gate: String,
    pub worker: Process,
    pub response: PendingResponse,
}

#[track_caller]
pub fn hold<'a>(server: &'a Server, gate: &str) -> Held<'a> {
    let response = server.request(&format!("/hold.php?gate={gate}")).spawn();
    Held {
        server,
        gate: gate.to_owned(),
        worker: Process::with_pid(server.site().wait_for_arrival(gate)),
        response,
    }
}

/// Occupies `count` workers, at gates whose names begin with `prefix`.
pub fn hold_many<'a>(server: &'a Server, prefix: &str, count: usize) -> Vec<Held<'a>> {
    (0..count)
        .map(|index| hold(server, &format!("{prefix}-{index}")))
        .collect()
}

impl Held<'_> {
    /// Lets the script go on, and checks that it succeeds. The body is the worker's id.
    #[track_caller]
    pub fn release(self) -> Response {
        self.server.site().open_gate(&self.gate);
        self.response.finish().assert_status(200)
    }
}

#[track_caller]
pub fn assert_serves(server: &Server) {
    assert_eq!(server.get("/hello.php").assert_status(200).text(), "hello");
}
