//! From plain HTTP to HTTPS.

use test_support::{Pebble, Request, assert_table};

use super::*;

/// Where the answer leads, or else its body.
fn outcome(request: Request) -> String {
    let response = request.send();
    match response.status {
        308 => response.header("location").unwrap().to_owned(),
        _ => response.text(),
    }
}

#[test]
fn plain_http_is_redirected_for_hosts_that_have_https() {
    let pebble = Pebble::start();
    let _server = start_certified(&automatic(&pebble, "a.test,localhost"));
    let (plain, tls) = (pebble.http_addr.port(), pebble.tls_addr.port());
    let rows = [
        (
            "http://a.test/x%20y?q=1".to_owned(),
            "https://a.test/x%20y?q=1".to_owned(),
        ),
        (
            "http://a.test//b.test/".into(),
            "https://a.test//b.test/".into(),
        ),
        (
            format!("http://a.test:{plain}/"),
            format!("https://a.test:{tls}/"),
        ),
        ("http://localhost/".into(), "http".into()),
        ("https://a.test/".into(), "https".into()),
    ];
    assert_table(rows, |url| outcome(pebble.request(&url)));
    let followed = pebble
        .request("http://a.test/")
        .body("a=1")
        .arg("--location");
    assert_eq!(followed.send().text(), "https");
}

#[test]
fn behind_a_trusted_proxy_only_a_plain_visitor_is_redirected() {
    const CLIENT: &str = "X-Forwarded-For: 192.0.2.1";
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test").env("TRUSTED_PROXIES", "127.0.0.1");
    let _server = start_certified(&builder);
    let rows: [(&[&str], _); 4] = [
        (&[CLIENT, "X-Forwarded-Proto: https"], "https"),
        (&[CLIENT, "X-Forwarded-Proto: http"], "https://a.test/"),
        (&[CLIENT], "http"),
        (&[], "http"),
    ];
    assert_table(rows, |headers| {
        outcome(pebble.request("http://a.test/").headers(headers))
    });
    let untrusted = (pebble
        .request("http://a.test/")
        .header("X-Forwarded-Proto: https"))
    .arg("--interface")
    .arg("127.0.0.2");
    assert_eq!(outcome(untrusted), "https://a.test/");
}
