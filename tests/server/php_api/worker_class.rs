//! `OxPHP\Server\Worker`, and the request object in worker mode.

use std::time::{SystemTime, UNIX_EPOCH};

use test_support::{Endpoint, Server, Value, json};

use super::request_object::on_the_command_line;
use crate::scenes::{pool, preloading, running};

/// Leaves in `$seen` what holds in every mode, and what the mode decides.
const OBSERVE: &str = r"$worker = OxPHP\Server\Worker::current();
    $failure = function ($try) { try { $try(); } catch (Throwable $error) { return $error; } };
    $rss = $worker->rss();
    $ballast = str_repeat(md5((string) $rss), 1 << 19);
    preg_match('/VmRSS:\s*(\d+)/', file_get_contents('/proc/self/status'), $kib);
    $seen = [
        'always' => [
            $worker === $worker::current(),
            $worker->id() === oxphp_worker_id(),
            abs($worker->memoryUsage() - memory_get_usage()) < 4096,
            abs($worker->rss() - $kib[1] * 1024) < 4 << 20,
            $failure(fn () => new $worker()) instanceof Error,
            ($error = $failure(fn () => clone $worker))::class . ': ' . $error->getMessage(),
        ],
        'mode' => [$worker::isWorkerMode(), $worker->maxMemoryBytes(), $worker->requestCount()],
        'start' => $worker->startTime(),
    ];";

const OUTSIDE_WORKER_MODE: &str = r"$worker->scheduleExit();
    $error = $failure(fn () => $worker->serve(h: fn () => null));
    $seen['exit'] = [$worker->isExitScheduled(), $worker->exitReason(), $error::class, get_parent_class($error)];
    echo json_encode($seen);";

fn now() -> f64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    now.unwrap().as_secs_f64()
}

#[track_caller]
fn assert_observed(seen: &Value, not_before: f64, mode: Value) {
    let refusal = r"Error: Cloning OxPHP\Server\Worker is not allowed";
    assert_eq!(
        seen["always"],
        json!([true, true, true, true, true, refusal])
    );
    assert_eq!(seen["mode"], mode);
    assert!(
        (not_before..now()).contains(&seen["start"].as_f64().unwrap()),
        "{seen}"
    );
}

#[test]
fn outside_worker_mode_it_describes_the_process_and_neither_serves_nor_exits() {
    let (code, before) = (format!("{OBSERVE} {OUTSIDE_WORKER_MODE}"), now());
    let server = running(&code).env("WORKER_MAX_MEMORY_MIB", "64").start();
    let seen = [
        on_the_command_line(&code),
        server.get("/test.php").json(),
        server.get("/test.php").json(),
    ];
    let thrown = r"OxPHP\Server\Exception\InvalidServeContextException";
    for (count, seen) in seen.iter().enumerate() {
        assert_observed(seen, before, json!([false, 0, count]));
        assert_eq!(
            seen["exit"],
            json!([false, null, thrown, "RuntimeException"])
        );
    }
    assert_eq!(seen[1]["start"], seen[2]["start"]);
}

#[test]
fn in_worker_mode_it_serves_counts_and_schedules_its_replacement() {
    let bootstrap = format!(
        r"<?php require_once 'helpers.php'; $booted = OxPHP\Server\Worker::current();
        $booted->serve(function () use ($booted) {{
            {OBSERVE}
            if (isset($_GET['exit'])) {{ $worker->scheduleExit(); $worker->scheduleExit(); }}
            reply($seen + ['exit' => [$worker === $booted, $worker->isExitScheduled(), $worker->exitReason()]]);
        }});
        mark('left', (string) $booted->exitReason());"
    );
    let before = now();
    let server = pool(1)
        .bootstrap(&bootstrap)
        .env("WORKER_MAX_MEMORY_MIB", "64")
        .start();
    let first = server.get("/").json();
    assert_observed(&first, before, json!([true, 64 << 20, 1]));
    assert_eq!(first["exit"], json!([true, false, null]));

    let before_exit = now();
    let second = server.get("/?exit").json();
    assert_observed(&second, before, json!([true, 64 << 20, 2]));
    assert_eq!(second["exit"], json!([true, true, "scheduled"]));
    assert_eq!(server.site().wait_for_mark("left"), "scheduled");
    assert_observed(
        &server.get("/").json(),
        before_exit,
        json!([true, 64 << 20, 1]),
    );
}

#[test]
fn the_exit_reason_names_the_memory_limit_or_repeated_errors() {
    let bootstrap = r"<?php require_once 'helpers.php'; $worker = OxPHP\Server\Worker::current();
        $worker->serve(function () {
            isset($_GET['grow']) ? $GLOBALS['kept'] = str_repeat(uniqid(), 1 << 20) : eval('function mark() {}');
        });
        mark((string) $worker->exitReason());";
    let builder = pool(1)
        .bootstrap(bootstrap)
        .env("WORKER_MAX_MEMORY_MIB", "8");
    let server = builder.expect_error("Cannot redeclare").start();
    server.get("/?grow").assert_status(200);
    server.site().wait_for_mark("max_memory");
    for _ in 0..3 {
        server.get("/").assert_status(500);
    }
    server.site().wait_for_mark("error");
}

const THROWN: &str = "function thrown($try) {
    try { $try(); } catch (Throwable $error) { return basename(strtr($error::class, '\\\\', '/')); }
}";

#[test]
fn the_bootstrap_has_no_request_and_objects_do_not_outlive_theirs() {
    let boot = format!("{THROWN} $idle = thrown('oxphp_http_request'); $kept = [];");
    let handler = "global $idle, $kept; $stale = array_map('thrown', $kept);
        session_start(); $r = oxphp_http_request();
        $kept = [$r->path(...), $r->query(...), $r->body(...), $r->files(...), $r->startTime(...),
            $r->attributes()->all(...), $r->session()->all(...), $r->file('f')->tmpPath(...)];
        reply([$idle, array_unique(array_map('thrown', $kept)), array_unique($stale)]);";
    let server = pool(1).worker_after(&boot, handler).start();
    let file = server.site().write("../upload", "x");
    let send = || server.request("/").upload("f", &file).send().json();
    assert_eq!(send(), json!(["WorkerIdleException", [null], []]));
    assert_eq!(
        send(),
        json!(["WorkerIdleException", [null], ["NoActiveRequestException"]])
    );
}

#[test]
fn overlapping_requests_each_see_their_own_input_and_attributes() {
    let handler = "global $last; $r = oxphp_http_request(); $name = $r->query('name');
        $other = $last ? thrown($last->path(...)) : null; $last = $r;
        $r->attributes()->set($name, 1);
        park_at_gate($name);
        reply([$other, $r->attributes()->all(), $r->payload(), $r->cookie('c'), $r->header('x-name'),
            file_get_contents($r->file('f')->tmpPath()), oxphp_http_request()->query()]);";
    let server = pool(1).worker_after(THROWN, handler).start();
    let rows = [
        ("ann", "POST", None),
        ("bob", "PUT", Some("NoActiveRequestException")),
    ];
    let pending = rows.map(|(name, method, _)| {
        let file = server.site().write(&format!("../{name}"), name);
        let request = (server.request(&format!("/?name={name}")).method(method))
            .headers(&[&format!("Cookie: c={name}"), &format!("X-Name: {name}")]);
        let pending = request.part("p", name).upload("f", &file).spawn();
        server.site().wait_for_arrival(name);
        pending
    });
    for ((name, _, other), pending) in rows.into_iter().zip(pending) {
        server.site().open_gate(name);
        let expected = json!([other, {name: 1}, {"p": name}, name, name, name, {"name": name}]);
        assert_eq!(pending.finish().json(), expected);
    }
}

#[test]
fn nothing_is_kept_of_a_request_even_if_it_is_stored_after_its_end() {
    let bootstrap = "<?php require_once 'helpers.php';
        class Counted { static $alive = 0; function __construct() { self::$alive++; } function __destruct() { self::$alive--; } }
        $store = fn () => oxphp_http_request()->attributes()->set('a', new Counted());
        while (frankenphp_handle_request(function () use ($store) { echo Counted::$alive; $store(); })) {
            $store();
        }";
    let server = Server::builder().workers(1).bootstrap(bootstrap).start();
    for _ in 0..3 {
        assert_eq!(server.get("/").text(), "0");
    }
}

#[test]
fn a_preload_script_has_no_request_and_leaves_no_worker_object_behind() {
    let preload = format!(
        r"<?php {THROWN} OxPHP\Server\Worker::current();
        file_put_contents(__DIR__ . '/signals/thrown.mark', thrown('oxphp_http_request'));"
    );
    let code = r"$other = new stdClass(); $worker = OxPHP\Server\Worker::current();
        reply([$worker::class, $worker->requestCount()]);";
    let server = preloading(running(code), &preload).start();
    assert_eq!(
        server.get("/test.php").json(),
        json!([r"OxPHP\Server\Worker", 1])
    );
    assert_eq!(
        server.site().wait_for_mark("thrown"),
        "NoActiveRequestException"
    );
}
