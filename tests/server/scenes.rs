//! Servers and situations that the tests of the pool, the PHP API and operations share.

use test_support::{
    Endpoint, PendingResponse, Process, Request, Response, Server, ServerBuilder, Site, Value,
};

/// The scripts in `fixtures/pool`, and the internal server.
pub fn pool(workers: usize) -> ServerBuilder {
    Server::builder()
        .fixture("pool")
        .workers(workers)
        .with_internal()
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
        .map(|(id, pid)| (id.to_owned(), pid.trim_end().parse().unwrap()))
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

/// Sends a request to a busy pool and waits until it has been admitted.
#[track_caller]
pub fn enqueue(server: &Server, request: Request) -> PendingResponse {
    let pending = server.metric("oxphp_pending_requests");
    let response = request.spawn();
    server.wait_for_metric("oxphp_pending_requests", pending + 1);
    response
}

/// The series that counts the refusals for `reason`.
pub fn refused(reason: &str) -> String {
    format!("oxphp_admission_refused_total{{reason=\"{reason}\"}}")
}

/// The series that counts the requests cancelled for `reason`.
pub fn cancelled(reason: &str) -> String {
    format!("oxphp_request_cancelled_total{{reason=\"{reason}\"}}")
}

/// The statuses of liveness, readiness, start-up and `/health`.
pub fn health(server: &Server) -> [u16; 4] {
    let mut connection = server.internal().connect();
    ["/healthz", "/readyz", "/startupz", "/health"].map(|path| connection.get(path).status)
}

/// Has OPcache preload `../preload.php`, which holds `code`.
pub fn preloading(builder: ServerBuilder, code: &str) -> ServerBuilder {
    builder
        .file("../preload.php", code)
        .ini("opcache.preload = preload.php")
}

/// Writes a release of these files, with a part and a preloaded class that say its number, and
/// points `current` at it.
pub fn deploy_release(site: &Site, release: usize, files: [(&str, String); 2]) {
    let common = [
        ("part.php", format!("<?php return {release};")),
        (
            "preload.php",
            format!("<?php class Preloaded {{ const RELEASE = {release}; }}"),
        ),
    ];
    for (name, contents) in files.into_iter().chain(common) {
        site.write(&format!("../release-{release}/{name}"), contents);
    }
    site.link("../current", format!("release-{release}"));
}

/// How many snapshot workers have been replaced for this reason.
pub fn fallback_count(server: &Server, reason: &str) -> u64 {
    server.metric(&format!(
        "oxphp_snapshot_fallbacks_total{{reason=\"{reason}\"}}"
    ))
}
