//! What the rules of `.oxphpdeny` match.

use test_support::Endpoint;
use test_support::{ServerBuilder, assert_all, assert_table};

use super::sites::{assert_outcomes, named_files, outcome};

fn with_rules(rules: &str, files: &[&str]) -> ServerBuilder {
    named_files(files)
        .file(".oxphpdeny", rules)
        .env("PHP_DENY_FALLBACK", "403")
}

/// Checks the rules of all rows in one file. A row has rules, then the paths that they deny and
/// the paths that they leave alone, both separated by spaces.
#[track_caller]
fn assert_rules(rows: &[(&str, &str, &str)]) {
    let rules: Vec<&str> = rows.iter().map(|(rules, ..)| *rules).collect();
    let server = with_rules(&rules.join("\n"), &["index.php"]).start();
    let cases = rows.iter().flat_map(|(rules, denied, open)| {
        [(denied, "403"), (open, "ran index.php")]
            .into_iter()
            .flat_map(move |(paths, answer)| {
                paths
                    .split_whitespace()
                    .map(move |path| ((rules, path), answer))
            })
    });
    assert_table(cases, |(_, path)| outcome(&server, path));
}

#[test]
fn comments_blanks_and_escapes() {
    assert_rules(&[
        ("# comment\n\n   ", "", "/%23%20comment /comment"),
        ("trimmed   ", "/trimmed", "/trimmed%20"),
        ("kept\\ ", "/kept%20", "/kept"),
        ("\\#hash", "/%23hash", "/hash"),
        ("\\!bang", "/!bang", "/bang"),
        ("\\>angle", "/%3Eangle", "/angle"),
        ("{a,b}.txt", "/%7Ba,b%7D.txt", "/a.txt"),
        ("open{", "/open%7B", "/open"),
    ]);
}

#[test]
fn slashes_anchor_a_rule_or_limit_it_to_directories() {
    assert_rules(&[
        (
            "any",
            "/any /any/ /any/x /x/y/any /x%2Fany //any /%61ny",
            "/anyone /many",
        ),
        ("dir/", "/dir/ /dir/x/y /x/dir/y", "/dir"),
        (
            "below/*",
            "/below/x /below/x/y",
            "/below /below/ /x/below/y",
        ),
        ("/top", "/top /top/x", "/x/top"),
        ("in/ner", "/in/ner /in%2fner/x", "/x/in/ner"),
    ]);
    assert_rules(&[("*", "/a /a/b", "/ //")]);
}

#[test]
fn wildcards_and_classes() {
    assert_rules(&[
        ("*.sql", "/a.sql /x/a.sql /a.sql/ /a.sql/x", "/a.sqlx"),
        ("/s*r", "/sr /star", "/s/r"),
        ("/q?q", "/qaq", "/qq /q/q /q%C3%A9q"),
        ("/w??w", "/w%C3%A9w", "/waw"),
        ("/c[a-c]", "/cb /cB", "/cd"),
        ("/n[!0-9]n", "/nan", "/n1n /n/n"),
        ("/m[^0-9]m", "/mam", "/m1m /m/m"),
        ("**/lead/x", "/lead/x /a/b/lead/x", "/lead/y"),
        ("mid/**/x", "/mid/x /mid/a/b/x", "/a/mid/x"),
        ("tail/**", "/tail/a /tail/a/b", "/tail"),
        ("three/***/x", "/three/x /three/a/b/x", "/three/y"),
        ("/d**e", "/de /dxe", "/d/e"),
    ]);
}

#[test]
fn last_match_wins_but_a_denied_directory_stays_closed() {
    assert_rules(&[
        ("*.log\n!keep.log", "/a.log /KEEP.log", "/keep.log"),
        ("!early.bak\n*.bak", "/early.bak", ""),
        ("closed/\n!closed/a.txt", "/closed/a.txt", ""),
        ("ajar/*\n!ajar/a.txt", "/ajar/b.txt", "/ajar/a.txt"),
        ("file\n!file/", "/file /file/", ""),
    ]);
}

#[test]
fn deny_rules_fold_case_and_look_alikes() {
    assert_rules(&[
        ("Secret", "/secret /SECRET /%C5%BFecret", ""),
        ("pass", "/pa%C3%9F /pa%E1%BA%9E", ""),
        ("maß", "/mass /MASS /ma%C3%9F", ""),
        ("key", "/%E2%84%AAey", ""),
        (
            "ff-fi-fl-ffi-ffl-st-st",
            "/%EF%AC%80-%EF%AC%81-%EF%AC%82-%EF%AC%83-%EF%AC%84-%EF%AC%85-%EF%AC%86",
            "",
        ),
        ("a;b`", "/a%CD%BEb%E1%BF%AF", ""),
        ("é", "/%C3%A9", "/%C3%89"),
        ("*.ini\n!s.ini", "/%C5%BF.ini", "/s.ini"),
    ]);
}

#[test]
fn rules_cover_files_scripts_and_indexes_by_their_request_path() {
    let files = ["a.sql", "s.php", "admin/index.php", "t.php"];
    let server = with_rules("*.sql\n/s.php\nadmin/\nt.php\n!t.php/", &files)
        .link("alias.txt", "a.sql")
        .start();
    let denied = [
        "/a.sql",
        "/missing.sql",
        "/s.php",
        "/s.php/x",
        "/t.php/x",
        "/admin",
        "/admin/",
    ];
    assert_all(denied, "403", |target| outcome(&server, target));
    assert_outcomes(
        &server,
        &[("/alias.txt", "file a.sql"), ("/.oxphpdeny", "404")],
    );
}

#[test]
fn entry_rules_send_existing_files_to_the_entry_script() {
    let files = [
        "front.php",
        "up/a.txt",
        "up/open.txt",
        "up/early.key",
        "up/late.pem",
        "up/lifted.pem",
        "b.txt",
        "c.txt",
        "D.txt",
    ];
    let rules = "*.key\n> up/\n*.pem\n!lifted.pem\n!up/open.txt\n>b.txt\n>  d.txt";
    let server = with_rules(rules, &files)
        .env("ENTRY_FILE", "front.php")
        .start();
    let routed = [
        "/up/a.txt",
        "/up/open.txt",
        "/up/lifted.pem",
        "/b.txt",
        "/D.txt",
    ];
    assert_all(routed, "ran front.php", |target| outcome(&server, target));
    assert_outcomes(
        &server,
        &[
            ("/up/early.key", "403"),
            ("/up/late.pem", "403"),
            ("/c.txt", "file c.txt"),
        ],
    );
    server
        .log()
        .expect("INFO", "loaded 7 rules (2 deny, 3 entry, 2 allow) from ");
}

#[test]
fn a_comment_after_a_rule_is_reported() {
    let server = with_rules("# a # b\nc\\ \\#d\n*.sql # dumps\n", &[]).start();
    let log = server.log();
    let warning = log.expect("WARN", "# is part of the pattern");
    assert!(warning.contains("line 3"), "{log}");
}

#[test]
fn a_file_with_any_line_ends_works_and_is_logged() {
    let rules = "\u{feff}a.txt\r\n\r\n# note\r*.log \r\n!keep.log\r\n";
    let server = with_rules(rules, &["a.txt", "keep.log"])
        .env("LOG_LEVEL", "debug")
        .start();
    assert_outcomes(
        &server,
        &[
            ("/a.txt", "403"),
            ("/b.log", "403"),
            ("/keep.log", "file keep.log"),
        ],
    );
    assert_eq!(
        server.wait_for_log("request denied by .oxphpdeny").level,
        "DEBUG"
    );
    let log = server.log();
    let path = server.site().root().join(".oxphpdeny");
    log.expect(
        "INFO",
        &format!(
            "loaded 3 rules (2 deny, 0 entry, 1 allow) from {}",
            path.display()
        ),
    );
    assert_eq!(
        log.lines
            .iter()
            .filter(|line| line.message == "oxphpdeny rule")
            .count(),
        3
    );
}

#[test]
fn paths_too_costly_to_match_get_404() {
    let path = |segments, length| format!("/{}", "a".repeat(length)).repeat(segments);
    for (rules, too_costly) in [("secret", "404"), ("!open", "ran index.php")] {
        let server = with_rules(rules, &["index.php"]).start();
        let rows = [
            ((64, 1), "ran index.php"),
            ((65, 1), too_costly),
            ((60, 30), "ran index.php"),
            ((60, 40), too_costly),
        ];
        assert_table(rows, |(segments, length)| {
            outcome(&server, &path(segments, length))
        });
    }
}

#[test]
fn a_file_in_a_folder_applies_to_that_folder() {
    let names = [
        "a.csv",
        "shop/a.csv",
        "shop/deep/a.csv",
        "shop/open.csv",
        "shop/a.sql",
        "shop/run.php",
        "shop/deep/run.php",
        "broken/a.txt",
        "later/a.txt",
    ];
    let server = super::sites::named_files(&names)
        .file(".oxphpdeny", "*.sql")
        .file(
            "shop/.oxphpdeny",
            "\u{feff}*.csv\r\n!open.csv\r\n!a.sql\r\n/run.php\r\n",
        )
        .file("broken/.oxphpdeny", "[")
        .start();
    let rows = [
        ("/a.csv", "file a.csv"),
        ("/shop/a.csv", "404"),
        ("/shop/deep/A.CSV", "404"),
        ("/shop/deep/a.csv", "404"),
        ("/shop/open.csv", "file shop/open.csv"),
        ("/shop/a.sql", "404"),
        ("/shop/run.php/x", "404"),
        ("/shop/deep/run.php", "ran shop/deep/run.php"),
        ("/broken/a.txt", "404"),
        ("/later/a.txt", "file later/a.txt"),
    ];
    super::sites::assert_outcomes(&server, &rows);
    server.log().expect("WARN", "broken/.oxphpdeny: line 1");
    server.site().write("later/.oxphpdeny", "*");
    test_support::wait_until("the new file to apply", || {
        server.get("/later/a.txt").status == 404
    });
}
