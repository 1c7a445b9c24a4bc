//! What is stored, and for how long.

use test_support::{assert_all, wait_for, wait_until};

use super::*;

#[test]
fn a_marked_page_is_made_once_until_it_is_purged() {
    cached().in_every_mode(|server| {
        let first = server.get("/page.php?tags=a,b");
        let second = server.get("/page.php?tags=a,b");
        assert_eq!([outcome(&first), outcome(&second)], [STORED, HIT]);
        assert_eq!(first.text(), second.text());
        assert_ne!(first.header("x-request-id"), second.header("x-request-id"));
        assert!(second.header("age").is_some());
        for response in [first, second] {
            response.assert_header("cache-tag", None);
        }
        server.get("/page.php?tags=c");
        assert_eq!(server.get("/purge.php?tag%5B%5D=b").text(), "purged");
        assert_eq!(outcome(&server.get("/page.php?tags=a,b")), STORED);
        assert_eq!(outcome(&server.get("/page.php?tags=c")), HIT);
        server.get("/purge.php");
        assert_eq!(outcome(&server.get("/page.php?tags=c")), STORED);
    });
}

#[test]
fn the_cache_is_off_unless_it_is_asked_for_and_for_a_project_folder() {
    let project = cached().arg("serve").arg(".").arg("--port=0");
    for builder in [cached().env("PAGE_CACHE", ""), project] {
        let server = builder.start();
        assert_eq!(outcomes(&server, "/page.php", &[]), ["none"; 2]);
        assert_eq!(runs(&server), 2);
        assert_eq!(server.get("/purge.php").text(), "purged");
    }
}

#[test]
fn only_what_a_script_marks_for_shared_caches_is_stored() {
    let server = cached().start();
    let second = |headers: &[&str]| outcomes::<2>(&server, &page_with(headers), &[])[1].clone();
    let marked: [&[&str]; 4] = [
        &["Cache-Control: S-MAXAGE=60, max-age=0"],
        &["Expires: Fri, 01 Jan 2100 00:00:00 GMT"],
        &["CDN-Cache-Control: max-age=60", "Cache-Control: no-cache"],
        &["Cache-Control: max-age=60", "Age: 30"],
    ];
    assert_all(marked, HIT, second);
    let unmarked: [&[&str]; 11] = [
        &["Last-Modified: Sat, 01 Jan 2000 00:00:00 GMT"],
        &["Cache-Control: public"],
        &["Cache-Control: max-age=60, private=\"x\""],
        &["Cache-Control: max-age=60", "Cache-Control: no-store"],
        &["Cache-Control: max-age=60", "Age: 60"],
        &["Cache-Control: max-age=60", "Set-Cookie: a=b"],
        &["Cache-Control: max-age=60", "Vary: *"],
        &["Cache-Control: max-age=60", "Vary: X-Forwarded-For"],
        &["Cache-Control: max-age=60", "CDN-Cache-Control: no-store"],
        &["Cache-Control: max-age=60", "Surrogate-Control: no-store"],
        &["CDN-Cache-Control: max-age=60", "Cache-Control: private"],
    ];
    assert_all(unmarked, MISS, second);
}

#[test]
fn a_failed_cut_or_flushed_response_is_not_stored() {
    let scripts = [
        "echo 'half'; throw new Exception('broken page');",
        "http_response_code(404); echo 'half'; throw new Exception('broken page');",
        "http_response_code(404); ob_start(); echo 'half'; throw new Exception('broken page');",
        "echo 'a'; oxphp_stream_flush(); echo 'b';",
        "header('Content-Length: 1'); echo 'a'; oxphp_stream_flush();",
        "header('Content-Length: 9'); echo 'short';",
        "echo str_repeat('a', 2 << 20);",
    ];
    let mut builder = cached().expect_error("broken page").with_internal();
    for (number, code) in scripts.iter().enumerate() {
        let script = format!("<?php header('Cache-Control: max-age=60'); {code}");
        builder = builder.file(&format!("{number}.php"), script);
    }
    for server in builder.classic_and_resident() {
        for number in 0..scripts.len() * 2 {
            let mut connection = server.connect();
            connection.send_head(&format!("GET /{}.php", number / 2), &["Connection: close"]);
            let head = connection.read_head();
            assert!([MISS, "none"].contains(&&*outcome(&head)), "{head:?}");
            connection.read_until_closed();
        }
        assert_eq!(server.metric("oxphp_page_cache_misses_total"), 14);
    }
}

#[test]
fn each_variant_has_its_own_page() {
    let server = cached().start();
    let target = page_with(&["Cache-Control: max-age=60", "Vary: Accept-Language"]);
    for expected in [STORED, HIT] {
        for language in ["de", "fr"] {
            let response = ask(&server, &target, &[&format!("Accept-Language: {language}")]);
            assert_eq!(outcome(&response), expected);
            assert_eq!(response.json()["server"]["HTTP_ACCEPT_LANGUAGE"], language);
        }
        assert_eq!(outcome(&server.get(&target)), expected);
    }
}

#[test]
fn a_stored_page_answers_conditions_and_head_without_its_request_headers() {
    let server = cached().start();
    let target = page_with(&[
        "Cache-Control: max-age=60",
        "ETag: \"a\"",
        "traceparent: mine",
    ]);
    let page = server.get(&target).assert_header("traceparent", "mine");
    let known = ask(&server, &target, &["If-None-Match: W/\"a\""]).assert_status(304);
    assert!(known.body.is_empty());
    let other = ask(&server, &target, &["If-None-Match: \"b\""]);
    assert_eq!(other.assert_header("traceparent", None).body, page.body);
    let head = server.request(&target).method("HEAD").send();
    head.assert_header("content-length", &*page.body.len().to_string());
    assert_eq!(runs(&server), 1);
}

#[test]
fn a_stale_page_is_confirmed_with_its_validator_and_keeps_its_tags() {
    let script = "<?php header('Cache-Control: no-cache'); header('ETag: \"a\"');
        if (($_SERVER['HTTP_IF_NONE_MATCH'] ?? '') === '\"a\"') http_response_code(304);
        else { header('Cache-Tag: t'); echo bin2hex(random_bytes(8)); }";
    let server = cached().file("a.php", script).start();
    let [first, second] = [(); 2].map(|()| server.get("/a.php").assert_status(200));
    assert_eq!(outcome(&second), "oxphp; fwd=stale; stored");
    assert_eq!(first.text(), second.text());
    server.get("/purge.php?tag%5B%5D=t");
    assert_ne!(server.get("/a.php").text(), first.text());
}

#[test]
fn a_stale_page_is_sent_while_one_run_refreshes_it() {
    let server = cached().workers(2).start();
    let target = page_with(&["Cache-Control: max-age=0, stale-while-revalidate=60"]);
    let old = server.get(&target).text();
    for _ in 0..3 {
        let stale = ask(&server, &target, &["X-Gate: go"]);
        assert_eq!(outcome(&stale), "oxphp; hit; detail=stale");
        assert_eq!(stale.text(), old);
        server.site().wait_for_arrival("go");
    }
    assert_eq!(runs(&server), 2);
    server.site().open_gate("go");
    wait_until("the new page", || server.get(&target).text() != old);
}

#[test]
fn a_stale_page_stands_in_for_an_error_until_it_is_purged() {
    let script = "<?php if (isset($_SERVER['HTTP_X_FAIL'])) { http_response_code(503); exit; }
        header('Cache-Control: max-age=0, stale-if-error=60'); echo 'good';";
    let server = cached().file("a.php", script).start();
    server.get("/a.php");
    for _ in 0..2 {
        assert_eq!(ask(&server, "/a.php", &["X-Fail: 1"]).text(), "good");
    }
    server.get("/purge.php");
    ask(&server, "/a.php", &["X-Fail: 1"]).assert_status(503);
}

#[test]
fn a_page_is_made_again_when_its_lifetime_ends() {
    let server = cached().start();
    let target = page_with(&["Cache-Control: max-age=61", "Age: 60"]);
    assert_eq!(outcome(&server.get(&target)), STORED);
    let next = || Some(outcome(&server.get(&target))).filter(|it| it != HIT);
    assert_eq!(wait_for("a miss", next), "oxphp; fwd=stale; stored");
}

#[test]
fn each_coding_is_compressed_once_and_counts_as_memory() {
    let server = cached().with_internal().start();
    let plain = server.get("/page.php").text();
    for coding in ["gzip", "br", "zstd"] {
        let header = format!("Accept-Encoding: {coding}");
        let figures = || {
            [
                "oxphp_compression_bytes_saved_total",
                "oxphp_page_cache_bytes",
            ]
            .map(|it| server.metric(it))
        };
        let before = figures();
        let first = ask(&server, "/page.php", &[&header]).assert_header("content-encoding", coding);
        let after = figures();
        assert!(after[0] > before[0] && after[1] > before[1]);
        assert_eq!(ask(&server, "/page.php", &[&header]).body, first.body);
        let decoding = server
            .request("/page.php")
            .header(&header)
            .arg("--compressed");
        assert_eq!(decoding.send().text(), plain);
        assert_eq!(figures(), after);
    }
    assert_eq!(runs(&server), 1);
}
