//! A certificate for each host, from files and from an authority.

mod files;
mod issuing;
mod redirect;
mod renewal;
mod secrecy;
mod settings;
mod store;
mod trouble;

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use test_support::{Endpoint, Pebble, Protocol, Server, ServerBuilder, Site, Value, s_client};

const OBTAINED: &str = "Certificate obtained";
const NOT_OBTAINED: &str = "Cannot obtain a certificate";

/// An ARI window that asks for renewal at once.
const LONG_AGO: [&str; 2] = ["2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z"];

fn hello() -> ServerBuilder {
    Server::builder()
        .workers(1)
        .with_internal()
        .file("index.php", "<?php echo $_SERVER['REQUEST_SCHEME'];")
}

fn automatic(pebble: &Pebble, hosts: &str) -> ServerBuilder {
    hello().with_acme(pebble, hosts)
}

/// Waits for the host's first certificate.
#[track_caller]
fn start_certified(builder: &ServerBuilder) -> Server {
    let server = builder.start();
    server.wait_for_log(OBTAINED);
    server
}

#[track_caller]
fn assert_trusted(pebble: &Pebble, host: &str) {
    let response = pebble.request(&format!("https://{host}/")).send();
    assert_eq!(response.text(), "https");
}

struct TlsListener(String);

impl Endpoint for TlsListener {
    fn origin(&self) -> &str {
        &self.0
    }

    fn protocol(&self) -> Protocol {
        Protocol::Http1
    }
}

/// The certificate, in PEM, that a client gets for a name. An empty name is not sent.
fn presented(listener: SocketAddr, name: &str) -> Option<String> {
    let options: &[_] = match name {
        "" => &["-noservername"],
        name => &["-servername", name],
    };
    let output = s_client(&TlsListener(format!("https://{listener}")), options);
    let (start, end) = (output.find("-----BEGIN")?, output.find("-----END")?);
    Some(format!(
        "{}-----END CERTIFICATE-----\n",
        &output[start..end]
    ))
}

/// Whatever its site.
fn expiry(server: &Server, host: &str) -> Option<f64> {
    let page = server.internal().get("/metrics").text();
    page.lines().find_map(|line| {
        let series = line.strip_prefix("oxphp_certificate_expiry_timestamp_seconds{")?;
        series
            .split_once(&format!("host=\"{host}\"}} "))?
            .1
            .parse()
            .ok()
    })
}

/// The environment of a server's command, for another that wraps it.
fn variables(command: &Command) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    (command.get_envs()).filter_map(|(name, value)| Some((name, value?)))
}

/// The files of the store whose names start and end so.
fn stored_files(pebble: &Pebble, start: &str, end: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(pebble.state_dir().join("acme")).unwrap();
    let matching = entries.map(Result::unwrap).filter(|entry| {
        let name = entry.file_name().into_string().unwrap();
        name.starts_with(start) && name.ends_with(end)
    });
    matching.map(|entry| entry.path()).collect()
}

#[track_caller]
fn stored_file(pebble: &Pebble, start: &str) -> PathBuf {
    let [file] = stored_files(pebble, start, ".json").try_into().unwrap();
    file
}

#[track_caller]
fn stored(pebble: &Pebble, start: &str) -> Value {
    serde_json::from_slice(&fs::read(stored_file(pebble, start)).unwrap()).unwrap()
}

fn ordered_hosts(pebble: &Pebble) -> Vec<String> {
    let host = |order: &Value| order["identifiers"][0]["value"].as_str().unwrap().into();
    let mut hosts: Vec<_> = pebble.front.orders().iter().map(host).collect();
    hosts.sort();
    hosts
}

/// Writes the file beside the site.
fn configure(site: &Site, text: &str) -> PathBuf {
    site.write("../oxphp.toml", text)
}
