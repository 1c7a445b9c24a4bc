//! What PHP finds in its environment.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use tempfile::TempDir;
use test_support::{Collector, Endpoint, Otlp, Server, is_root, run};

use crate::twins::small_site;

const SNOOPS: &str = "<?php phpinfo();
    $prototype = posix_getppid();
    $supervisor = explode(' ', file_get_contents(\"/proc/$prototype/stat\"))[3];
    foreach ([$prototype, $supervisor] as $pid) @readfile(\"/proc/$pid/environ\");";

#[test]
fn no_credential_of_the_servers_reaches_php() {
    let collector = Collector::start(Otlp::Http);
    let server = (Server::builder()
        .exporting_to(&collector)
        .file("index.php", SNOOPS))
    .env(
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        collector.url.replace("://", "://me:hunter2@"),
    )
    .env("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2")
    .env("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "key=hunter2")
    .env("PROFILER_AUTH_TOKEN", "hunter2")
    .start();
    let page = server.get("/").assert_contains("OTEL_ENABLED=true");
    assert!(!page.text().contains("hunter2"));
    collector.trace_of(&page);
    assert_eq!(collector.header_values("key")[0], "hunter2");
}

#[test]
fn the_key_of_an_applications_own_sdk_reaches_it() {
    let builder = Server::builder().file(
        "index.php",
        "<?php echo getenv('OTEL_EXPORTER_OTLP_HEADERS');",
    );
    let server = builder
        .env("OTEL_EXPORTER_OTLP_HEADERS", "key=theirs")
        .start();
    assert_eq!(server.get("/").text(), "key=theirs");
}

#[test]
fn home_and_user_are_the_serving_users() {
    let code = "$user = posix_getpwuid(posix_geteuid());
        var_export(array_map('getenv', ['HOME', 'USER', 'LOGNAME']) === [$user['dir'], $user['name'], $user['name']]);";
    let bare = Server::builder().file("index.php", format!("<?php {code}"));
    let from_a_login =
        (bare.clone().env("HOME", "/root").env("USER", "root")).env("LOGNAME", "root");
    for builder in [Some(bare), is_root().then_some(from_a_login)]
        .into_iter()
        .flatten()
    {
        let server = builder.start();
        assert_eq!(server.get("/").text(), "true");
        assert_eq!(
            run(builder.command(server.site()).args(["-r", code])),
            "true"
        );
    }
}

#[test]
fn a_home_that_belongs_to_the_serving_user_stays() {
    let builder = Server::builder().file("index.php", "<?php echo getenv('HOME');");
    let site = builder.build_site();
    let server = builder.env("HOME", site.dir()).start_on(&site);
    assert_eq!(server.get("/").text(), site.dir().to_str().unwrap());
}

#[test]
fn laravel_gets_a_log_level_that_it_knows() {
    let site = small_site("$seen = getenv('LOG_LEVEL');").build();
    for (level, seen) in [("trace", "debug"), ("notice", "notice")] {
        let builder = Server::builder()
            .env("LOG_LEVEL", level)
            .env("RUST_LOG", "info");
        let server = builder.start_preset("laravel", &site);
        assert_eq!(server.get("/").json(), seen);
        assert_eq!(server.log().count("LOG_LEVEL"), 0);
    }
}

/// Only root can give the stand-in a group that the server's user lacks.
#[test]
fn mail_goes_through_a_setgid_sendmail() {
    // /tmp is often mounted without setgid.
    let spool = TempDir::with_prefix_in("oxphp-test-", "/var/tmp").unwrap();
    let (sendmail, drop) = (spool.path().join("sendmail"), spool.path().join("maildrop"));
    let group = ["--group", "daemon"].into_iter().filter(|_| is_root());
    std::fs::set_permissions(spool.path(), PermissionsExt::from_mode(0o755)).unwrap();
    run(Command::new("install")
        .args(group.clone())
        .args(["--mode=2755", "/usr/bin/tee"])
        .arg(&sendmail));
    run(Command::new("install")
        .args(group)
        .args(["--mode=730", "-d"])
        .arg(&drop));
    let letter = drop.join("letter");
    let server = Server::builder()
        .file(
            "index.php",
            "<?php var_export(mail('ann@example.test', 'Hello', 'A letter'));",
        )
        .ini(&format!(
            "sendmail_path = \"{} {} > /dev/null\"",
            sendmail.display(),
            letter.display()
        ))
        .start();
    assert_eq!(server.get("/").text(), "true");
    assert!(
        std::fs::read_to_string(&letter)
            .unwrap()
            .contains("A letter")
    );
    assert_eq!(
        letter.metadata().unwrap().gid(),
        sendmail.metadata().unwrap().gid()
    );
}
