//! One OPcache for all workers, and its restarts.

use test_support::{Endpoint, Server, json, wait_until};

use crate::scenes::{assert_serves, hold, php, pool, preloading, running};

#[test]
fn file_compiled_by_one_worker_is_a_hit_in_another() {
    let code =
        "$cached = opcache_is_script_cached(__DIR__ . '/hold.php'); reply([$cached, getmypid()]);";
    let server = running(code)
        .workers(2)
        .ini("opcache.enable_cli = 0")
        .start();
    assert_eq!(server.get("/test.php").json()[0], false);
    let compiler = hold(&server, "compiled");
    let seen = server.get("/test.php").json();
    assert_eq!(seen[0], true);
    assert_ne!(seen[1], compiler.worker.pid);
    compiler.release();
}

#[test]
fn opcache_enable_turns_the_cache_off() {
    let server = running("reply(opcache_get_status());")
        .ini("opcache.enable = 0")
        .ini("opcache.enable_cli = 1")
        .start();
    assert_eq!(server.get("/test.php").json(), false);
}

#[test]
fn preload_runs_once_and_leaves_functions_and_classes() {
    let preload = "<?php file_put_contents(__DIR__ . '/signals/preloads.mark', 'x', FILE_APPEND);
        function preloaded() {} class Preloaded {} const PRELOADED = 1;";
    let code =
        "reply([function_exists('preloaded'), class_exists('Preloaded'), defined('PRELOADED')]);";
    let server = preloading(running(code).workers(2), preload).start();
    for gate in ["first", "second"] {
        let other = hold(&server, gate);
        assert_eq!(server.get("/test.php").json(), json!([true, true, false]));
        other.release();
    }
    assert_eq!(server.site().mark("preloads").unwrap(), "x");
}

#[test]
fn jit_compiles_hot_code_and_does_not_outrun_the_deadline() {
    let code =
        "$free = fn () => opcache_get_status(false)['jit']['buffer_free']; $before = $free();
        for ($sum = $i = 0; $i < 100000; $i++) $sum += $i;
        reply([opcache_get_status(false)['jit']['on'], $free() < $before, $sum]);";
    let server = running(code)
        .file(
            "endless.php",
            "<?php set_time_limit(1); for ($i = 0; ; $i ^= 1);",
        )
        .ini("opcache.jit = tracing")
        .ini("opcache.jit_buffer_size = 16M")
        .expect_error("Maximum execution time")
        .start();
    assert_eq!(
        server.get("/test.php").json(),
        json!([true, true, 4_999_950_000u64])
    );
    server.get("/endless.php").assert_status(504);
}

/// The server learns of restarts from requests, so this sends some while it waits.
#[track_caller]
fn serve_until_logged(server: &Server, text: &str) {
    wait_until(text, || {
        assert_serves(server);
        server.log().find(text).is_some()
    });
}

#[test]
fn restart_waits_for_running_requests_with_a_warning_and_kills_none() {
    let server = running("opcache_reset();")
        .workers(2)
        .ini("opcache.force_restart_timeout = 1")
        .start();
    let holder = hold(&server, "old-cache");
    server.get("/test.php").assert_status(200);
    serve_until_logged(&server, "holders");
    // Stock OPcache would kill the holder from a request that starts this late.
    for _ in 0..20 {
        assert_serves(&server);
    }
    let log = server.log();
    assert_eq!(log.expect("WARN", "holders").fields["holders"], 1);
    let scheduled = log.expect("INFO", "OPcache restart scheduled");
    assert_eq!(scheduled.fields["reason"], "opcache_reset()");
    assert_eq!(log.count("OPcache restart done"), 0);

    holder.release();
    serve_until_logged(&server, "OPcache restart done");
    let log = server.log();
    let waited = &log.expect("INFO", "OPcache restart done").fields["waited_ms"];
    assert!(waited.as_u64().unwrap() >= 1000, "{waited}");
    assert_eq!(log.count("OPcache restart scheduled"), 1);
}

#[test]
fn full_cache_restarts_with_its_reason_in_a_pool_of_one() {
    // Compiles ever new files and discards them, until the cache gives up.
    let fill = "for ($i = 0; !opcache_get_status(false)['restart_pending']; $i++) {
        $file = sys_get_temp_dir() . \"/$i.php\";
        file_put_contents($file, '<?php return \"' . str_pad($i, $_GET['size'], 'x') . '\";');
        include $file;
        opcache_invalidate($file, true);
    }";
    for (size, reason) in [(500_000, "out of memory"), (10_000, "hash overflow")] {
        let server = pool(1)
            .file("fill.php", php(fill))
            .ini("opcache.memory_consumption = 16")
            .ini("opcache.interned_strings_buffer = 0")
            .ini("opcache.max_accelerated_files = 200")
            .start();
        server
            .get(&format!("/fill.php?size={size}"))
            .assert_status(200);
        serve_until_logged(&server, "OPcache restart done");
        let scheduled = server.wait_for_log("OPcache restart scheduled");
        assert_eq!(scheduled.fields["reason"], reason);
    }
}
