//! No way of compiling or calling a function gets past its decorators.

use std::process::Command;

use test_support::{Endpoint, Server, assert_all, program, run};

use super::{PRELUDE, site};
use crate::command_line::Ended;
use crate::scenes::preloading;

const CACHED: &str = "opcache.file_update_protection=0\nopcache.protect_memory=1";
pub const EAGER_JIT: &str = "opcache.file_update_protection=0\nopcache.jit_buffer_size=16M
    opcache.jit_hot_func=2\nopcache.jit_hot_loop=2\nopcache.jit_hot_return=2
    opcache.jit_hot_side_exit=2";

/// In a classic server, the second request finds the files compiled.
fn assert_rows(server: &Server) {
    let targets = ["/check.php?register=first", "/check.php"];
    assert_all(targets, "right", |target| server.get(target).text());
}

#[test]
fn hooks_run_in_every_mode() {
    site().ini(CACHED).in_every_routing(assert_rows);
}

#[test]
fn hooks_run_without_opcache() {
    assert_rows(&site().ini("opcache.enable=0").start());
}

#[test]
fn hooks_run_under_each_jit() {
    for mode in ["tracing", "function"] {
        let server = (site().ini(EAGER_JIT).ini(&format!("opcache.jit={mode}")))
            .file("jit.php", "<?php echo opcache_get_status()['jit']['on'];")
            .start();
        assert_eq!(server.get("/jit.php").text(), "1");
        assert_rows(&server);
    }
}

#[test]
fn hooks_run_in_preloaded_code_but_preloading_registers_none() {
    let preload = "<?php set_include_path(__DIR__ . '/public:' . get_include_path());
        require 'helpers.php'; require 'decorators.php'; require 'targets.php'; require 'rows.php';
        try { register(); } catch (Error $error) { mark('refused', $error->getMessage()); }";
    let script = "<?php echo ordinary(), constant_result(), Seen::take();
        register(); echo ' ', check_rows();";
    let server = preloading(site().file("a.php", script), preload).start();
    assert_all(["/a.php"; 2], "plain1 right", |url| server.get(url).text());
    assert!(
        server
            .site()
            .wait_for_mark("refused")
            .contains("preloading")
    );
}

#[test]
fn a_registration_in_the_bootstrap_lasts() {
    let boot = format!("{PRELUDE} register(); require 'targets.php'; require 'rows.php';");
    let worker = site().worker_after(&boot, "echo check_rows(1);");
    for builder in [worker.clone(), worker.snapshot()] {
        let server = builder.start();
        assert_all(["/"; 2], "right", |url| server.get(url).text());
    }
}

#[test]
fn hooks_run_on_the_command_line_with_a_file_cache_that_plain_php_has_filled() {
    let site = site().build_site();
    let cache = format!("opcache.file_cache={}", site.tmp().display());
    let options = [
        "opcache.enable_cli=1",
        "opcache.file_cache_only=1",
        "opcache.file_update_protection=0",
        &cache,
    ]
    .map(|option| ["-d", option]);
    run(Command::new(program("php"))
        .args(options.as_flattened())
        .arg(site.root().join("targets.php")));
    let count_caches = || site.tmp().read_dir().unwrap().count();
    let foreign = count_caches();
    assert!(foreign > 0);
    assert_all(["first", "last"], "right", |registration| {
        let mut command = Server::builder().command(&site);
        command.arg("run").args(options.as_flattened());
        Ended::of(command.arg(site.root().join("check.php")).arg(registration)).text()
    });
    assert_eq!(count_caches(), foreign + 1);
}

#[test]
fn hooks_run_in_code_that_is_given_as_an_argument() {
    let site = site().build_site();
    let code =
        "require 'decorators.php'; register(); #[Note] function f() {} f(); echo Seen::take();";
    let mut command = Server::builder().command(&site);
    let ended = Ended::of(command.current_dir(site.root()).args(["-r", code]));
    assert_eq!(ended.text(), "n( n)");
}
