//! Certificates that the operator provides.

use test_support::{Certificate, Pebble, assert_table, free_addr, wait_until};

use super::*;

fn pair(site: &Site, name: &str) -> Certificate {
    Certificate::with_key(site, name, &["ed25519"])
}

fn pem(pair: &Certificate) -> Option<String> {
    fs::read_to_string(&pair.chain).ok()
}

fn site_with(Certificate { chain, key }: &Certificate, hosts: &str) -> String {
    format!("[[site]]\nhosts = [{hosts}]\ntls_cert = {chain:?}\ntls_key = {key:?}\n")
}

#[test]
fn each_name_gets_the_certificate_of_the_site_that_answers_for_it() {
    let (site, tls) = (hello().build_site(), free_addr());
    let [exact, wildcard, deeper, rest] = ["a", "b", "c", "d"].map(|name| pair(&site, name));
    let named = [
        format!("listen_tls = ['{tls}']\n"),
        site_with(&exact, "'www.a.test'") + "redirect_hosts = ['old.test']\n",
        site_with(&wildcard, "'*.a.test'") + "name = 'wildcard'\n",
        site_with(&deeper, "'*.eu.a.test'") + "name = 'deeper'\n",
    ]
    .concat();
    let server = hello()
        .env("CONFIG_FILE", configure(&site, &named))
        .start_on(&site);
    let check = |default| {
        let rows = [
            ("www.a.test", &exact),
            ("WWW.A.test", &exact),
            ("old.test", &exact),
            ("shop.a.test", &wildcard),
            ("shop.eu.a.test", &deeper),
            ("a.test", default),
            ("", default),
        ];
        assert_table(rows.map(|(name, pair)| (name, pem(pair))), |name| {
            presented(tls, name)
        });
    };
    check(&exact);
    configure(&site, &(named + &site_with(&rest, "'*'")));
    server.reload();
    check(&rest);
}

#[test]
fn changed_files_are_picked_up_once_both_have_changed() {
    let site = hello().build_site();
    let [live, next] = ["live", "next"].map(|name| pair(&site, name));
    let builder = hello()
        .env("TLS_CERT", &live.chain)
        .env("TLS_KEY", &live.key);
    let server = builder.expect_error("keeping the old one").start_on(&site);
    let old = pem(&live);
    assert!(expiry(&server, "*").unwrap() > 0.0);

    fs::copy(&next.chain, &live.chain).unwrap();
    assert!(
        server
            .wait_for_log("keeping the old one")
            .contains("TLS_KEY")
    );
    assert_eq!(presented(server.addr(), ""), old);

    fs::copy(&next.key, &live.key).unwrap();
    wait_until("the new certificate", || {
        presented(server.addr(), "") == pem(&next)
    });
    server.wait_for_log_count("Certificate changed", 1);
    server.wait_for_log_count("keeping the old one", 1);
}

#[test]
fn a_new_site_with_an_unusable_pair_fails_the_reload() {
    let (site, tls) = (hello().build_site(), free_addr());
    let [good, mut bad] = ["good", "bad"].map(|name| pair(&site, name));
    let text = format!("listen_tls = ['{tls}']\n{}", site_with(&good, "'a.test'"));
    let builder = hello().env("CONFIG_FILE", configure(&site, &text));
    let server = builder.expect_error("tls_key").start_on(&site);
    bad.key = good.key.clone();
    configure(&site, &(text + &site_with(&bad, "'b.test'")));
    assert!(!server.try_reload());
    assert!(
        server
            .wait_for_log("cannot be used with")
            .contains("oxphp.toml:9")
    );
    assert_eq!(presented(tls, "b.test"), pem(&good));
}

#[test]
fn a_site_with_its_own_pair_is_redirected_but_not_ordered_for() {
    let pebble = Pebble::start();
    let site = hello().build_site();
    let own = pair(&site, "own");
    let sites = site_with(&own, "'own.test', '*.own.test'") + "[[site]]\nhosts = ['a.test']";
    let file = configure(&site, &(pebble.settings() + &sites));
    let server = hello().env("CONFIG_FILE", file).start_on(&site);
    server.wait_for_log(OBTAINED);
    assert_eq!(presented(pebble.tls_addr, "own.test"), pem(&own));
    pebble
        .request("http://x.own.test/")
        .send()
        .assert_status(308);
    assert_eq!(ordered_hosts(&pebble), ["a.test"]);
}
