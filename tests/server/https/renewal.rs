//! When a certificate is replaced.

use std::time::SystemTime;

use test_support::{Pebble, wait_for};

use super::*;

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

#[test]
fn without_advice_renewal_comes_at_two_thirds_of_the_lifetime() {
    const LIFETIME: f64 = 9.0;
    let pebble = Pebble::issuing_for(LIFETIME as u64);
    let server = start_certified(&automatic(&pebble, "a.test"));
    let expires = expiry(&server, "a.test").unwrap();
    let first = presented(pebble.tls_addr, "a.test").unwrap();
    let ordered_at = wait_for("a second order", || {
        (pebble.front.orders().len() > 1).then(now)
    });
    assert!(
        ordered_at >= expires - LIFETIME / 3.0,
        "{ordered_at} for {expires}"
    );
    assert!(ordered_at < expires, "{ordered_at} for {expires}");
    server.wait_for_log_count(OBTAINED, 2);
    assert_ne!(presented(pebble.tls_addr, "a.test").unwrap(), first);
    assert!(expiry(&server, "a.test").unwrap() > expires);
    assert_trusted(&pebble, "a.test");
}

#[test]
fn the_authority_can_ask_for_an_early_renewal_but_not_for_a_stream_of_them() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test").env("LOG_LEVEL", "debug");
    drop(start_certified(&builder));
    let first = stored(&pebble, "host-a.test");

    pebble.front.advise_renewal(LONG_AGO[0], LONG_AGO[1]);
    let server = start_certified(&builder);
    assert_ne!(stored(&pebble, "host-a.test"), first);
    assert_trusted(&pebble, "a.test");
    // The new certificate has got the same advice.
    server.wait_for_log_count("Renewal planned", 2);
    assert!(planned_in(&server) > 3600.0);
    let [first_order, second_order] = pebble.front.orders().try_into().unwrap();
    assert!(first_order["replaces"].is_null() && second_order["replaces"].is_string());
}

#[test]
fn a_certificate_that_the_authority_fails_to_find_is_renewed_all_the_same() {
    let pebble = Pebble::start();
    let builder = automatic(&pebble, "a.test");
    drop(start_certified(&builder));

    pebble.front.advise_renewal(LONG_AGO[0], LONG_AGO[1]);
    pebble.front.lose_certificates();
    let _server = start_certified(&builder);
    assert_trusted(&pebble, "a.test");
    let [_, failed, placed] = pebble.front.orders().try_into().unwrap();
    assert!(failed["replaces"].is_string() && placed["replaces"].is_null());
}

#[test]
fn the_authority_can_put_a_renewal_off_but_not_beyond_the_expiry() {
    const DAY: f64 = 86_400.0;
    let pebble = Pebble::start();
    pebble
        .front
        .advise_renewal("2200-01-01T00:00:00Z", "2200-01-02T00:00:00Z");
    let server = automatic(&pebble, "a.test")
        .env("LOG_LEVEL", "debug")
        .start();
    server.wait_for_log("Renewal planned");
    assert_eq!((planned_in(&server) / DAY).round(), 81.0);
}

/// The seconds until the renewal that the server has planned last.
fn planned_in(server: &Server) -> f64 {
    let log = server.log();
    let line = log.lines.iter().rfind(|it| it.contains("Renewal planned"));
    line.unwrap().field("in_seconds").parse().unwrap()
}
