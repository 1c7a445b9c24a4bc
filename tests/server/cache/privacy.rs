//! No visitor gets, or shapes, another's page.

use super::*;

#[test]
fn a_request_with_credentials_is_neither_answered_nor_stored() {
    let server = cached().with_internal().start();
    let cases = [
        ("Cookie: _ga=1; session=2", "cookie"),
        ("Cookie: _gaffe=1", "cookie"),
        ("Authorization: Bearer secret", "authorization"),
        ("Range: bytes=0-1", "request"),
    ];
    for anonymous in [STORED, HIT] {
        for (header, reason) in cases {
            let response = ask(&server, "/page.php?tags=a", &[header]);
            assert_eq!(
                outcome(&response),
                format!("oxphp; fwd=bypass; detail={reason}")
            );
            response.assert_header("cache-tag", None);
        }
        assert_eq!(outcome(&server.get("/page.php?tags=a")), anonymous);
    }
    assert_eq!(runs(&server), 9);
    for (series, value) in [
        ("bypasses_total{reason=\"cookie\"}", 4),
        ("bypasses_total{reason=\"authorization\"}", 2),
        ("hits_total", 1),
        ("misses_total", 1),
    ] {
        assert_eq!(server.metric(&format!("oxphp_page_cache_{series}")), value);
    }
}

const EXTRAS: [&str; 3] = [
    "Cookie: _ga=marker",
    "X-Forwarded-For: marker",
    "X-Real-IP: marker",
];

#[test]
fn what_is_outside_the_key_does_not_shape_a_stored_page() {
    cached().in_every_routing(|server| {
        let cases = EXTRAS.map(|header| ("", header));
        let tracked = [("&utm_source=marker", "Accept: */*")];
        for (number, (query, header)) in cases.into_iter().chain(tracked).enumerate() {
            let target = format!("/page.php?a={number}{query}&b=1");
            let [first, second] = [(); 2].map(|()| ask(server, &target, &[header]));
            assert_eq!([outcome(&first), outcome(&second)], [MISS, STORED]);
            assert!(first.text().contains("marker") && !second.text().contains("marker"));
            assert_eq!(ask(server, &target, &[header]).body, second.body);
            assert_eq!(
                server.get(&format!("/page.php?a={number}&b=1")).body,
                second.body
            );
        }
    });
}

#[test]
fn an_uncacheable_page_gets_the_whole_request_and_runs_once() {
    let server = cached().start();
    let target = page_with(&["Cache-Control: private"]) + "&utm_source=marker";
    for _ in 0..3 {
        let input = ask(&server, &target, &EXTRAS).json();
        assert_eq!(input["cookies"]["_ga"], "marker");
        assert_eq!(input["get"]["utm_source"], "marker");
        assert_eq!(input["server"]["HTTP_X_FORWARDED_FOR"], "marker");
    }
    assert_eq!(runs(&server), 3);
}

#[test]
fn a_page_that_stops_being_cacheable_gets_the_whole_request() {
    let script = "<?php header('Cache-Tag: t'); echo $_COOKIE['_ga'] ?? 'none';
        if (!file_exists(__DIR__ . '/personal')) header('Cache-Control: max-age=60');";
    let server = cached()
        .ini("output_buffering = 4096")
        .file("a.php", script)
        .start();
    assert_eq!(outcome(&server.get("/a.php")), STORED);
    server.site().write("personal", "");
    server.get("/purge.php?tag%5B%5D=t");
    assert_eq!(ask(&server, "/a.php", &EXTRAS).text(), "marker");
}

#[test]
fn a_redirect_keeps_the_tracking_parameters_of_each_request() {
    let script = "<?php header('Cache-Control: max-age=60');
        header('Location: /new?' . $_SERVER['QUERY_STRING'], true, 301);";
    let server = cached().file("old.php", script).start();
    for query in ["utm_id=1", "utm_id=2", "", "", "utm_id=3"] {
        (server.get(format!("/old.php?{query}").trim_end_matches('?')))
            .assert_header("location", &*format!("/new?{query}"));
    }
    assert_eq!(outcome(&server.get("/old.php")), HIT);
}

#[test]
fn a_header_that_names_another_address_or_method_makes_another_page() {
    let server = cached().start();
    for header in [
        "Host: marker.test",
        "Host: marker.test:81",
        "X-Forwarded-Host: marker.test",
        "X-Forwarded-Proto: marker",
        "X-Forwarded-Prefix: /marker",
        "Forwarded: host=marker.test",
        "X-Original-URL: /marker",
        "X-Rewrite-URL: /marker",
        "X-HTTP-Method-Override: marker",
    ] {
        assert_eq!(
            outcomes(&server, "/page.php", &[header]),
            [STORED, HIT],
            "{header}"
        );
    }
    let page = ask(&server, "/page.php", &["X_Forwarded_Host: marker.test"]);
    assert_eq!(outcome(&page), STORED);
    assert!(!page.text().contains("marker"));
}

#[test]
fn clients_behind_a_proxy_share_a_page_for_each_scheme() {
    let server = cached().env("TRUSTED_PROXIES", "127.0.0.1").start();
    for scheme in ["https", "http"] {
        for (client, expected) in [(1, MISS), (2, STORED), (3, HIT)] {
            let from = format!("X-Forwarded-For: 192.0.2.{client}");
            let page = ask(
                &server,
                "/page.php",
                &[&from, &format!("X-Forwarded-Proto: {scheme}")],
            );
            assert_eq!(outcome(&page), expected);
            assert_eq!(page.json()["server"]["REQUEST_SCHEME"], scheme);
        }
    }
}
