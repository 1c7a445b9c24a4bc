//! Rule files as people write, save and change them.

use test_support::{Endpoint, assert_all};

use super::with_rules;

const CLEAN: &str = "# Notes\n<IfModule mod_rewrite.c>\nRewriteEngine On\nRewriteCond %{REQUEST_METHOD} =GET\n\
    RewriteRule ^old$ /new [R=301,L]\n</IfModule>\n<Files a.txt>\nOrder allow,deny\nDeny from all\n</Files>\nHeader set Seen yes\n";

#[test]
fn a_file_works_however_it_is_typed_and_saved() {
    let variants: [Vec<u8>; 13] = [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        format!("\u{feff}{}", CLEAN.replace("# Notes\n", "")).into(),
        CLEAN.to_lowercase().replace("=get", "=GET").into(),
        CLEAN
            .to_uppercase()
            .replace("OLD$ /NEW", "old$ /new")
            .replace("A.TXT", "a.txt")
            .replace("YES", "yes")
            .into(),
        CLEAN.replace(' ', "\t ").replace('\n', " \n\n\t").into(),
        CLEAN.replace('\n', "\n\u{a0}\u{a0}").into(),
        CLEAN
            .replace("^old$ /new", "\"^old$\" '/new'")
            .replace("a.txt", "\"a.txt\"")
            .into(),
        CLEAN
            .replace(" /new", " \\\r\n  /new")
            .replace("from ", "from \\\n")
            .into(),
        CLEAN
            .replace(',', ", ")
            .replace("from all", "from all # for now")
            .into(),
        [b"# Gr\xfc\xdfe\n", CLEAN.as_bytes()].concat(),
    ];
    let server = with_rules("").start();
    assert_all(0..variants.len(), [301, 403, 200], |folder| {
        server
            .site()
            .write(&format!("{folder}/.htaccess"), &variants[folder]);
        server.site().write(&format!("{folder}/b.txt"), "b");
        let get = |name| server.get(&format!("/{folder}/{name}"));
        [
            get("old").status,
            get("a.txt").status,
            get("b.txt").assert_header("seen", "yes").status,
        ]
    });
    assert_eq!(server.log().count(".htaccess"), 0);
}

#[test]
fn a_lone_hash_can_be_a_pattern_and_a_request_can_be_stamped() {
    let rules = "RewriteEngine On\nRewriteCond %{HTTP:Note} #\nRewriteRule ^ - [F]\nRequestHeader set X-Request-Start %t";
    let server = with_rules(rules)
        .file(
            "a.php",
            "<?php echo round(substr($_SERVER['HTTP_X_REQUEST_START'], 2) / 1e6 / time(), 3);",
        )
        .start();
    assert_eq!(server.get("/a.php").text(), "1");
    server
        .request("/")
        .header("Note: #1")
        .send()
        .assert_status(403);
}

#[test]
fn a_pattern_matches_the_bytes_that_were_saved() {
    let server =
        with_rules(&b"RedirectMatch 410 ^/caf\xe9$\nRedirectMatch 403 ^/caf\xc3\xa9$"[..]).start();
    server.get("/caf%E9").assert_status(410);
    server.get("/caf%C3%A9").assert_status(403);
}

#[test]
fn a_new_changed_or_removed_file_applies_to_the_next_request() {
    for revalidate in ["on", "off"] {
        let builder = test_support::Server::builder().file("a/b/c.txt", "c");
        let server = builder.env("STATIC_REVALIDATE", revalidate).start();
        let status = || server.get("/a/b/c.txt").status;
        for _ in 0..5 {
            assert_eq!(status(), 200);
            // Of one length, and within the precision of a timestamp.
            for code in [403, 410] {
                server
                    .site()
                    .write("a/.htaccess", format!("Redirect {code} /a"));
                assert_eq!(status(), code);
            }
            std::fs::remove_file(server.site().root().join("a/.htaccess")).unwrap();
        }
    }
}

#[test]
fn a_file_may_be_a_link_to_one_outside_the_root() {
    let builder = with_rules("").file("../shared.conf", "Require all denied");
    builder
        .link(".htaccess", "../shared.conf")
        .start()
        .get("/")
        .assert_status(403);
}

#[test]
fn settings_of_every_kind_take_effect_and_bad_ones_harm_nothing() {
    let rules = "php_value max_execution_time 1\nphp_value memory_limit 20M\nphp_value date.timezone Nowhere\n\
        php_value no.such_setting 1\nphp_value session.name OWN\nphp_flag session.auto_start on\nphp_value error_reporting 0";
    let server = with_rules("")
        .file("own/.htaccess", rules)
        .file(
            "own/a.php",
            "<?php echo ini_get('memory_limit'), session_name(), session_status();",
        )
        .file("own/endless.php", "<?php for (;;);")
        .workers(1)
        .start();
    for _ in 0..3 {
        assert_eq!(server.get("/own/a.php").text(), "20MOWN2");
        server
            .get("/")
            .assert_status(200)
            .assert_header("set-cookie", None);
    }
    server.get("/own/endless.php").assert_status(504);
}

#[test]
fn a_rule_file_raises_the_limit_on_uploads() {
    let script = "<?php echo strlen($_POST['a'] ?? '');";
    let builder = with_rules("")
        .file("a.php", script)
        .file("large/a.php", script);
    let server = builder
        .file("large/.htaccess", "php_value post_max_size 40M")
        .start();
    let post = |path| {
        server
            .request(path)
            .body(format!("a={}", "x".repeat(20 << 20)))
            .send()
    };
    assert_eq!(post("/large/a.php").text(), (20 << 20).to_string());
    post("/a.php").assert_status(413);
}
