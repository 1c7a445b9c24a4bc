//! Why a process gives way to a new one, as its scripts see it.

use test_support::{Endpoint, Server, ServerBuilder, json};

use super::stage::{begin, failing, output, pid, run};

const WORKER: &str = "OxPHP\\Server\\Worker::current()";

/// Each process leaves its reason for ending as a mark.
fn reporting() -> ServerBuilder {
    failing(&format!(
        "register_shutdown_function(fn () => mark('reason-' . getmypid(), json_encode({WORKER}->exitReason())));"
    ))
}

/// Checks that the process `old` ends for `reason`, and that a new one serves.
#[track_caller]
fn assert_recycled(server: &Server, old: i32, reason: &str) {
    assert_recycled_times(server, old, reason, 1);
}

#[track_caller]
fn assert_recycled_times(server: &Server, old: i32, reason: &str, times: u64) {
    let given = server.site().wait_for_mark(&format!("reason-{old}"));
    assert_eq!(given, json!(reason).to_string());
    let next = run(
        server,
        &format!("reply([getmypid(), {WORKER}->requestCount()]);"),
    )
    .json();
    assert_ne!(next[0], old);
    assert_eq!(next[1], 1);
    let series = format!("oxphp_worker_recycles_by_reason_total{{reason=\"{reason}\"}}");
    server.wait_for_metric(&series, times);
    assert_eq!(server.metric("oxphp_worker_recycles_total"), times);
}

/// Waits for a warning that does not come from a script and is not the count of failures.
#[track_caller]
fn assert_warns_of(server: &Server, cause: &str) {
    test_support::wait_until(&format!("a warning about {cause}"), || {
        let mut lines = server.log().lines.into_iter();
        lines.any(|line| line.level == "WARN" && line.contains(cause))
    });
}

#[test]
fn heap_over_the_limit_recycles_after_the_request_and_a_passing_peak_does_not() {
    let server = reporting().env("WORKER_MAX_MEMORY_MIB", "16").start();
    let old = pid(&server);
    let allocate = "$size = 20 << 20; $block = str_repeat('x', $size); echo getmypid();";
    assert_eq!(output(&server, allocate), old.to_string());
    let leak = format!("{allocate} $GLOBALS['leak'] = $block;");
    assert_eq!(output(&server, &leak), old.to_string());
    assert_recycled(&server, old, "max_memory");
}

#[test]
fn schedule_exit_recycles_after_the_request() {
    let server = reporting().start();
    let old = pid(&server);
    let code =
        format!("{WORKER}->scheduleExit(); oxphp_usleep(1000); echo {WORKER}->exitReason();");
    assert_eq!(output(&server, &code), "scheduled");
    assert_recycled(&server, old, "scheduled");
}

#[test]
fn schedule_exit_in_every_request_runs_the_current_code_each_time() {
    let source = |version| {
        format!("<?php oxphp_worker(function () {{ {WORKER}->scheduleExit(); echo {version}; }});")
    };
    let server = (failing("").bootstrap(&source(0)))
        .ini("opcache.enable = 0")
        .start();
    // The process that answers next may have booted before the edit, but not the one after it.
    for version in 1..=3 {
        let draft = server.site().write("draft", source(version));
        std::fs::rename(&draft, draft.with_file_name("worker.php")).unwrap();
        server.get("/").assert_status(200);
        assert_eq!(server.get("/").text(), version.to_string());
    }
}

#[test]
fn exception_does_not_break_a_run_of_three_fatal_errors() {
    let server = reporting().start();
    let old = pid(&server);
    for code in ["fatal();", "throw new Exception();", "fatal();", "fatal();"] {
        run(&server, code).assert_status(500);
    }
    assert_recycled(&server, old, "error");
}

#[test]
fn opcache_restart_recycles() {
    let server = reporting().start();
    let old = pid(&server);
    output(&server, "opcache_reset();");
    // The first successor boots while the old process holds the cache, and so must go as well.
    assert_recycled_times(&server, old, "scheduled", 2);
}

#[test]
fn memory_lost_inside_an_internal_function_recycles() {
    let server = reporting().start();
    let old = pid(&server);
    // The array that array_map() is building is known to its C frame alone.
    let code = "mark('lost-in', getmypid());
        array_map(fn ($size) => $size ? str_repeat('x', $size) : fatal(), [8 << 20, 0]);";
    run(&server, code).assert_status(500);
    assert_recycled(&server, old, "scheduled");
    assert_warns_of(&server, "cut short");
}

#[test]
fn memory_limit_holds_after_each_out_of_memory_error() {
    let server = reporting().ini("memory_limit = 16M").start();
    for greedy in [
        "$size = 20 << 20; str_repeat('x', $size);",
        "for ($i = 0; $i < 300_000; $i++) $list[] = str_repeat('x', 100) . $i;",
        "function descend($depth) { $depth && descend($depth - 1); } descend(500_000);",
    ] {
        run(&server, greedy).assert_status(500);
        run(
            &server,
            "$size = 20 << 20; echo strlen(str_repeat('x', $size));",
        )
        .assert_status(500);
        let modest = "$size = 8 << 20; echo strlen(str_repeat('x', $size)) >> 20;";
        assert_eq!(output(&server, modest), "8", "after {greedy}");
    }
}

#[test]
fn heap_that_stays_over_memory_limit_after_an_out_of_memory_error_recycles() {
    let server = reporting().ini("memory_limit = 16M").start();
    let old = pid(&server);
    let code =
        "ini_set('memory_limit', '32M'); while (true) $GLOBALS['leak'][] = random_bytes(1 << 16);";
    run(&server, code).assert_status(500);
    assert_recycled(&server, old, "scheduled");
    assert_warns_of(&server, "memory_limit");
}

#[test]
fn request_ended_inside_a_curl_callback_recycles() {
    let server = reporting().file("a.txt", "text").start();
    let old = pid(&server);
    let code = format!(
        "$GLOBALS['curl'] = $curl = curl_init('{}');
        curl_setopt($curl, CURLOPT_WRITEFUNCTION, fn () => fatal()); curl_exec($curl);",
        server.url("/a.txt")
    );
    run(&server, &code).assert_status(500);
    assert_recycled(&server, old, "scheduled");
    assert_warns_of(&server, "cURL");
}

#[test]
fn request_ended_where_the_engine_cannot_be_repaired_recycles() {
    let cycle = "gc_collect_cycles();
        $cycle = new class { public $self; function __destruct() { fatal(); } };
        $cycle->self = $cycle; unset($cycle); gc_collect_cycles();";
    let class = "spl_autoload_register(fn () => fatal()); class Child extends Missing {}";
    let sort = "(new ArrayObject([2, 1]))->uasort(fn () => fatal());";
    for (code, place) in [
        (cycle, "cycle collector"),
        (class, "class declaration"),
        (sort, "SPL container"),
        ("require_once 'once.php';", "included only once"),
    ] {
        let server = reporting().file("once.php", "<?php fatal();").start();
        let old = pid(&server);
        run(&server, code).assert_status(500);
        assert_recycled(&server, old, "scheduled");
        assert_warns_of(&server, place);
    }
}

#[test]
fn requests_left_after_the_drain_time_of_a_recycle_get_503() {
    let server = reporting().env("DRAIN_TIMEOUT_SECONDS", "1").start();
    let old = pid(&server);
    let mut endless = begin(
        &server,
        &format!("{WORKER}->scheduleExit(); oxphp_sleep(600);"),
    );
    endless.read_response().assert_status(503);
    assert_recycled(&server, old, "scheduled");
}
