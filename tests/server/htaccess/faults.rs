//! What a file that cannot be read, or not understood, does to its folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use test_support::{Endpoint, assert_all, run};

use super::with_rules;

#[test]
fn a_protection_that_is_not_understood_closes_its_folder_and_names_its_line() {
    let faults = [
        "Require group admins",
        "Require host example.com",
        "Require ip 10.0.0.300",
        "Require not ip 10.0.0.1",
        "Requier all denied",
        "Deny form all",
        "Dney from all",
        "Deny from crawler.example.com",
        "Order sideways",
        "AuthType Digest",
        "AuthLDAPURL ldap://localhost/",
        "SSLRequireSSL",
        "Include more.conf",
        "RewriteRule (secret - [F]",
        "RewriteRule secret - [FORBID]",
        "RewriteCond ${blocked:%{REMOTE_ADDR}} .",
        "RedirectMatch 404 [",
        "SetEnvIf User-Agent ( bad",
        "php_flag engine",
        "<FilesMatch (>\nRequire all denied\n</FilesMatch>",
        "<If \"%{NO_SUCH_THING} == 1\">\nRequire all denied\n</If>",
        "<Directory /srv>\nRequire all denied\n</Directory>",
        "<Files a.txt>\nRequire all denied",
        "<IfModule mod_other.c>\nRequire all denied",
        "</Files>",
        "D\0e\0n\0y\0",
    ];
    let server = with_rules("").start();
    assert_all(faults.iter().enumerate(), [500; 2], |(folder, fault)| {
        server
            .site()
            .write(&format!("{folder}/.htaccess"), format!("# Mine\n{fault}\n"));
        server
            .site()
            .write(&format!("{folder}/in/.htaccess"), "Require all granted");
        server
            .site()
            .write(&format!("{folder}/in/a.txt"), "private");
        let statuses =
            ["a.txt", "in/a.txt"].map(|it| server.get(&format!("/{folder}/{it}")).status);
        server.wait_for_log(&format!("/public/{folder}/.htaccess: line 2: "));
        statuses
    });
    server.get("/").assert_status(200);
    assert_eq!(server.log().count("its folder gets 500"), faults.len());
}

#[test]
fn a_file_that_cannot_be_read_closes_its_folder_until_it_can() {
    let server = with_rules("")
        .file("locked/.htaccess", "")
        .file("folder/.htaccess/a", "")
        .file("pipe/a", "")
        .file("link/a", "")
        .link("link/.htaccess", "nowhere")
        .start();
    let root = server.site().root();
    run(Command::new("mkfifo").arg(root.join("pipe/.htaccess")));
    let lock = |mode| {
        fs::set_permissions(root.join("locked/.htaccess"), Permissions::from_mode(mode)).unwrap()
    };
    lock(0);
    assert_all(["locked", "folder", "pipe", "link"], 500, |folder| {
        let status = server.get(&format!("/{folder}/a")).status;
        server.wait_for_log(&format!("/{folder}/.htaccess: "));
        status
    });
    lock(0o644);
    server.get("/locked/a").assert_status(200);
}

const UNKNOWN: &str = "FileETag None\nIndexIgnore *\nAddOutputFilterByType DEFLATE text/html\nServerSignature Off\n\
    CheckSpelling On\nCheckSpelling Off\nHeader twist A b\n<IfModule mod_security.c>\nSecRule a b\n</IfModule>\nHeader set A b";

#[test]
fn tuning_is_skipped_in_silence_and_other_unknowns_with_one_warning() {
    let server = with_rules(UNKNOWN).start();
    for _ in 0..3 {
        server.get("/").assert_status(200).assert_header("a", "b");
    }
    let log = server.log();
    log.expect(
        "WARN",
        ".htaccess: line 5: CheckSpelling: the directive is not understood; it is skipped",
    );
    log.expect("WARN", ".htaccess: line 7: Header: ");
    assert_eq!(log.count(".htaccess"), 2);
}

#[test]
fn the_check_lists_every_fault_and_warning() {
    let builder = with_rules(UNKNOWN).file("a/b/c/.htaccess", "\n\nRequire group admins");
    let output = (builder.clone().arg("config").arg("--check"))
        .command(&builder.build_site())
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<_> = text.lines().filter(|it| it.contains(".htaccess")).collect();
    assert!(!output.status.success() && lines.len() == 3, "{text}");
    assert!(
        lines[0].starts_with("  - ") && lines[0].contains("/a/b/c/.htaccess: line 3: Require: "),
        "{text}"
    );
    assert!(
        lines[1].starts_with("  ! ") && lines[1].contains("line 5: CheckSpelling"),
        "{text}"
    );
}
