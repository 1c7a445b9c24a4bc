//! One resident process, and requests that run a few statements in it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use test_support::{Connection, Endpoint, Response, Server, ServerBuilder};

use crate::scenes::pool;

/// Occurs in every log line about an error or a warning of PHP's.
pub const PHP_ERROR: &str = "php_error_type";

/// One process that loads `fixtures/worker/boot.php` and then runs `boot`.
pub fn resident(boot: &str) -> ServerBuilder {
    pool(1)
        .fixture("worker")
        .worker_for_scripts(&format!("require 'boot.php'; {boot}"))
}

/// As [`resident`], for tests whose requests fail.
pub fn failing(boot: &str) -> ServerBuilder {
    resident(boot).expect_error(PHP_ERROR)
}

fn unique_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("n{}", COUNT.fetch_add(1, Relaxed))
}

/// Writes a new script and returns its URL path.
pub fn script(server: &Server, code: &str) -> String {
    let name = format!("{}.php", unique_name());
    server.site().write(&name, format!("<?php {code}"));
    format!("/{name}")
}

/// Sends a GET and leaves the response to be read.
pub fn send(server: &Server, target: &str) -> Connection {
    let mut connection = server.connect();
    connection.send_head(&format!("GET {target}"), &[]);
    connection
}

pub fn begin(server: &Server, code: &str) -> Connection {
    send(server, &script(server, code))
}

#[track_caller]
pub fn run(server: &Server, code: &str) -> Response {
    begin(server, code).read_response()
}

/// What `code` prints. It must succeed.
#[track_caller]
pub fn output(server: &Server, code: &str) -> String {
    run(server, code).assert_status(200).text()
}

/// The process that serves a request now. That request also resets the count of failures.
#[track_caller]
pub fn pid(server: &Server) -> i32 {
    output(server, "echo getmypid();").parse().unwrap()
}

/// A request that is parked until the test resumes it.
pub struct Parked<'a> {
    server: &'a Server,
    gate: String,
    pub connection: Connection,
}

/// Runs `code` up to its statement `PARK;`.
#[track_caller]
pub fn park<'a>(server: &'a Server, code: &str) -> Parked<'a> {
    park_with(server, code, |target| send(server, target))
}

/// As [`park`], with a request that `send` makes for the script's path.
#[track_caller]
pub fn park_with<'a>(
    server: &'a Server,
    code: &str,
    send: impl FnOnce(&str) -> Connection,
) -> Parked<'a> {
    let gate = unique_name();
    let code = code.replace("PARK", &format!("park_at_gate('{gate}')"));
    let connection = send(&script(server, &code));
    server.site().wait_for_arrival(&gate);
    Parked {
        server,
        gate,
        connection,
    }
}

impl Parked<'_> {
    #[track_caller]
    pub fn resume(mut self) -> Response {
        self.server.site().open_gate(&self.gate);
        self.connection.read_response()
    }

    /// Disconnects, and resumes the script once the server knows.
    pub fn abandon(self) {
        let aborts = crate::scenes::cancelled("client_abort");
        let before = self.server.metric(&aborts);
        drop(self.connection);
        self.server.wait_for_metric(&aborts, before + 1);
        self.server.site().open_gate(&self.gate);
    }
}

/// Sends a POST with `marker` in each place that `observe_input()` reads. With `upload` the form
/// is multipart and has a file.
pub fn send_marked(server: &Server, target: &str, marker: &str, upload: bool) -> Connection {
    let (kind, body) = if upload {
        multipart(&[
            ("name=\"m\"", marker),
            ("name=\"f\"; filename=\"a\"", marker),
        ])
    } else {
        ("application/x-www-form-urlencoded", format!("m={marker}"))
    };
    let separator = if target.contains('?') { '&' } else { '?' };
    let headers = [
        &*format!("Content-Type: {kind}"),
        &format!("Content-Length: {}", body.len()),
        &format!("Cookie: m={marker}"),
        &format!("X-Request-ID: {marker}"),
    ];
    let mut connection = server.connect();
    connection
        .send_head(&format!("POST {target}{separator}m={marker}"), &headers)
        .send(body);
    connection
}

/// The type and the body of a form whose parts have these dispositions and contents.
pub fn multipart(parts: &[(&str, &str)]) -> (&'static str, String) {
    let part = |(disposition, contents): &(&str, &str)| {
        format!("--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{contents}\r\n")
    };
    let body = parts.iter().map(part).collect::<String>() + "--edge--\r\n";
    ("multipart/form-data; boundary=edge", body)
}

/// The keys of an array in `fixtures/worker`, such as `PLACES`.
pub fn keys_of(server: &Server, constant: &str) -> Vec<String> {
    let keys = run(server, &format!("reply(array_keys({constant}));")).json();
    serde_json::from_value(keys).unwrap()
}
