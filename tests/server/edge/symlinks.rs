//! Links may not lead out of the document root, unless the operator says so.

use test_support::{Server, ServerBuilder, assert_all, wait_until};

use super::sites::{assert_outcomes, named_files, outcome};

fn linked() -> ServerBuilder {
    named_files(&[
        "a.txt",
        "a.php",
        "../shared/b.txt",
        "../shared/b.php",
        "../shared/index.php",
        "../shared-not/c.txt",
        "../one.txt",
        "../public-not/d.txt",
    ])
    .link("inside.txt", "a.txt")
    .link("inside.php", "a.php")
    .link("round-trip.txt", "../public/a.txt")
    .link("shared", "../shared")
    .link("b.php", "../shared/b.php")
    .link("c.txt", "../shared-not/c.txt")
    .link("d.txt", "../public-not/d.txt")
    .link("one.txt", "../one.txt")
    .link("loop.txt", "loop.txt")
}

#[test]
fn links_work_inside_the_root_only() {
    let server = linked().start();
    server
        .site()
        .link("absolute.txt", server.site().root().join("a.txt"));
    assert_all(
        ["/inside.txt", "/round-trip.txt", "/absolute.txt"],
        "file a.txt",
        |target| outcome(&server, target),
    );
    assert_eq!(outcome(&server, "/inside.php"), "ran a.php");
    let escapes = [
        "/shared/b.txt",
        "/shared/b.php",
        "/shared/",
        "/b.php",
        "/b.php/x",
        "/d.txt",
        "/one.txt",
        "/loop.txt",
    ];
    assert_all(escapes, "404", |target| outcome(&server, target));
    let line = server.wait_for_log("Blocked request: resolved path escapes document root");
    assert!(line.contains("SYMLINK_ALLOW_PATHS"), "{line:?}");
}

#[test]
fn an_escaping_link_gives_404_and_not_the_fallback() {
    for entry in ["", "index.php"] {
        let server = linked()
            .file("index.php", "fallback")
            .env("ENTRY_FILE", entry)
            .start();
        assert_outcomes(&server, &[("/one.txt", "404"), ("/shared/b.txt", "404")]);
    }
}

#[test]
fn allowed_paths_open_themselves_and_what_is_below() {
    let site = linked().build_site();
    let allowed = format!(
        "../shared, shared ,{}",
        site.dir().join("one.txt").display()
    );
    let server = Server::builder()
        .env("SYMLINK_ALLOW_PATHS", allowed)
        .start_on(&site);
    assert_outcomes(
        &server,
        &[
            ("/shared/b.txt", "file ../shared/b.txt"),
            ("/b.php", "ran ../shared/b.php"),
            ("/one.txt", "file ../one.txt"),
            ("/c.txt", "404"),
        ],
    );
}

#[test]
fn the_entry_file_and_the_root_itself_may_be_links() {
    for (entry, answer) in [
        ("b.php", "ran ../shared/b.php"),
        ("../shared/b.php", "ran ../shared/b.php"),
        ("one.txt", "file ../one.txt"),
    ] {
        let server = linked().env("ENTRY_FILE", entry).start();
        assert_eq!(outcome(&server, "/page"), answer);
    }
    let server = linked()
        .link("../current", "public")
        .env("DOCUMENT_ROOT", "current")
        .start();
    assert_outcomes(
        &server,
        &[
            ("/a.txt", "file a.txt"),
            ("/a.php", "ran a.php"),
            ("/one.txt", "404"),
        ],
    );
}

#[test]
fn swapping_a_served_file_for_a_link_gains_nothing() {
    let server = linked().ini("opcache.enable = 0").start();
    for (name, target) in [("a.txt", "../one.txt"), ("a.php", "../shared/b.php")] {
        let path = format!("/{name}");
        let before = outcome(&server, &path);
        assert!(before.ends_with(name), "{before}");
        server.site().link(name, target);
        wait_until("a 404", || {
            let now = outcome(&server, &path);
            assert!(now == before || now == "404", "{path} gave {now}");
            now == "404"
        });
    }
}

#[test]
fn missing_and_sweeping_allowed_paths_stop_start_up() {
    let site = linked()
        .link("to-tmp", "/tmp")
        .link("to-dev", "/dev")
        .build_site();
    let entries = [
        "missing",
        "/",
        "/var",
        "/home",
        "/srv",
        "/usr",
        "/usr/",
        "/tmp",
        "/root",
        "/etc",
        "/etc/ssl",
        "/proc",
        "/proc/self/cwd",
        "/sys",
        "/dev",
        "/dev/null",
        "to-tmp",
        "to-dev",
        "../..",
    ];
    assert_all(entries, (), |entry| {
        let builder = Server::builder().env("SYMLINK_ALLOW_PATHS", entry);
        builder
            .fail_to_start_on(&site)
            .expect("ERROR", "SYMLINK_ALLOW_PATHS");
    });
}
