//! Coroutines, their context, channels, connection pools and worker events.

mod databases;
mod endings;
mod events;
mod example;
mod output;
mod resident;
mod rules;
mod scripts;

use test_support::{Server, ServerBuilder};

use crate::command_line::Ended;

const IMPORTS: &str = r"use OxPHP\Coroutine as Co; use function OxPHP\go;
    use OxPHP\Coroutine\{Channel, ConnectManager, Context}; use OxPHP\Server\ServerEventHook;
    require_once __DIR__ . '/checks.php';";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Serving {
    Classic,
    Worker,
    Snapshot,
}

impl Serving {
    const ALL: [Self; 3] = [Self::Classic, Self::Worker, Self::Snapshot];

    /// Each request runs the script that its URL names. Only a resident worker runs `boot`.
    fn start(self, builder: ServerBuilder, boot: &str) -> Server {
        eprintln!("--- {self:?}");
        let boot = format!("{IMPORTS} {boot}");
        match self {
            Self::Classic => builder.start(),
            Self::Snapshot => builder.worker_for_scripts(&boot).snapshot().start(),
            Self::Worker => builder.worker_for_scripts(&boot).start(),
        }
    }
}

/// One worker, so that each request meets what the last has left.
fn builder() -> ServerBuilder {
    Server::builder().workers(1).fixture("coroutines")
}

fn script(code: &str) -> String {
    format!("<?php {IMPORTS} {code}")
}

fn with_scripts(scripts: &[(&str, &str)]) -> ServerBuilder {
    (scripts.iter()).fold(builder(), |builder, (name, code)| {
        builder.file(name, script(code))
    })
}

/// `oxphp run`
fn run_script(builder: &ServerBuilder, name: &str) -> Ended {
    let site = builder.build_site();
    Ended::of(
        builder
            .command(&site)
            .arg("run")
            .arg(site.root().join(name)),
    )
}
