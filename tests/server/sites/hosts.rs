//! Which site answers a request.

use test_support::{Endpoint, Protocol, assert_table};

use super::{configured, get, site, who};

fn with_hosts(name: &str, hosts: &str) -> String {
    site(name, "").replace(&format!("'{name}.test'"), hosts)
}

#[test]
fn an_exact_host_wins_then_the_longest_wildcard() {
    let sites = [
        with_hosts("wide", "'*.a.test'"),
        with_hosts("exact", "'a.test', 'X.a.test.', '[::1]'"),
        with_hosts("narrow", "'*.b.a.test'"),
    ];
    let server = configured(sites.concat()).start();
    let rows = [
        ("a.test", "exact"),
        ("A.Test.:8080", "exact"),
        ("x.a.test", "exact"),
        ("[::1]:80", "exact"),
        ("y.a.test", "wide"),
        ("b.a.test", "wide"),
        ("z.y.a.test", "wide"),
        ("c.b.a.test", "narrow"),
        ("xa.test", "421"),
        (".a.test", "421"),
        ("a.test.example", "421"),
        ("a.test/x", "400"),
        ("a.test\r\nHost: y.a.test", "400"),
    ];
    assert_table(rows, |host| who(&server, host));
    assert_eq!(get(&server, "a.test", "http://y.a.test/").text(), "wide");
    let over_http2 = server.request("/").protocol(Protocol::Http2);
    assert_eq!(over_http2.header("Host: Y.a.test").send().text(), "wide");
}

#[test]
fn a_star_takes_the_rest_and_requests_without_a_host() {
    let server = configured(with_hosts("rest", "'*'") + &site("a", "")).start();
    assert_table([("a.test", "a"), ("b.test", "rest")], |it| who(&server, it));
    let mut connection = server.connect();
    let response = connection.send("GET / HTTP/1.0\r\n\r\n").read_response();
    assert_eq!(response.text(), "rest");
}

#[test]
fn redirect_hosts_lead_to_the_first_host_with_path_query_and_port() {
    let server = configured(site("a", "redirect_hosts = ['www.a.test', '*.old.test']")).start();
    let rows = [
        (("www.a.test", "/x%20y?z=1"), "http://a.test/x%20y?z=1"),
        (
            ("shop.old.test:8080", "//b.test"),
            "http://a.test:8080//b.test",
        ),
    ];
    assert_table(rows, |(host, target)| {
        let response = get(&server, host, target).assert_status(308);
        response.header("location").unwrap().to_owned()
    });
}
