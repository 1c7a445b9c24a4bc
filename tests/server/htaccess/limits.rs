//! Large rule files, and rules that would never finish.

use test_support::{Endpoint, assert_all};

use super::{with_rewriting, with_rules};

#[test]
fn an_endless_or_explosive_rule_gets_500_and_is_named() {
    let slow = "RewriteCond %{REQUEST_URI} (a+)+$ [OR]\n".repeat(5000)
        + "RewriteCond a b\nRewriteRule ^ - [F]";
    let rules = [
        (
            "RewriteRule ^(.*)$ x$1",
            "line 2: the rules have rewritten the path more than 10 times",
        ),
        (
            "RewriteRule ^ - [N]",
            "line 2: the rule has started the list again 1000 times",
        ),
        (
            "RewriteRule ^(.*)$ $1$1 [N]",
            "line 2: the rule has added more than 16 KiB to the path",
        ),
        (
            "RewriteRule ^ - [E=A:x%{ENV:A}%{ENV:A},N]",
            "line 2: the rule makes a text of more than 128 KiB",
        ),
        (
            "RewriteRule ^ x?a%{QUERY_STRING} [QSA,N]",
            "line 2: the rule makes a text of more than 128 KiB",
        ),
        (
            "RewriteRule ^(.*)$ x$1 [E=$1:1,N,DPI]",
            "line 2: the rules set more than 500 variables",
        ),
        (
            "RewriteRule ^(a|a|a|aa)+$ - [F]",
            "line 2: the pattern needs more than ten million steps",
        ),
        (
            "<FilesMatch ^(a|a|a|aa)+$>\n</FilesMatch>",
            "line 2: the pattern needs more than ten million steps",
        ),
        (&slow, "line 5003: the rules have taken more than 200 ms"),
    ];
    let server = with_rules("").expect_error(".htaccess: line ").start();
    assert_all(
        rules.iter().enumerate().map(|(folder, it)| (folder, it.1)),
        500,
        |(folder, message)| {
            server.site().write(
                &format!("{folder}/.htaccess"),
                format!("RewriteEngine On\n{}", rules[folder].0),
            );
            // `(a+)+$` gets through this within the limit of one search.
            let status = server.get(&format!("/{folder}/{}!", "a".repeat(17))).status;
            server.wait_for_log(&format!("/{folder}/.htaccess: {message}"));
            status
        },
    );
    server.get("/").assert_status(200);
}

#[test]
fn work_that_is_spread_over_positions_flags_or_conditions_counts_too() {
    let flags = format!("RewriteRule ^ - [N{}]", ",E=a:%{TIME}".repeat(60_000));
    let rules = [
        "RewriteCond %{QUERY_STRING} (a|a){17}[bc]\nRewriteRule ^ - [F]",
        &flags,
    ];
    let server = with_rules("").expect_error(".htaccess: line ").start();
    assert_all(0..rules.len(), 500, |folder| {
        server.site().write(
            &format!("{folder}/.htaccess"),
            format!("RewriteEngine On\n{}", rules[folder]),
        );
        server
            .get(&format!("/{folder}/?{}", "a".repeat(8000)))
            .status
    });
}

#[test]
fn ordinary_patterns_cope_with_a_long_query() {
    let patterns = [
        r".*union.*select",
        r"^.*(\.|<)x.*",
        r"(<|%3C)([^s]*s)+cript",
        r"[^=]+\.exe",
        r"(\w+)=end$",
    ];
    let conditions = patterns
        .map(|it| format!("RewriteCond %{{QUERY_STRING}} {it} [NC,OR]\n"))
        .concat();
    let server = with_rewriting(&format!("{conditions}RewriteCond a b\nRewriteRule ^ - [F,E=NAME:%1]\nHeader always set Name %{{NAME}}e")).start();
    let query = format!("/?{}", format!("union={}&", "ab".repeat(500)).repeat(8));
    server.get(&query).assert_status(200);
    let name = "n".repeat(2000);
    server
        .get(&format!("{query}{name}=end"))
        .assert_status(403)
        .assert_header("name", &*name);
}

#[test]
fn php_settings_are_limited_over_all_sections() {
    let section = format!(
        "<Files *>\nphp_value user_agent {}\n</Files>\n",
        "a".repeat(10_000)
    );
    let server = with_rules(section.repeat(2))
        .expect_error("more than 16 KiB of PHP settings")
        .start();
    server.get("/index.php").assert_status(500);
}

#[test]
fn a_repeated_group_matches_a_long_path() {
    let server = with_rewriting("RewriteRule ^(a|b|/)*$ - [G]").start();
    server.get(&"/ab".repeat(2500)).assert_status(410);
}

#[test]
fn a_file_of_the_size_that_security_plugins_write_works() {
    let agents =
        (0..2000).map(|it| format!("RewriteCond %{{HTTP_USER_AGENT}} ^bot{it}$ [NC,OR]\n"));
    let addresses = (0..2000).map(|it| format!("Deny from 10.{}.{}.0/24\n", it / 250, it % 250));
    let moves = (0..2000).map(|it| format!("Redirect 301 /old/{it} /new/{it}\n"));
    let last = "RewriteCond %{HTTP_USER_AGENT} ^last$\nRewriteRule ^ - [F]\n".to_owned();
    let server = with_rewriting(
        &agents
            .chain([last])
            .chain(addresses)
            .chain(moves)
            .collect::<String>(),
    )
    .start();
    server.get("/").assert_status(200);
    server
        .request("/")
        .header("User-Agent: Bot1999")
        .send()
        .assert_status(403);
    server
        .get("/old/1999")
        .assert_header("location", &*server.url("/new/1999"));
}

#[test]
fn a_file_beyond_a_limit_closes_its_folder() {
    let files = [
        ("#".repeat((1 << 20) + 1), "larger than 1 MiB"),
        (
            "Deny from 10.0.0.1\n".repeat(20_001),
            "line 20001: there are more than 20000 directives",
        ),
        (
            "<IfModule mod_dir.c>\n".repeat(10_000),
            "line 33: sections are nested more than 32 deep",
        ),
        (
            format!("Require expr {}true", "(!".repeat(100_000)),
            "line 1: Require: the expression is nested more than 32 deep",
        ),
    ];
    let server = with_rules("").start();
    assert_all(0..files.len(), 500, |folder| {
        server
            .site()
            .write(&format!("{folder}/.htaccess"), &files[folder].0);
        let status = server.get(&format!("/{folder}/")).status;
        server.wait_for_log(&format!("/{folder}/.htaccess: {}", files[folder].1));
        status
    });
}
