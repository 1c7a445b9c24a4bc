//! What PHP 8.5 adds to a request's state, and asks of a server.

use std::process::Command;

use test_support::{Server, Site, json, program, wait_until};

use super::stage::{failing, output, park, run};

const FAIL: &str = "function fail_with($secret) { trigger_fatal(); }
    function trigger_fatal() { eval('class Twice {} class Twice {}'); }
    class Noisy { function __destruct() { mark('destructed'); } }";

#[test]
fn the_backtrace_of_a_fatal_error_stays_with_its_request() {
    let builder = failing(FAIL).ini("zend.exception_ignore_args = 0");
    let server = builder.start();
    let show = "@trigger_error('own'); reply(error_get_last()['trace'] ?? null);";
    let parked = park(
        &server,
        "@trigger_error('own'); PARK; reply(error_get_last()['trace'] ?? null);",
    );
    let at_shutdown = "register_shutdown_function(function () {
        mark('trace', json_encode(error_get_last()['trace']));
        @trigger_error('later');
    });";
    run(
        &server,
        &format!("{at_shutdown} fail_with(['password', new Noisy]);"),
    )
    .assert_status(500);
    assert!(server.site().mark("trace").unwrap().contains("fail_with"));
    assert_eq!(parked.resume().json(), json!(null));
    assert_eq!(run(&server, show).json(), json!(null));
    output(&server, "error_clear_last(); gc_collect_cycles();");
    assert_eq!(server.site().mark("destructed"), None);
}

#[test]
fn each_worker_gives_its_heap_a_key_of_its_own() {
    let site = Site::builder().build();
    let spy = r#"#include <stdio.h>
        void php_child_init(void) { FILE *log = fopen(MARK, "a"); fputs("x", log); fclose(log); }"#;
    let mark = format!("{:?}", site.dir().join("signals/forks.mark"));
    let source = site.write("../spy.c", spy.replace("MARK", &mark));
    let library = source.with_extension("so");
    test_support::run(
        Command::new(program("cc"))
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &source]),
    );
    let builder = Server::builder().workers(3).env("LD_PRELOAD", library);
    let _server = builder.start_on(&site);
    wait_until("three calls", || {
        site.mark("forks").as_deref() == Some("xxx")
    });
}
