//! The page cache.

mod frameworks;
mod freshness;
mod memory;
mod privacy;
mod purging;
mod rules;
mod waiting;

use test_support::{Endpoint, Response, Server, ServerBuilder};

/// Sends the headers in `h[]` and the status in `status`, waits at the gate `X-Gate`, and shows its
/// input with a number that no other run has.
const PAGE: &str = r#"<?php require_once 'helpers.php';
file_put_contents(SIGNALS . '/runs', '.', FILE_APPEND);
http_response_code((int) ($_GET['status'] ?? 200));
foreach ($_GET['h'] ?? ['Cache-Control: max-age=300'] as $line) header($line, false);
if (isset($_GET['tags'])) header("Cache-Tag: $_GET[tags]");
if (isset($_SERVER['HTTP_X_GATE'])) wait_at_gate($_SERVER['HTTP_X_GATE']);
reply(['run' => bin2hex(random_bytes(8)), 'server' => $_SERVER, 'cookies' => $_COOKIE, 'get' => $_GET]);
"#;

const PURGE: &str = "<?php oxphp_cache_purge(...$_GET['tag'] ?? []); echo 'purged';";

const HIT: &str = "oxphp; hit";
const MISS: &str = "oxphp; fwd=miss";
const STORED: &str = "oxphp; fwd=miss; stored";

fn cached() -> ServerBuilder {
    (Server::builder().env("PAGE_CACHE", "on"))
        .file("page.php", PAGE)
        .file("purge.php", PURGE)
}

fn outcome(response: &Response) -> String {
    response.header("cache-status").unwrap_or("none").into()
}

fn ask(server: &Server, target: &str, headers: &[&str]) -> Response {
    server.request(target).headers(headers).send()
}

/// The target at which the page has these headers.
fn page_with(headers: &[&str]) -> String {
    let encode = |line: &&str| -> String { line.bytes().map(|it| format!("%{it:02x}")).collect() };
    let lines: Vec<_> = headers.iter().map(encode).collect();
    format!("/page.php?h%5B%5D={}", lines.join("&h%5B%5D="))
}

/// How many scripts have begun.
fn runs(server: &Server) -> usize {
    std::fs::read(server.site().dir().join("signals/runs")).map_or(0, |it| it.len())
}

/// The outcomes of the same request, sent `N` times.
fn outcomes<const N: usize>(server: &Server, target: &str, headers: &[&str]) -> [String; N] {
    std::array::from_fn(|_| outcome(&ask(server, target, headers)))
}
