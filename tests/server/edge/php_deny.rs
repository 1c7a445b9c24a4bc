//! `PHP_DENY_PATHS`, and the fallback that answers every denial.

use test_support::{Endpoint, ServerBuilder, assert_all, assert_table, run};

use super::sites::{assert_outcomes, named_files, outcome};

fn guarded() -> ServerBuilder {
    named_files(&[
        "ok.php",
        "app.html",
        "up/a.php",
        "up/pic.txt",
        "up/index.php",
        "lib/deep/a.php",
        "one/deep/a.php",
        "admin/index.php",
        "sub/x.php",
        "vc.php",
    ])
    .file("includer.php", "<?php require 'up/a.php';")
    .env(
        "PHP_DENY_PATHS",
        "/up/**, one/*.php,x.php,t?.php,v[ab].php,{lib,src}/**/*.php,admin/index.php",
    )
    .env("PHP_DENY_FALLBACK", "403")
}

#[test]
fn matching_scripts_never_run_whether_or_not_they_exist() {
    let server = guarded().start();
    let denied = [
        "/up/a.php",
        "/up/missing.php",
        "/UP/A.PHP",
        "//up/%61.php",
        "/up/a.php/tail",
        "/up/",
        "/one/a.php",
        "/x.php",
        "/x.php/tail",
        "/t1.php",
        "/va.php",
        "/lib/deep/a.php",
        "/src/a.php",
        "/admin/",
    ];
    assert_all(denied, "403", |target| outcome(&server, target));
    assert_outcomes(
        &server,
        &[
            ("/ok.php", "ran ok.php"),
            ("/one/deep/a.php", "ran one/deep/a.php"),
            ("/sub/x.php", "ran sub/x.php"),
            ("/vc.php", "ran vc.php"),
            ("/t12.php", "404"),
            ("/up/pic.txt", "file up/pic.txt"),
            ("/includer.php", "ran up/a.php"),
            ("/up/.hidden.php", "404"),
        ],
    );
    let line = server.wait_for_log("PHP execution denied by PHP_DENY_PATHS");
    assert_eq!(line.level, "INFO");
    assert!(line.field("path").ends_with("up/a.php"), "{line:?}");
    assert!(line.field("pattern").ends_with("up/**"), "{line:?}");
}

#[test]
fn a_pattern_that_matches_no_script_is_reported() {
    let site = guarded().build_site();
    let verdict = |patterns: &str| {
        let mut check = guarded().env("PHP_DENY_PATHS", patterns).command(&site);
        let report = run(check.args(["config", "--check"]));
        report.contains("matches no script").to_string()
    };
    let mistaken = [
        "up",
        "a.php,up",
        "./up/**",
        "\"up/**\"",
        "up/** # why",
        "*.txt",
    ];
    assert_all(mistaken, "true", verdict);
    let sound = [
        "/", "up/", "up/**", "A.PHP", "*php", "a.ph[p]", "{a,b}/*", "a.php/b",
    ];
    assert_all(sound, "false", verdict);
}

#[test]
fn it_applies_in_spa_mode_and_is_ignored_with_a_warning_in_framework_mode() {
    let spa = guarded()
        .env("ENTRY_FILE", "app.html")
        .env("PHP_DENY_FALLBACK", "")
        .start();
    assert_outcomes(&spa, &[("/up/a.php", "404"), ("/ok.php", "ran ok.php")]);

    let framework = guarded().env("ENTRY_FILE", "ok.php").start();
    assert_eq!(outcome(&framework, "/up/a.php"), "ran ok.php");
    framework.log().expect("WARN", "PHP_DENY_PATHS");
}

#[test]
fn fallback_script_learns_what_was_denied_and_why() {
    let server = guarded()
        .fixture("inspect")
        .file(".oxphpdeny", "/Private/\nup/both.php\ninspect.php\n")
        .env("PHP_DENY_FALLBACK", "/inspect.php")
        .start();
    let rows = [
        ("//up/%61.php?q=1", ["/up/a.php", "/up/a.php", "up/**"]),
        ("/private//x/", ["/private/x", "/private/x", "/Private/"]),
        (
            "/up/both.php",
            ["/up/both.php", "/up/both.php", "up/both.php"],
        ),
        (
            "/inspect.php",
            ["/inspect.php", "/inspect.php", "inspect.php"],
        ),
    ];
    assert_table(rows, |target| {
        let seen = &server.get(target).json()["server"];
        assert_eq!(seen["REQUEST_URI"], target);
        ["OXPHP_DENIED_PATH", "PATH_INFO", "OXPHP_DENIED_PATTERN"].map(|key| seen[key].clone())
    });
    assert_eq!(outcome(&server, "/private/.env"), "404");
}

#[test]
fn unusable_fallback_stops_start_up_only_when_in_use() {
    let builder = guarded()
        .file("../outside.php", "")
        .link("link.php", "../outside.php");
    let site = builder.build_site();
    let unusable = [
        "399",
        "600",
        "nope",
        "/missing.php",
        "/up/a.php",
        "/../outside.php",
        "/link.php",
    ];
    assert_all(unusable, (), |fallback| {
        let builder = builder.clone().env("PHP_DENY_FALLBACK", fallback);
        builder
            .fail_to_start_on(&site)
            .expect("ERROR", "PHP_DENY_FALLBACK");
    });
    let unused = builder
        .env("PHP_DENY_PATHS", "")
        .env("PHP_DENY_FALLBACK", "nope")
        .start_on(&site);
    assert_eq!(outcome(&unused, "/ok.php"), "ran ok.php");
}
