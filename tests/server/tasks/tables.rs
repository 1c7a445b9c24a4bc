//! The tables of `fixtures/tasks`, from each kind of dispatcher.

use test_support::{Endpoint, ServerBuilder};

use super::{assert_rows, count, pool, wait_until_idle};

fn check(builder: ServerBuilder, target: &str) {
    for server in builder.classic_and_resident() {
        assert_rows(&server.get(target).text());
        wait_until_idle(&server);
        assert_eq!(count(&server, "stranded"), 0);
    }
}

fn cached() -> ServerBuilder {
    pool().ini("opcache.file_update_protection=0")
}

#[test]
fn closures_and_application_code_with_opcache() {
    check(cached(), "/closures.php");
}

#[test]
fn closures_and_application_code_without_opcache() {
    check(pool().ini("opcache.enable=0"), "/closures.php");
}

#[test]
fn closures_of_preloaded_code() {
    let preload = "<?php opcache_compile_file(__DIR__ . '/lib/library.php');";
    let builder = (cached().file("preload.php", preload))
        .ini("opcache.preload=${DOCUMENT_ROOT}/preload.php")
        .ini("opcache.preload_user=root");
    assert_rows(&builder.start().get("/closures.php").text());
}

#[test]
fn values() {
    check(pool().ini("memory_limit=256M"), "/values.php");
}

#[test]
fn awaits() {
    check(pool(), "/awaits.php");
}

#[test]
fn what_a_task_finds() {
    let builder = (pool().expect_error("broken task")).expect_error("Allowed memory size");
    check(builder, "/inside.php?a=1");
}

#[test]
fn cancellation() {
    check(pool(), "/cancelling.php");
}

#[test]
fn cancellation_of_hooked_waits_and_optimized_code() {
    let builder = cached().env("RUNTIME_HOOKS", "all");
    check(builder, "/cancelling.php?hooked");
}

#[test]
fn cancellation_of_machine_code() {
    let builder = (cached().ini("opcache.jit=tracing")).ini("opcache.jit_buffer_size=16M");
    assert_rows(&builder.start().get("/cancelling.php").text());
}
