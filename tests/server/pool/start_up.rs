//! A server that cannot work says why, and what to do about it.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use test_support::{Endpoint, Log, Server, Site, program, run};

use crate::privileges::Installation;
use crate::scenes::preloading;

const WORKER: &str = env!("CARGO_BIN_EXE_oxphp-worker");

/// Starts a copy of `oxphp` that has this `oxphp-worker` beside it.
fn fail_with_worker(worker: Option<&[u8]>) -> Log {
    let installation = Installation::new();
    let site = Site::builder().build();
    fs::remove_file(installation.worker()).unwrap();
    if let Some(bytes) = worker {
        let draft = site.write("../draft", bytes);
        run(Command::new("install")
            .arg(draft)
            .arg(installation.worker()));
    }
    installation.builder().fail_to_start_on(&site)
}

#[track_caller]
fn assert_one_error_names(log: &Log, words: &[&str]) {
    let line = log.expect("ERROR", words[0]);
    for word in words {
        assert!(line.contains(word), "no `{word}` in {}", line.raw);
    }
}

#[test]
fn blocked_openat2_is_named_with_its_usual_causes() {
    for error in ["ENOSYS", "EPERM"] {
        let log = (Server::builder().executable(program("strace")))
            .arg("--output=/dev/null")
            .arg(&format!("--inject=openat2:error={error}"))
            .arg(env!("CARGO_BIN_EXE_oxphp"))
            .fail_to_start();
        let line = log.expect("ERROR", "openat2");
        assert!(line.contains(error) && line.contains("Linux 5.6"), "{log}");
    }
}

#[test]
fn missing_php_library_is_named_with_its_package() {
    let mut worker = fs::read(WORKER).unwrap();
    // The first occurrence is in the list of needed libraries.
    let at = worker.windows(7).position(|bytes| bytes == b"\0libphp");
    worker[at.expect("the worker links libphp")..][..7].copy_from_slice(b"\0libqhp");
    let log = fail_with_worker(Some(&worker));
    assert_one_error_names(&log, &["PHP library", "libqhp", "libphp-embed"]);
}

#[test]
fn php_library_of_another_version_is_refused() {
    let site = Site::builder().build();
    let source = site.write("../newer.c", "int php_version_id(void) { return 90103; }");
    let library = source.with_extension("so");
    run(Command::new(program("cc"))
        .args(["-shared", "-o"])
        .args([&library, &source]));
    let log = (Server::builder().env("LD_PRELOAD", library)).fail_to_start_on(&site);
    assert_one_error_names(
        &log,
        &["built for PHP 8.", "is PHP 9.1", "Build oxphp again"],
    );
}

#[test]
fn missing_worker_executable_is_named_with_its_place() {
    assert_one_error_names(&fail_with_worker(None), &["oxphp-worker", "beside oxphp"]);
}

#[test]
fn worker_of_another_version_is_refused() {
    let log = fail_with_worker(Some(b"#!/bin/sh\necho 0.0.0-other\n"));
    let ours = env!("CARGO_PKG_VERSION");
    assert_one_error_names(&log, &["oxphp-worker", "0.0.0-other", ours, "Install both"]);
}

#[test]
fn busy_port_is_named_with_its_variable() {
    let occupant = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = occupant.local_addr().unwrap().to_string();
    let log = Server::builder().env("LISTEN_ADDR", &addr).fail_to_start();
    assert_one_error_names(&log, &[&addr, "in use", "LISTEN_ADDR"]);
}

#[test]
fn broken_preload_script_is_named_with_its_line() {
    let log = preloading(Server::builder(), "<?php\n\nfunction (").fail_to_start();
    assert_eq!(log.expect("ERROR", "preload.php").fields["php_line"], 3);
    log.expect("ERROR", "opcache.preload");
}

#[test]
fn large_values_may_use_huge_pages() {
    let script = r#"<?php
        $large = str_repeat('x', 8 << 20);
        echo json_encode([
            str_contains(file_get_contents('/proc/self/status'), "THP_enabled:\t1"),
            (bool) preg_match('/^VmFlags:.* hg/m', file_get_contents('/proc/self/smaps')),
        ]);"#;
    let server = Server::builder().file("x.php", script).start();
    let in_kernel = std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists();
    assert_eq!(
        server.get("/x.php").text(),
        format!("[{in_kernel},{in_kernel}]")
    );
}
