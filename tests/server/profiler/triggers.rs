//! What makes a request a run, and where the token must not show.

use test_support::{Endpoint, json};

use super::{TOKEN, TRIGGER, listed, profiling, route, run_of};

const SHOWS: &str = r"reply(['active' => P\is_active(), 'uri' => $_SERVER['REQUEST_URI'],
    'cookies' => $_COOKIE, 'all' => [$_SERVER, $_GET, getenv(), getallheaders()]]);";

#[test]
fn the_first_right_token_names_the_source_and_none_is_seen() {
    let (directory, builder) = profiling(&[("a", SHOWS)]);
    let (cookie, query) = (
        "Cookie: a=1; OXPROF=s3cret+t0ken; b=2",
        "?x=1&__oxprof=s3cret%2Bt0ken",
    );
    let referer = "Referer: http://localhost/?__oxprof=s3cret+t0ken";
    builder.env("ACCESS_LOG", "all").in_every_routing(|server| {
        for (headers, query, source) in [
            (&[TRIGGER, cookie][..], query, Some("Header")),
            (
                &["X-OxPHP-Profile: s3cret", "Cookie: c=3", cookie],
                query,
                Some("Cookie"),
            ),
            (&["Cookie: OXPROF=s3cret", referer], query, Some("Query")),
            (&[], "?x=1&__oxprof=s3cret", None),
        ] {
            let response = server
                .request(&format!("/a.php{query}"))
                .headers(headers)
                .send();
            let seen = response.json();
            assert_eq!(
                (&seen["active"], &seen["uri"]),
                (&json!(source.is_some()), &json!("/a.php?x=1"))
            );
            assert_eq!(seen["cookies"]["b"] == "2", headers.contains(&cookie));
            assert!(!response.text().contains("s3cret"), "{response:?}");
            if let Some(source) = source {
                assert_eq!(run_of(server, &response).entry["source"], source);
                let label = source.to_lowercase();
                server.wait_for_metric(
                    &format!("oxphp_profiler_runs_total{{source=\"{label}\"}}"),
                    1,
                );
            }
        }
        assert_eq!(server.log().count("s3cret"), 0);
        assert!(
            !route(server, "config")
                .send()
                .assert_status(200)
                .text()
                .contains(TOKEN)
        );
    });
    let index = std::fs::read_to_string(directory.path().join("index.json")).unwrap();
    assert!(
        index.contains("/a.php") && !index.contains("s3cret"),
        "{index}"
    );
}

#[test]
fn without_a_token_only_the_draw_triggers_and_it_skips_excluded_paths() {
    let (_directory, builder) = profiling(&[("a", SHOWS), ("health/b", SHOWS)]);
    let builder =
        (builder.env("PROFILER_SAMPLE_RATE", "7")).env("PROFILER_EXCLUDE_PATHS", "/x,health/**");
    let builder = builder.file(
        "health/b.php",
        r"<?php echo json_encode(OxPHP\Profile\is_active());",
    );
    let server = builder.clone().env("PROFILER_AUTH_TOKEN", "").start();
    server.log().expect("WARN", "PROFILER_AUTH_TOKEN is unset");
    server.log().expect("WARN", "PROFILER_SAMPLE_RATE");
    let excluded = server.request("/health/b.php?__oxprof=").header(TRIGGER);
    assert_eq!(excluded.send().json(), false);
    assert_eq!(
        run_of(&server, &server.get("/a.php")).entry["source"],
        "SampleRate"
    );
    assert_eq!(listed(&server).len(), 1);
    for target in ["//health/b.php", "/h%65alth/b.php"] {
        assert_eq!(server.get(target).json(), true, "{target}");
    }

    let server = builder.start();
    assert_eq!(
        server
            .request("/health/b.php")
            .header(TRIGGER)
            .send()
            .json(),
        true
    );
}

#[test]
fn bad_settings_are_reported_at_start_up() {
    let (directory, builder) = profiling(&[]);
    let file = directory.path().join("file");
    std::fs::write(&file, "").unwrap();
    for (name, value) in [
        ("PROFILER_OUTPUT_DIR", "relative"),
        ("PROFILER_OUTPUT_DIR", file.to_str().unwrap()),
    ] {
        builder
            .clone()
            .env(name, value)
            .fail_to_start()
            .expect("ERROR", name);
    }
    let off = builder
        .env("PROFILER_ENABLED", "false")
        .env("PROFILER_EXPORT_XHGUI", "true");
    for (name, value) in [
        ("PROFILER_EXPORT_BUGGREGATOR", "true"),
        ("PROFILER_EXPORT_TAGS", "a"),
        ("PROFILER_EXPORT_TAGS", "=a"),
        ("PROFILER_EXPORT_TAGS", "a=1,a=2"),
        ("PROFILER_INTERNAL", "maybe"),
    ] {
        off.clone()
            .env(name, value)
            .fail_to_start()
            .expect("ERROR", name);
    }
    let lenient = [
        ("PROFILER_OUTPUT_FORMATS", "svg"),
        ("PROFILER_EXPORT_FORMAT", "pprof"),
        ("PROFILER_MAX_SPANS", "many"),
    ];
    let server = (lenient
        .iter()
        .fold(off, |builder, it| builder.env(it.0, it.1)))
    .start();
    lenient
        .iter()
        .for_each(|it| _ = server.log().expect("WARN", it.0));
}
