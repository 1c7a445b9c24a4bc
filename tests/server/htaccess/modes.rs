//! `HTACCESS`, and what rule files do in each way of serving.

use test_support::{Endpoint, Routing, Server, assert_all, assert_table};

use super::{ECHO, with_rewriting, with_rules};

#[test]
fn refusals_apply_in_every_mode() {
    with_rewriting("RewriteRule \\.log$ - [F]\nRedirectMatch 404 ^/hidden\n<Files *.sql>\nRequire all denied\n</Files>")
        .file("private/.htaccess", "Deny from all")
        .file("private/a.pdf", "a")
        .file("private/a.php", ECHO)
        .file("a.sql", "a")
        .file("a.txt", "a")
        .in_every_mode(|server| {
            let rows = [
                ("/private/a.pdf", 403),
                ("/private/a.php", 403),
                ("/private/missing", 403),
("/private", 403),
                ("//private/%61.pdf", 403),
                ("/a.sql", 403),
                ("/a.log", 403),
                ("/hidden.txt", 404),
                ("/a.txt", 200),
                ("/index.php", 200),
            ];
            assert_table(rows, |path| server.get(path).status);
        });
}

const SHAPING: &str = "RewriteCond %{HTTPS} off\nRewriteRule ^secure https://example.com/ [R,L]\nRewriteRule ^secure/no - [F]\n\
    RewriteRule ^b.php$ a.php?from=b [L]\nHeader set Seen yes\nRequestHeader set Seen yes\nSetEnv SEEN yes\nRedirect /moved.php /a.php";
const SEEN: &str =
    "<?php echo $_SERVER['QUERY_STRING'], $_SERVER['SEEN'] ?? '', $_SERVER['HTTP_SEEN'] ?? '';";

#[test]
fn with_an_entry_file_nothing_but_refusals_applies() {
    let builder = with_rewriting(SHAPING)
        .file("b.php", SEEN)
        .file("moved.php", SEEN)
        .file("secure.php", SEEN);
    builder.in_modes(
        |mode| mode.routing != Routing::Traditional,
        |server| {
            for path in ["/b.php?own", "/moved.php?own", "/secure.php?own"] {
                assert_eq!(
                    server
                        .get(path)
                        .assert_status(200)
                        .assert_header("seen", None)
                        .text(),
                    "own"
                );
            }
            server.get("/secure/no").assert_status(403);
        },
    );
}

#[test]
fn with_an_entry_file_all_rules_can_be_turned_on() {
    let builder = with_rewriting(SHAPING)
        .file("a.php", SEEN)
        .file("b.php", SEEN);
    builder.env("HTACCESS", "On").in_every_routing(|server| {
        let response = server.get("/b.php?own").assert_header("seen", "yes");
        assert_eq!(response.text(), "from=byesyes");
        server
            .get("/moved.php")
            .assert_header("location", &*server.url("/a.php"));
    });
}

#[test]
fn rules_can_be_turned_off_or_down() {
    let builder = with_rules("Redirect /a.txt /b/a.txt\nRedirect gone /b.txt")
        .file("a.txt", "a")
        .file("b.txt", "b");
    assert_table(
        [
            ("on", [302, 410]),
            ("protect", [200, 410]),
            ("off", [200, 200]),
        ],
        |mode| {
            let server = builder.clone().env("HTACCESS", mode).start();
            ["/a.txt", "/b.txt"].map(|path| server.get(path).status)
        },
    );
}

#[test]
fn a_file_that_rules_lead_away_from_is_not_sent_in_protect_mode() {
    let rules = "RewriteRule ^ https://example.com%{REQUEST_URI} [R,L]\nRewriteRule ^(a/.*) gate.php/$1 [L]\n\
        RewriteRule ^b/ denied.html [L]\nRewriteRule ^c/ /login [R,L]\nRedirectMatch ^/d/ /login\nRewriteRule ^e/x.png$ e/x.webp [L]";
    let files = [
        "a/x.png",
        "b/x.png",
        "b/index.html",
        "c/x.png",
        "d/x.png",
        "e/x.png",
        "e/x.webp",
        "denied.html",
        "gate.php",
    ];
    let builder =
        (files.into_iter()).fold(with_rewriting(rules), |builder, it| builder.file(it, it));
    let server = builder.clone().env("ENTRY_FILE", "index.php").start();
    assert_all(
        ["/a/x.png", "/b/x.png", "/c/x.png", "/d/x.png"],
        "ran /index.php []",
        |it| server.get(it).text(),
    );
    assert_eq!(server.get("/e/x.png").text(), "e/x.png");

    let server = builder
        .file("b/x.php", "")
        .env("HTACCESS", "protect")
        .start();
    let rows = [
        ("/b/x.png", 404),
        ("/b/x.php", 404),
        ("/b/", 404),
        ("/b/none", 200),
        ("/gate.php", 200),
    ];
    assert_table(rows, |path| server.get(path).status);
}

#[test]
fn a_path_that_cannot_be_rewritten_is_still_refused_in_protect_mode() {
    let rules = "RewriteCond %{REQUEST_FILENAME} !-f\nRewriteRule ^(.*)$ index.php/$1 [L]\nRedirectMatch 403 ^/admin";
    let server = with_rewriting(rules).env("ENTRY_FILE", "index.php").start();
    let long = format!("/admin/{}", "a".repeat(17_000));
    assert_all(["/admin/x", "/admin/x%3F", &long], 403, |path| {
        server.get(path).status
    });
}

#[test]
fn an_entry_file_in_a_folder_has_that_folders_protection() {
    let builder = Server::builder()
        .file("app/index.php", ECHO)
        .file("app/.htaccess", "Require all denied");
    builder
        .env("ENTRY_FILE", "app/index.php")
        .start()
        .get("/page")
        .assert_status(403);
}

#[test]
fn rewriting_that_was_written_for_another_folder_breaks_nothing_in_protect_mode() {
    let rules = "RewriteBase /old/\nRewriteCond %{REQUEST_FILENAME} !-f\nRewriteRule ^(.*)$ index.php/$1 [L]";
    let server = with_rewriting(rules).env("ENTRY_FILE", "index.php").start();
    server.get("/page").assert_contains("ran /index.php");
    server.get("/why%3F").assert_contains("ran /index.php");
}

#[test]
fn a_worker_is_guarded_by_the_rules_for_index_php() {
    let server = with_rules("<Files *.php>\nRequire all denied\n</Files>\n<Files index.php>\nRequire method GET\n</Files>")
        .worker("echo 'ran';")
        .start();
    server.get("/page").assert_contains("ran");
    server
        .request("/page")
        .method("DELETE")
        .send()
        .assert_status(403);
}

#[test]
fn a_missing_path_that_no_rule_claims_goes_to_the_roots_index() {
    let server = with_rewriting("RewriteRule ^assets/ - [L]\nRewriteRule ^old$ nowhere [L]")
        .file("empty/a.txt", "")
        .start();
    let rows = [
        ("/page", 200),
        ("/empty/", 200),
        ("/empty", 200),
        ("/assets/a.css", 404),
        ("/old", 404),
    ];
    assert_table(rows, |path| server.get(path).status);
}

#[test]
fn a_file_that_rules_call_encoded_is_not_compressed_again() {
    let server = with_rules("AddEncoding gzip .z\nAddType text/css .z\n<Files b.css>\nHeader set Content-Encoding gzip\n</Files>")
        .file("a.css.z", "a".repeat(5000))
        .file("b.css", "a".repeat(5000))
        .start();
    for path in ["/a.css.z", "/b.css"] {
        let response = server
            .request(path)
            .header("Accept-Encoding: br, gzip")
            .send();
        assert_eq!(
            response
                .assert_header("content-encoding", "gzip")
                .body
                .len(),
            5000
        );
    }
}
