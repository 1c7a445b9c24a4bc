//! A `.oxphpdeny` that might not mean what its author thinks stops start-up.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use test_support::{Server, Site, assert_all, program, run};

use super::sites::{MIB, assert_outcomes, named_files};

#[track_caller]
fn assert_refused(site: &Site, entry: &str, detail: &str) {
    let log = Server::builder()
        .env("ENTRY_FILE", entry)
        .fail_to_start_on(site);
    log.expect(
        "ERROR",
        &format!("{}{detail}", site.root().join(".oxphpdeny").display()),
    );
}

#[test]
fn a_bad_rule_is_reported_with_its_line() {
    let site = named_files(&["front.php"]).build_site();
    let too_long = "a".repeat(129);
    let rules = [
        &too_long,
        " leading",
        "\tleading",
        "tab\t",
        "a//b",
        "a\\/b",
        "a\0b",
        "!>a",
        ">",
        ">  ",
        "[a/b]",
        "[+-9]",
        "[[:alpha:]]",
        "[a\\b]",
        "[é]",
        "[z-a]",
        "[a-c-e]",
        "[!a]",
        "> [^A-Z]",
    ];
    assert_all(rules, (), |rule| {
        site.write(".oxphpdeny", format!("# note\r\n\n{rule}\nfine\n"));
        assert_refused(&site, "front.php", ": line 3: ");
    });
}

#[test]
fn entry_rules_need_an_entry_script() {
    let site = named_files(&["app.html"])
        .file(".oxphpdeny", "a\n> b")
        .build_site();
    for entry in ["", "app.html"] {
        assert_refused(&site, entry, ": line 2: ");
    }
}

#[test]
fn an_unusable_file_is_reported_by_its_path() {
    type Spoil = fn(&Site);
    let ways: [(&str, Spoil); 6] = [
        ("a dangling link", |site| site.link(".oxphpdeny", "missing")),
        ("a directory", |site| drop(site.write(".oxphpdeny/x", ""))),
        ("a pipe", |site| {
            drop(run(
                Command::new(program("mkfifo")).arg(site.root().join(".oxphpdeny"))
            ))
        }),
        ("too large", |site| {
            drop(site.write(".oxphpdeny", "\n".repeat(MIB + 1)))
        }),
        ("not UTF-8", |site| {
            drop(site.write(".oxphpdeny", b"caf\xe9"))
        }),
        ("too many rules", |site| {
            drop(site.write(".oxphpdeny", "a\n".repeat(257)))
        }),
    ];
    assert_all(ways, (), |(_, spoil)| {
        let site = Site::builder().build();
        spoil(&site);
        assert_refused(&site, "", "");
    });
}

#[test]
fn an_unreadable_file_is_never_skipped() {
    let site = named_files(&["a.txt"])
        .file(".oxphpdeny", "a.txt")
        .build_site();
    let path = site.root().join(".oxphpdeny");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o000)).unwrap();
    if fs::read(&path).is_ok() {
        // Root reads it all the same, before giving up its rights.
        assert_outcomes(&Server::builder().start_on(&site), &[("/a.txt", "404")]);
    } else {
        assert_refused(&site, "", "");
    }
}

#[test]
fn a_file_just_within_the_limits_loads() {
    let longest = "a".repeat(128);
    let rules = format!("{}!{longest}\n> {longest}\n![!a]\n", "b\n".repeat(253));
    let padding = "\n".repeat(MIB - rules.len());
    let server = named_files(&["front.php"])
        .env("ENTRY_FILE", "front.php")
        .file(".oxphpdeny", rules + &padding)
        .start();
    server
        .log()
        .expect("INFO", "loaded 256 rules (253 deny, 1 entry, 2 allow)");
}
