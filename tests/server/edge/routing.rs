//! Which file or script a path reaches in each mode.

use std::fs;

use test_support::{Endpoint, Server, assert_all, assert_table, wait_until};

use super::sites::{assert_outcomes, named_files, outcome, start_entry_only};

const FILES: &[&str] = &[
    "index.php",
    "index.html",
    "front.php",
    "app.html",
    "a.css",
    "a.php",
    "LOUD.PHP",
    "plain",
    "a b.txt",
    "%2e.txt",
    "both/index.php",
    "both/index.html",
    "html/index.html",
    "bare/x.txt",
    "dir.php/b.php",
    ".env",
    ".git/config",
    "bare/.hidden",
    "bare/.well-known/x.txt",
    ".well-known/security.txt",
    ".well-known/acme/token",
    ".well-known/run.php",
    ".well-known/.hidden",
    ".well-known/index.html",
];

/// The `ENTRY_FILE` of traditional, framework and SPA mode.
const ENTRIES: [&str; 3] = ["", "front.php", "app.html"];

const FALLBACK: &str = "ran index.php";
const FRONT: &str = "ran front.php";
const APP: &str = "file app.html";

/// `front.php` as a bootstrap that answers as the script of that name would.
const RESIDENT_FRONT: &str =
    "<?php oxphp_worker(fn () => print rtrim('ran front.php ' . ($_SERVER['PATH_INFO'] ?? '')));";

/// Checks each target's outcome in the three modes of [`ENTRIES`], and in worker mode, which routes
/// as framework mode does.
#[track_caller]
fn assert_routes(rows: &[(&str, [&str; 3])]) {
    let servers = ENTRIES.map(|entry| named_files(FILES).env("ENTRY_FILE", entry).start());
    assert_table(rows.iter().copied(), |target| {
        servers.each_ref().map(|server| outcome(server, target))
    });
    let worker = named_files(FILES)
        .file("front.php", RESIDENT_FRONT)
        .env("ENTRY_FILE", "front.php")
        .env("WORKER_MODE_ENABLED", "true")
        .start();
    let as_framework = rows
        .iter()
        .map(|&(target, [_, framework, _])| (target, framework));
    assert_table(as_framework, |target| outcome(&worker, target));
}

#[test]
fn each_mode_routes_files_scripts_and_directories_its_own_way() {
    assert_routes(&[
        ("/a.css", ["file a.css"; 3]),
        ("//bare///x.txt", ["file bare/x.txt"; 3]),
        ("/bare%2Fx.txt", ["file bare/x.txt"; 3]),
        ("/a%20b.txt?q=/.x", ["file a b.txt"; 3]),
        ("/missing.css", [FALLBACK, FRONT, "404"]),
        ("/a.php", ["ran a.php", FRONT, "ran a.php"]),
        ("/LOUD.PHP", ["ran LOUD.PHP", FRONT, "ran LOUD.PHP"]),
        ("/missing.php", [FALLBACK, FRONT, "404"]),
        ("/a.php/x/y", ["ran a.php /x/y", FRONT, APP]),
        (
            "/front.php/x/y",
            ["ran front.php /x/y", "ran front.php /x/y", APP],
        ),
        ("/a.php/b.php/x", ["ran a.php /b.php/x", FRONT, APP]),
        ("/dir.php/b.php/x", ["ran dir.php/b.php /x", FRONT, APP]),
        ("/", [FALLBACK, FRONT, APP]),
        ("/both/", ["ran both/index.php", FRONT, APP]),
        ("/html/", ["file html/index.html", FRONT, APP]),
        ("/bare/", [FALLBACK, FRONT, APP]),
        ("/bare", [FALLBACK, FRONT, APP]),
        ("/both?x=1", ["moved to /both/?x=1", FRONT, APP]),
        ("/html", ["moved to /html/", FRONT, APP]),
        ("//both", ["moved to /both/", FRONT, APP]),
        ("/plain", ["file plain", FRONT, APP]),
        ("/no/such/page", [FALLBACK, FRONT, APP]),
        ("/a.css%00", ["404"; 3]),
        ("/%ff", ["ran index.php", "ran front.php", "file app.html"]),
        ("/.missing", ["ran index.php", "ran front.php", "404"]),
        ("/a.php/.x", ["ran a.php /.x", "ran front.php", "404"]),
    ]);
}

#[test]
fn dot_paths_are_hidden_except_well_known_files() {
    let hidden = [
        "/.env",
        "/%2eenv",
        "/%2Eenv",
        "/.git/config",
        "/bare/.hidden",
        "/bare%2f.hidden",
        "/./a.css",
        "/bare/../a.css",
        "/bare/%2e%2e/a.css",
        "/.well-known",
        "/.well-known/",
        "/.well-known/run.php",
        "/.well-known/run.php/x",
        "/.well-known/missing.PHP",
        "/.well-known/.hidden",
        "/.well-known/../a.css",
        "/bare/.well-known/x.txt",
    ];
    let mut rows = hidden.map(|target| (target, ["404"; 3])).to_vec();
    rows.extend([
        ("/%252e.txt", ["file %2e.txt"; 3]),
        (
            "/.well-known/security.txt",
            ["file .well-known/security.txt"; 3],
        ),
        (
            "/.well-known/acme/token",
            ["file .well-known/acme/token"; 3],
        ),
        ("/.well-known/missing", [FALLBACK, FRONT, APP]),
        ("/.well-known/missing.txt", [FALLBACK, FRONT, "404"]),
    ]);
    assert_routes(&rows);
}

#[test]
fn fallback_is_the_html_index_and_then_404_never_a_listing() {
    for (file, fallback) in [("index.html", "file index.html"), ("other.html", "404")] {
        let server = named_files(&[file, "bare/x.txt"]).start();
        assert_all(
            ["/", "/bare/", "/missing", "/missing.php"],
            fallback,
            |target| outcome(&server, target),
        );
    }
}

#[test]
fn directory_redirect_never_names_another_host() {
    let server =
        named_files(&["b.test/index.html", "\\b.test/index.html", "a b/index.html"]).start();
    assert_outcomes(
        &server,
        &[
            ("//b.test", "moved to /b.test/"),
            ("/%2Fb.test", "moved to /b.test/"),
            ("/%5Cb.test", "moved to /%5Cb.test/"),
            ("/\\b.test", "moved to /%5Cb.test/"),
            ("/a%20b", "moved to /a%20b/"),
        ],
    );
}

#[test]
fn entry_file_without_extension_keeps_traditional_routing() {
    let server = named_files(FILES).env("ENTRY_FILE", "plain").start();
    assert_outcomes(&server, &[("/a.php", "ran a.php"), ("/missing", FALLBACK)]);
}

#[test]
fn framework_entry_that_has_vanished_gives_404() {
    let server = named_files(FILES).env("ENTRY_FILE", "front.php").start();
    assert_eq!(outcome(&server, "/page"), FRONT);
    fs::remove_file(server.site().root().join("front.php")).unwrap();
    wait_until("a 404", || outcome(&server, "/page") == "404");
}

#[test]
fn entry_only_mode_answers_every_path_with_the_entry() {
    let site = named_files(FILES).build_site();
    for (entry, answer) in [("front.php", FRONT), ("app.html", APP)] {
        let server = start_entry_only(Server::builder(), &site, entry);
        let targets = [
            "/",
            "/a.css",
            "/a.php",
            "/.env",
            "/../x",
            "/.well-known/security.txt",
            "/front.php/x",
        ];
        assert_all(targets, answer, |target| outcome(&server, target));
    }
}

#[test]
fn entry_only_mode_resolves_once_and_ignores_access_rules_with_a_warning() {
    let builder = Server::builder()
        .fixture("inspect")
        .link("current.php", "inspect.php")
        .file("other.php", "other")
        .file(".oxphpdeny", "*")
        .env("PHP_DENY_PATHS", "**")
        .env("SYMLINK_ALLOW_PATHS", "../lib");
    let site = builder.build_site();
    let server = start_entry_only(builder.clone(), &site, "inspect.php");
    let seen = &server.get("/a/b.php").json()["server"];
    assert_eq!(seen["DOCUMENT_ROOT"], site.root().to_str().unwrap());
    assert_eq!(seen["SCRIPT_NAME"], "/inspect.php");
    assert_eq!(seen["REQUEST_URI"], "/a/b.php");
    for ignored in ["PHP_DENY_PATHS", "SYMLINK_ALLOW_PATHS", ".oxphpdeny"] {
        server.log().expect("WARN", ignored);
    }

    let server = start_entry_only(builder, &site, "current.php");
    site.link("current.php", "other.php");
    server.get("/").assert_contains("SCRIPT_NAME");
}

#[test]
fn entry_only_mode_needs_the_absolute_path_of_a_regular_file() {
    let site = named_files(FILES).build_site();
    for entry in [
        "".into(),
        "public/a.php".into(),
        site.root().join("dir.php"),
        site.root().join("missing.php"),
    ] {
        let builder = Server::builder()
            .env("DOCUMENT_ROOT", "off")
            .env("ENTRY_FILE", entry);
        builder
            .fail_to_start_on(&site)
            .expect("ERROR", "ENTRY_FILE");
    }
}
