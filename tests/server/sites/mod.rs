//! Several sites from one configuration file.

mod control;
mod file;
mod hosts;
mod listeners;
mod monitoring;
mod reloading;
mod rules;
mod sharing;
mod sleeping;
mod whole_machine;

use std::process::Output;

use test_support::{Connection, Endpoint, Process, Response, Server, ServerBuilder};

const FILE: &str = "../oxphp.toml";

/// Says which site has run it, and how often since that site's APCu was emptied.
const WHOAMI: &str = "<?php header('X-Visits: ' . apcu_inc('visits')); echo getenv('SITE');";
const WAITS: &str = "<?php require_once 'helpers.php'; wait_at_gate('go'); echo getenv('SITE');";

/// A `[[site]]` for the host NAME.test, on the common document root.
fn site(name: &str, more: &str) -> String {
    format!("[[site]]\nname = '{name}'\nhosts = ['{name}.test']\nenv.SITE = '{name}'\n{more}\n")
}

fn configured(text: impl Into<Vec<u8>>) -> ServerBuilder {
    Server::builder()
        .workers(1)
        .env("CONFIG_FILE", "oxphp.toml")
        .file(FILE, text)
        .file("index.php", WHOAMI)
        .file("waits.php", WAITS)
}

fn send(connection: &mut Connection, host: &str, target: &str) {
    connection.send(format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n"));
}

#[track_caller]
fn get(server: &impl Endpoint, host: &str, target: &str) -> Response {
    let mut connection = server.connect();
    send(&mut connection, host, target);
    connection.read_response()
}

/// The name of the site that answers, or else the status.
#[track_caller]
fn who(server: &impl Endpoint, host: &str) -> String {
    match get(server, host, "/") {
        response if response.status == 200 => response.text(),
        response => response.status.to_string(),
    }
}

#[track_caller]
fn visits(server: &Server, host: &str) -> u32 {
    let response = get(server, host, "/").assert_status(200);
    response.header("x-visits").unwrap().parse().unwrap()
}

/// Runs a command that finds the server by its file. The error is what a failure has printed.
fn oxphp(server: &Server, arguments: &[&str]) -> Result<String, String> {
    let mut command = configured("").command(server.site());
    outcome(command.args(arguments).output().unwrap())
}

fn outcome(output: Output) -> Result<String, String> {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

fn reload_with(server: &Server, text: &str) -> Result<String, String> {
    server.site().write(FILE, text);
    oxphp(server, &["reload"])
}

/// The prototypes that run now.
fn prototypes(server: &Server) -> Vec<Process> {
    let is_php = |it: &Process| it.has_argument("--prototype");
    let others = server
        .supervisor()
        .tree()
        .into_iter()
        .filter(|it| !is_php(it));
    others.flat_map(|it| it.children()).filter(is_php).collect()
}
