//! What is checked before any authority is contacted.

use test_support::{Certificate, Pebble, assert_all, run};

use super::*;

#[test]
fn bad_settings_stop_start_up_and_name_the_cause() {
    let pebble = Pebble::start();
    let site = hello().build_site();
    let junk = site.write("junk.pem", "junk").display().to_string();
    let plain = pebble.front.directory().replace("https", "http");
    let cases = [
        ("ACME_EMAIL", "ops", "is not one address"),
        ("ACME_EMAIL", "a@b.test,c@d.test", "is not one address"),
        ("ACME_DIRECTORY", &plain, "is not an https:// URL"),
        ("ACME_CA", "no-such.pem", "cannot be read"),
        ("ACME_CA", &junk, "holds no valid PEM certificate"),
        ("HOSTS", "", "no host that can get a certificate"),
        (
            "HOSTS",
            "*.a.test,localhost",
            "no host that can get a certificate",
        ),
    ];
    assert_all(cases, true, |(name, value, cause)| {
        let log = automatic(&pebble, "a.test")
            .env(name, value)
            .fail_to_start_on(&site);
        log.expect("ERROR", cause).contains(name)
    });
    assert_eq!(pebble.front.connections(), 0);
}

#[test]
fn a_check_of_the_configuration_contacts_nobody_and_stores_nothing() {
    let pebble = Pebble::start();
    let check = automatic(&pebble, "a.test").arg("config").arg("--check");
    let report = run(&mut check.command(&check.build_site()));
    assert!(report.starts_with("config: OK"), "{report}");
    assert_eq!(pebble.front.connections(), 0);
    assert_eq!(fs::read_dir(pebble.state_dir()).unwrap().count(), 0);
}

#[test]
fn without_acme_email_nothing_is_contacted_and_nothing_redirected() {
    let pebble = Pebble::start();
    let site = hello().build_site();
    let Certificate { chain, key } = Certificate::generate(&site);
    let sites = format!(
        "[[site]]\nhosts = ['a.test']\ntls_cert = {chain:?}\ntls_key = {key:?}\n\
         [[site]]\nhosts = ['b.test']\n"
    );
    let text = pebble.settings().replace("acme_email", "# acme_email") + &sites;
    let server = hello()
        .env("CONFIG_FILE", configure(&site, &text))
        .start_on(&site);
    server.reload();
    for url in ["http://a.test/", "http://b.test/"] {
        assert_eq!(pebble.request(url).send().text(), "http");
    }
    drop(server);
    assert_eq!(pebble.front.connections(), 0);
    assert!(!pebble.state_dir().join("acme").exists());
}
