//! Sites and observations that several topics share.

use test_support::{Certificate, Endpoint, Request, Server, ServerBuilder, Site, assert_table};

pub const MIB: usize = 1 << 20;

/// What the server logs, as an ERROR, when a client breaks a connection or its protocol.
pub const CONNECTION_FAILED: &str = "Connection failed";

/// Adds files that say who they are: `file a.css`, or `ran a.php` and any `PATH_INFO`.
pub fn named_files(names: &[&str]) -> ServerBuilder {
    names.iter().fold(Server::builder(), |builder, name| {
        let contents = if name.to_ascii_lowercase().ends_with(".php") {
            format!("<?php echo rtrim('ran {name} ' . ($_SERVER['PATH_INFO'] ?? ''));")
        } else {
            format!("file {name}")
        };
        builder.file(name, contents)
    })
}

/// The body of a 200, the target of a 301, or else the status.
pub fn outcome(server: &Server, target: &str) -> String {
    let response = server.connect().get(target);
    match response.status {
        200 => response.text(),
        301 => format!("moved to {}", response.header("location").unwrap()),
        status => status.to_string(),
    }
}

/// Checks the [`outcome`] of each target.
#[track_caller]
pub fn assert_outcomes(server: &Server, rows: &[(&str, &str)]) {
    assert_table(rows.iter().copied(), |target| outcome(server, target));
}

/// The scripts of `fixtures/edge`.
pub fn scripted() -> ServerBuilder {
    Server::builder().fixture("edge")
}

/// A request that makes `respond.php` set these headers.
pub fn respond(server: &Server, query: &str, headers: &[&str]) -> Request {
    let request = server.request(&format!("/respond.php?{query}"));
    headers
        .iter()
        .enumerate()
        .fold(request, |request, (index, line)| {
            request.header(&format!("X-Send-{index}: {line}"))
        })
}

/// What `long.php` prints.
pub fn long_body(blocks: usize) -> Vec<u8> {
    let blocks: Vec<String> = (0..blocks)
        .map(|block| format!("{block:07}\n").repeat(8192))
        .collect();
    blocks.concat().into_bytes()
}

/// Starts with `variable` naming the absolute path of a folder beside the document root.
pub fn start_with_folder(builder: ServerBuilder, variable: &str, folder: &str) -> Server {
    let site = builder.build_site();
    builder
        .env(variable, site.dir().join(folder))
        .start_on(&site)
}

pub fn with_certificate(builder: ServerBuilder, certificate: &Certificate) -> ServerBuilder {
    builder
        .env("TLS_CERT", &certificate.chain)
        .env("TLS_KEY", &certificate.key)
}

pub fn start_tls(builder: ServerBuilder) -> Server {
    let site = builder.build_site();
    with_certificate(builder, &Certificate::generate(&site)).start_on(&site)
}

/// Starts without a document root, with `entry` from the site's root as the only file.
pub fn start_entry_only(builder: ServerBuilder, site: &Site, entry: &str) -> Server {
    builder
        .env("DOCUMENT_ROOT", "false")
        .env("ENTRY_FILE", site.root().join(entry))
        .start_on(site)
}
