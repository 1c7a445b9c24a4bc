//! The cache behind rule files.

use super::*;

fn ruled(rules: &str) -> Server {
    cached().file(".htaccess", rules).start()
}

#[test]
fn a_hit_passes_the_access_rules_and_gets_their_headers() {
    let server = ruled(
        "SetEnvIf User-Agent robot banned\n\
         <RequireAll>\nRequire all granted\nRequire not env banned\n</RequireAll>\n\
         Header add X-Rule yes\nHeader set X-Mine \"expr=%{QUERY_STRING}\"",
    );
    for (mine, expected) in [("utm_id=1", MISS), ("utm_id=2", STORED), ("utm_id=3", HIT)] {
        let page = server.get(&format!("/page.php?{mine}"));
        assert_eq!(outcome(&page), expected);
        assert_eq!(page.header_values("x-rule"), ["yes"]);
        assert_eq!(page.header_values("x-mine"), [mine]);
    }
    ask(&server, "/page.php", &["User-Agent: robot"]).assert_status(403);
}

#[test]
fn what_rules_change_of_the_input_makes_another_page() {
    for rules in [
        "SetEnvIf X-Kind (.+) KIND=$1",
        "<If \"req_novary('X-Kind') == 'a'\">\nRequestHeader set X-Added 1\n</If>",
        "<If \"req_novary('X-Kind') == 'a'\">\nRequestHeader unset Accept\n</If>",
        "<If \"req_novary('X-Kind') == 'a'\">\nphp_value precision 3\n</If>",
        "RewriteEngine on\nRewriteCond %{HTTP:X-Kind} (.+) [NV]\nRewriteRule ^go page.php?kind=%1",
        "RewriteEngine on\nRewriteCond %{HTTP:X-Kind} a [NV]\nRewriteRule ^go other.php [L]\n\
         RewriteRule ^go page.php",
        "Header append Vary X-Kind",
    ] {
        let server = ruled(rules);
        server.site().write("other.php", PAGE);
        let target = if rules.contains("^go") {
            "/go"
        } else {
            "/page.php"
        };
        for expected in [STORED, HIT] {
            for kind in ["X-Kind: a", "X-Kind: b"] {
                assert_eq!(outcome(&ask(&server, target, &[kind])), expected, "{rules}");
            }
        }
    }
}

#[test]
fn a_rule_can_forbid_storing_but_cannot_mark_a_page() {
    let server = ruled("Header set Cache-Control private");
    assert_eq!(outcomes(&server, "/page.php", &[]), [MISS; 2]);
    let server = ruled("Header set Cache-Control max-age=60");
    assert_eq!(outcomes(&server, &page_with(&["X-A: b"]), &[]), [MISS; 2]);
}

#[test]
fn tracking_parameters_do_not_reach_a_stored_page_through_a_rewrite() {
    let server = ruled("RewriteEngine on\nRewriteRule ^go page.php [L]");
    assert_eq!(outcomes(&server, "/go?utm_id=marker", &[]), [MISS, STORED]);
    let page = server.get("/go");
    assert_eq!(outcome(&page), HIT);
    assert!(!page.text().contains("marker"));
}
