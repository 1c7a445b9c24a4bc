//! A server with the profiler on, and the runs that it records.
//!
//! The functions that its scripts call are in `fixtures/profiler/functions.php`.

use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::{Endpoint, Request, Response, Server, ServerBuilder, Value, wait_for};

pub const TOKEN: &str = "s3cret+t0ken";
pub const TRIGGER: &str = "X-OxPHP-Profile: s3cret+t0ken";

/// Writable also for a server that has given up root.
pub fn runs_directory() -> TempDir {
    let directory = TempDir::new().unwrap();
    std::fs::set_permissions(&directory, PermissionsExt::from_mode(0o777)).unwrap();
    directory
}

/// A server with the profiler on, and each of `scripts` as `/NAME.php` in the namespace `App`.
pub fn profiling(scripts: &[(&str, &str)]) -> (TempDir, ServerBuilder) {
    let directory = runs_directory();
    let mut builder = (Server::builder()
        .fixture("profiler")
        .with_internal()
        .workers(1))
    .env("PROFILER_ENABLED", "true")
    .env("PROFILER_AUTH_TOKEN", TOKEN)
    .env("PROFILER_DISK_MAX_PER_SEC", "1000")
    .env("PROFILER_OUTPUT_DIR", directory.path());
    for (name, code) in scripts {
        let script = format!(
            r"<?php namespace App; use OxPHP\Profile as P;
            require_once 'helpers.php'; require_once 'functions.php'; {code}"
        );
        builder = builder.file(&format!("{name}.php"), script);
    }
    (directory, builder)
}

pub fn route(server: &Server, path: &str) -> Request {
    (server.internal().request(&format!("/__profiler/{path}")))
        .header(&format!("Authorization: Bearer {TOKEN}"))
}

pub fn listed(server: &Server) -> Vec<Value> {
    let list = route(server, "runs").send().assert_status(200).json();
    list["runs"].as_array().unwrap().clone()
}

pub struct Run<'a> {
    server: &'a Server,
    pub entry: Value,
}

/// Waits for the run of the request that got this response.
#[track_caller]
pub fn run_of<'a>(server: &'a Server, response: &Response) -> Run<'a> {
    let id = response.header("x-request-id").unwrap();
    let find = || {
        listed(server)
            .into_iter()
            .find(|run| run["request_id"] == id)
    };
    let entry = wait_for("the run", find);
    Run { server, entry }
}

#[track_caller]
pub fn profile<'a>(server: &'a Server, target: &str) -> Run<'a> {
    run_of(server, &server.request(target).header(TRIGGER).send())
}

impl Run<'_> {
    pub fn id(&self) -> &str {
        self.entry["run_id"].as_str().unwrap()
    }

    #[track_caller]
    pub fn fetch(&self, suffix: &str) -> Response {
        let path = format!("runs/{}.{suffix}", self.id());
        route(self.server, &path).send().assert_status(200)
    }

    /// The names and speedscope events of the calls, by coroutine, without the tests' helpers.
    pub fn events(&self) -> Vec<Vec<(String, Value)>> {
        let file = self.fetch("speedscope.json").json();
        let named = |event: &Value| {
            let frame = &file["shared"]["frames"][event["frame"].as_u64().unwrap() as usize];
            let name = frame["name"].as_str().unwrap().trim_start_matches(r"App\");
            let name = if name.starts_with("{closure:") {
                "fn"
            } else {
                name
            };
            (name != "main()" && !frame["file"].as_str().unwrap().ends_with("helpers.php"))
                .then(|| (name.to_owned(), event.clone()))
        };
        (file["profiles"].as_array().unwrap().iter())
            .map(|it| {
                it["events"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter_map(named)
                    .collect()
            })
            .collect()
    }

    /// Such as `a(b c) d`, with a `|` before each coroutine.
    pub fn outline(&self) -> String {
        let outline = |events: Vec<(String, Value)>| -> String {
            let step = |(name, event): (String, Value)| match event["type"] == "O" {
                true => format!("{name}("),
                false => ")".into(),
            };
            let text: String = events.into_iter().map(step).collect();
            let text = text.replace("()", " ").replace(')', ") ");
            text.replace(" )", ")").trim().into()
        };
        self.events()
            .into_iter()
            .map(outline)
            .collect::<Vec<_>>()
            .join(" | ")
    }

    /// The attributes, events and status of a function's first span.
    pub fn details(&self, function: &str) -> Value {
        let mut events = self.events().into_iter().flatten();
        events.find(|event| event.0 == function).expect(function).1["oxphp"].clone()
    }
}
