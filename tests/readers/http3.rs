//! A page over HTTP/3 in a real browser.

use std::process::Command;

use tempfile::TempDir;
use test_support::{Endpoint, Protocol, Server, program, run};

use super::chromium;

const PAGE: &str = r#"<?php
header('Link: </app.js>; rel=preload; as=script');
headers_send(103);
setcookie('a', '1');
setcookie('b', '2');
?><p><?= $_SERVER['SERVER_PROTOCOL'] ?></p><output></output><script src="/app.js"></script>"#;

/// Its requests are synchronous, so that the page is complete when it has loaded.
const SCRIPT: &str = "const upload = new XMLHttpRequest();
upload.open('POST', '/echo.php', false);
upload.send('x'.repeat(3000000));
const protocol = performance.getEntriesByType('navigation')[0].nextHopProtocol;
document.querySelector('output').append([protocol, upload.responseText.length, upload.getResponseHeader('x-seen')]);";

const ECHO: &str = "<?php header(\"X-Seen: $_SERVER[SERVER_PROTOCOL] $_SERVER[HTTP_COOKIE]\");
readfile('php://input');";

#[test]
fn chromium_loads_a_page_and_uploads_over_http3() {
    let server = (Server::builder().protocol(Protocol::Http3))
        .file("index.php", PAGE)
        .file("app.js", SCRIPT)
        .file("echo.php", ECHO)
        .start();
    let fingerprint = "openssl pkey -in ecdsa-key.pem -pubout -outform der | openssl dgst -sha256 -binary | base64";
    let mut shell = Command::new(program("sh"));
    let key = run(shell
        .args(["-c", fingerprint])
        .current_dir(server.site().dir()));
    // Chromium follows `Alt-Svc` only with a public authority's certificate.
    let page = run(chromium(&TempDir::new().unwrap())
        .arg(format!("--origin-to-force-quic-on={}", server.addr()))
        .arg(format!(
            "--ignore-certificate-errors-spki-list={}",
            key.trim()
        ))
        .args(["--dump-dom", &server.url("/")]));
    let expected = "<p>HTTP/3.0</p><output>h3,3000000,HTTP/3.0 a=1; b=2</output>";
    assert!(page.contains(expected), "{page}");
}
