//! Versions, suites, keys and ALPN.

use std::fs;
use std::os::unix::fs::MetadataExt;

use test_support::{
    Certificate, Endpoint, Protocol, Request, Server, ServerBuilder, assert_all, assert_table,
    s_client,
};

use super::sites::{CONNECTION_FAILED, start_tls, with_certificate};

fn inspector() -> ServerBuilder {
    Server::builder()
        .fixture("inspect")
        .expect_error(CONNECTION_FAILED)
}

/// The protocol version agreed on, or the alert received.
fn handshake(server: &Server, options: &[&str]) -> String {
    let output = s_client(server, &[&["-brief"], options].concat());
    let after = |label| output.split_once(label)?.1.split([':', '\n']).next();
    after("Protocol version: ")
        .or_else(|| after(" alert "))
        .unwrap_or(&output)
        .to_owned()
}

#[test]
fn scripts_see_https_on_both_protocols_and_plain_http_is_not_served() {
    let server = start_tls(inspector());
    for (protocol, name) in [(Protocol::Http1, "HTTP/1.1"), (Protocol::Http2, "HTTP/2.0")] {
        let seen = &server
            .request("/inspect.php")
            .protocol(protocol)
            .header("Host: a.test")
            .send()
            .json()["server"];
        let keys = ["SERVER_PROTOCOL", "HTTPS", "REQUEST_SCHEME", "SERVER_PORT"];
        assert_eq!(keys.map(|key| &seen[key]), [name, "on", "https", "443"]);
    }
    let plain = Request::new(format!("http://{}/inspect.php", server.addr())).try_send();
    assert!(!plain.is_ok_and(|response| response.status == 200));
}

#[test]
fn versions_below_the_floor_get_a_protocol_version_alert() {
    const ALERT: &str = "protocol version";
    let servers = ["", "1.3"].map(|floor| start_tls(inspector().env("TLS_MIN_VERSION", floor)));
    let rows = [
        ("-tls1", [ALERT; 2]),
        ("-tls1_1", [ALERT; 2]),
        ("-tls1_2", ["TLSv1.2", ALERT]),
        ("-tls1_3", ["TLSv1.3"; 2]),
    ];
    assert_table(rows, |version| {
        servers
            .each_ref()
            .map(|server| handshake(server, &[version, "-cipher", "DEFAULT@SECLEVEL=0"]))
    });
}

#[test]
fn suites_are_ecdhe_with_aes_gcm_or_chacha() {
    let site = inspector().build_site();
    let rsa = Certificate::with_key(&site, "rsa", &["rsa:2048"]);
    let server = with_certificate(inspector(), &rsa).start_on(&site);
    let offer = |suites| handshake(&server, &["-tls1_2", "-cipher", suites]);
    assert_all(
        [
            "ECDHE-RSA-AES128-GCM-SHA256",
            "ECDHE-RSA-AES256-GCM-SHA384",
            "ECDHE-RSA-CHACHA20-POLY1305",
        ],
        "TLSv1.2",
        offer,
    );
    assert_all(
        ["ALL:!ECDHE", "ALL:!AESGCM:!CHACHA20"],
        "handshake failure",
        offer,
    );
}

#[test]
fn alpn_prefers_h2_and_no_client_certificate_is_requested() {
    let server = start_tls(inspector());
    for (offered, chosen) in [("http/1.1,h2", "h2"), ("http/1.1", "http/1.1")] {
        let output = s_client(&server, &["-msg", "-alpn", offered]);
        assert!(
            output.contains(&format!("ALPN protocol: {chosen}\n")),
            "{output}"
        );
        assert!(!output.contains("CertificateRequest"), "{output}");
    }
    server
        .request("/inspect.php")
        .arg("--no-alpn")
        .send()
        .assert_status(200);
}

#[test]
fn an_ed25519_key_works_and_the_whole_chain_is_sent() {
    let site = inspector().build_site();
    let leaf = Certificate::with_key(&site, "leaf", &["ed25519"]);
    let chain =
        [&leaf, &Certificate::generate(&site)].map(|pair| fs::read_to_string(&pair.chain).unwrap());
    let ways_to_save: [fn(&String) -> String; 3] = [
        |pem| format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        |pem| pem.trim_end().to_owned(),
        |pem| pem.lines().map(|line| format!("  {line} \n")).collect(),
    ];
    for save in ways_to_save {
        fs::write(&leaf.chain, chain.each_ref().map(save).concat()).unwrap();
        let server = with_certificate(inspector(), &leaf).start_on(&site);
        let output = s_client(&server, &["-showcerts"]);
        let places = chain
            .each_ref()
            .map(|pem| output.find(pem).expect("it is sent"));
        assert!(places.is_sorted(), "{output}");
        server.get("/inspect.php").assert_status(200);
    }
}

#[test]
fn an_unusable_pair_stops_start_up() {
    let site = inspector().build_site();
    let Certificate { chain, key } = &Certificate::generate(&site);
    let other_key = &Certificate::with_key(&site, "other", &["ed25519"]).key;
    let (unset, missing, junk) = (
        &"".into(),
        &site.dir().join("missing.pem"),
        &site.write("junk.pem", "junk"),
    );
    let pem = fs::read_to_string(chain).unwrap();
    let damaged = &site.write("damaged.pem", format!("{pem}{}", &pem[1..]));
    let cases = [
        (damaged, key, "place 2"),
        (chain, unset, "TLS_KEY"),
        (unset, key, "TLS_CERT"),
        (missing, key, "TLS_CERT"),
        (chain, missing, "TLS_KEY"),
        (junk, key, "TLS_CERT"),
        (chain, junk, "TLS_KEY"),
        (key, chain, "TLS_"),
        (chain, other_key, "TLS_KEY"),
    ];
    assert_all(cases, (), |(chain, key, named)| {
        let builder = inspector().env("TLS_CERT", chain).env("TLS_KEY", key);
        builder.fail_to_start_on(&site).expect("ERROR", named);
    });
}

#[test]
fn settings_that_only_hint_at_tls_warn_and_serve_plain_http() {
    let empty = inspector().env("TLS_CERT", "").env("TLS_KEY", "");
    for (builder, named) in [
        (empty, "TLS_CERT"),
        (inspector().env("TLS_MIN_VERSION", "1.3"), "TLS_MIN_VERSION"),
    ] {
        let server = builder.start();
        server.log().expect("WARN", named);
        assert_eq!(
            server.get("/inspect.php").json()["server"]["REQUEST_SCHEME"],
            "http"
        );
    }
}

#[test]
fn scripts_can_open_neither_the_memory_that_holds_the_key_nor_a_key_file_of_root() {
    let script = "<?php echo @fopen($_GET['path'], 'r') ? 'opened' : 'refused';";
    let builder = inspector().file("open.php", script);
    let site = builder.build_site();
    let pair = Certificate::generate(&site);
    let server = with_certificate(builder, &pair).start_on(&site);
    let open = |path: &str| server.get(&format!("/open.php?path={path}")).text();
    assert_eq!(
        open(&format!("/proc/{}/mem", server.supervisor().pid)),
        "refused"
    );
    // Unless we are root, the key belongs to the account that runs the scripts.
    let owned_by_root = fs::metadata(&pair.key).unwrap().uid() == 0;
    assert_eq!(
        open(pair.key.to_str().unwrap()),
        if owned_by_root { "refused" } else { "opened" }
    );
}
