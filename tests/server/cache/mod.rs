//! The page cache.

mod freshness;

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
const STORED: &str = "oxphp; fwd=miss; stored";

fn cached() -> ServerBuilder {
    (Server::builder().env("PAGE_CACHE", "on"))
        .file("page.php", PAGE)
        .file("purge.php", PURGE)
}

fn outcome(response: &Response) -> String {
    response.header("cache-status").unwrap_or("none").into()
}
