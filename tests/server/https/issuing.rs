//! The first certificate of a host.

use test_support::{Pebble, Protocol, free_addr, json};

use super::*;

#[test]
fn http_01_certifies_each_named_host_under_one_account() {
    let pebble = Pebble::start();
    let hosts = "a.test,B.test,*.a.test,127.0.0.1,[::1],localhost,x.localhost,*";
    let server = automatic(&pebble, hosts)
        .env("REDIRECT_HOSTS", "www.a.test")
        .env("HTTP3", "on")
        .start();
    server.wait_for_log_count(OBTAINED, 3);
    assert_eq!(server.log().count("\"challenge\":\"HTTP-01\""), 3);
    assert_trusted(&pebble, "a.test");
    for protocol in [Protocol::Http2, Protocol::Http3] {
        let request = pebble.request("https://b.test/").protocol(protocol);
        assert_eq!(request.send().text(), "https");
    }
    let moved = pebble
        .request("http://www.a.test/")
        .arg("--location")
        .send();
    assert_eq!(moved.text(), "https");

    // A name that a client makes up causes no order, and gets the first host's certificate.
    let first = presented(pebble.tls_addr, "a.test");
    assert!(first.is_some());
    for name in ["other.test", "sub.a.test", ""] {
        assert_eq!(presented(pebble.tls_addr, name), first, "{name}");
    }
    assert_eq!(ordered_hosts(&pebble), ["a.test", "b.test", "www.a.test"]);
    assert_eq!(server.log().count("No certificate is ordered for"), 6);
    let [registration] = pebble.front.registrations().try_into().unwrap();
    assert_eq!(registration["contact"], json!(["mailto:ops@example.test"]));
    assert_eq!(registration["termsOfServiceAgreed"], true);
}

#[test]
fn tls_alpn_01_needs_no_plain_listener() {
    let pebble = Pebble::start();
    let site = hello().build_site();
    let plain = format!("['{}']", pebble.http_addr);
    let text = pebble.settings().replace(&plain, "[]") + "hosts = ['a.test']";
    let server = hello()
        .env("CONFIG_FILE", configure(&site, &text))
        .start_on(&site);
    assert_eq!(
        server.wait_for_log(OBTAINED).field("challenge"),
        "TLS-ALPN-01"
    );
    assert_trusted(&pebble, "a.test");
    assert_eq!(ordered_hosts(&pebble), ["a.test"]);
}

#[test]
fn tls_alpn_01_is_tried_when_http_01_fails() {
    let pebble = Pebble::start();
    let elsewhere = automatic(&pebble, "a.test").env("LISTEN_ADDR", free_addr().to_string());
    let server = elsewhere.start();
    assert_eq!(
        server.wait_for_log(OBTAINED).field("challenge"),
        "TLS-ALPN-01"
    );
    assert_trusted(&pebble, "a.test");
    assert_eq!(ordered_hosts(&pebble), ["a.test"; 2]);

    // The answer to the challenge is gone with it.
    let listener = TlsListener(format!("https://{}", pebble.tls_addr));
    let output = s_client(&listener, &["-servername", "a.test", "-alpn", "acme-tls/1"]);
    assert!(output.contains("no peer certificate"), "{output}");
}

#[test]
fn without_acme_ca_the_systems_roots_vouch_for_the_authority() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test").env("ACME_CA", "");
    let _server = start_certified(&builder.env("SSL_CERT_FILE", pebble.acme_ca()));
    assert_trusted(&pebble, "a.test");
}

#[test]
fn hosts_come_and_go_at_a_reload() {
    let pebble = Pebble::start();
    let site = hello().build_site();
    let host_sites = |hosts: &[&str]| {
        let sites = hosts
            .iter()
            .map(|it| format!("[[site]]\nhosts = ['{it}']\n"));
        configure(&site, &(pebble.settings() + &sites.collect::<String>()))
    };
    let server = hello()
        .env("CONFIG_FILE", host_sites(&["a.test"]))
        .start_on(&site);
    server.wait_for_log(OBTAINED);
    let first = presented(pebble.tls_addr, "a.test").unwrap();

    host_sites(&["a.test", "b.test"]);
    // The later ones come while the order is under way.
    (0..3).for_each(|_| server.reload());
    pebble.wait_for_certificate("b.test");
    assert_trusted(&pebble, "b.test");

    host_sites(&["b.test"]);
    server.reload();
    assert_ne!(presented(pebble.tls_addr, "a.test").unwrap(), first);
    assert_eq!(expiry(&server, "a.test"), None);

    host_sites(&["a.test", "b.test"]);
    server.reload();
    assert_eq!(presented(pebble.tls_addr, "a.test").unwrap(), first);
    assert_eq!(ordered_hosts(&pebble), ["a.test", "b.test"]);
}
