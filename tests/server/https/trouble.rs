//! An authority that is down or refuses.

use test_support::{Pebble, Prometheus, wait_until};

use super::*;
use crate::deployment::shipped_path;

fn retry_in(server: &Server, text: &str) -> u64 {
    let line = server.wait_for_log(text);
    line.field("retry_in_seconds").parse().unwrap()
}

#[test]
fn a_host_gets_its_certificate_once_the_authority_is_back() {
    let pebble = Pebble::start();
    pebble.front.set_down(true);
    let builder = automatic(&pebble, "a.test").expect_error(NOT_OBTAINED);
    let server = builder.start();
    let failure = server.wait_for_log(NOT_OBTAINED);
    assert!(
        failure.contains(&pebble.front.directory()),
        "{}",
        failure.raw
    );
    assert_eq!(expiry(&server, "a.test"), Some(0.0));
    assert_eq!(presented(pebble.tls_addr, "a.test"), None);

    pebble.front.set_down(false);
    server.wait_for_log(OBTAINED);
    assert_trusted(&pebble, "a.test");
    assert!(stored(&pebble, "host-a.test")["retry"].is_null());
}

#[test]
fn a_refusal_is_logged_with_its_reason_raises_the_alert_and_spares_other_hosts() {
    let pebble = Pebble::start();
    let hosts = "a.test,refused.test,missing.test";
    let server = start_certified(&automatic(&pebble, hosts).expect_error(NOT_OBTAINED));
    server.wait_for_log_count(NOT_OBTAINED, 2);
    let log = server.log();
    assert_eq!(
        log.expect("ERROR", "forbidden by policy").field("host"),
        "refused.test"
    );
    let unresolved = log.expect("ERROR", "missing.test");
    for part in ["HTTP-01: ", "TLS-ALPN-01: ", "urn:ietf:params:acme:error:"] {
        assert!(unresolved.contains(part), "{}", unresolved.raw);
    }
    assert_trusted(&pebble, "a.test");

    let rules = shipped_path("docs/monitoring/alerts.yaml");
    let prometheus = Prometheus::start(server.internal().addr(), &rules);
    let alerts = |hosts| {
        let labels = format!("alertname='OxphpCertificateExpiring',host=~'{hosts}'");
        prometheus.query(&format!("ALERTS{{{labels}}}")).len()
    };
    wait_until("two alerts", || alerts("refused.test|missing.test") == 2);
    assert_eq!(alerts("a.test"), 0);
}

#[test]
fn the_wait_after_a_refusal_outlasts_a_restart_and_a_reload() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "refused.test").expect_error(NOT_OBTAINED);
    assert!(retry_in(&builder.start(), NOT_OBTAINED) >= 60);

    let server = builder.env("HOSTS", "refused.test,a.test").start();
    assert!(retry_in(&server, "The last order failed") > 0);
    server.reload();
    // An order for the first host would have been placed by now.
    server.wait_for_log(OBTAINED);
    assert_eq!(ordered_hosts(&pebble), ["a.test", "refused.test"]);
}

#[test]
fn a_failed_renewal_keeps_the_old_certificate_and_waits_as_long_as_asked() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test").expect_error(NOT_OBTAINED);
    drop(start_certified(&builder));
    let old = stored(&pebble, "host-a.test")["certificate"].clone();

    pebble.front.advise_renewal(LONG_AGO[0], LONG_AGO[1]);
    pebble.front.turn_orders_away(429, 7200);
    let server = builder.start();
    assert_eq!(retry_in(&server, "too many orders"), 7200);
    assert_trusted(&pebble, "a.test");
    assert_eq!(stored(&pebble, "host-a.test")["certificate"], old);
    assert_eq!(pebble.front.orders().len(), 2);
}

#[test]
fn an_overloaded_authority_is_tried_again_soon() {
    let pebble = Pebble::start();
    pebble.front.turn_orders_away(503, 5);
    let server = automatic(&pebble, "a.test")
        .expect_error(NOT_OBTAINED)
        .start();
    assert_eq!(retry_in(&server, "503 Service Unavailable"), 5);
}

#[test]
fn an_authority_that_acme_ca_does_not_vouch_for_is_told_nothing() {
    let pebble = Pebble::start();
    let site = hello().build_site();
    let other = test_support::Certificate::generate(&site).chain;
    let builder = automatic(&pebble, "a.test").env("ACME_CA", other);
    let server = builder.expect_error(NOT_OBTAINED).start_on(&site);
    assert!(
        server
            .wait_for_log(NOT_OBTAINED)
            .contains("invalid peer certificate")
    );
    assert!(pebble.front.registrations().is_empty());
}

#[test]
fn a_new_address_updates_the_account_and_a_forgotten_account_is_replaced() {
    let pebble = Pebble::start();
    drop(start_certified(&automatic(&pebble, "a.test")));
    let moved = |host| automatic(&pebble, host).env("ACME_EMAIL", "new@example.test");
    drop(start_certified(&moved("b.test")));
    let [update] = pebble.front.account_updates().try_into().unwrap();
    assert_eq!(update["contact"][0], "mailto:new@example.test");
    assert_eq!(pebble.front.registrations().len(), 1);

    pebble.front.lose_accounts();
    let server = moved("c.test,d.test").start();
    server.wait_for_log_count(OBTAINED, 2);
    assert_eq!(pebble.front.registrations().len(), 2);
    assert_eq!(stored_files(&pebble, "account-", "").len(), 2);
}
