//! Nothing that a request changes reaches the next.

use std::ops::Range;

use test_support::{Endpoint, Server, ServerBuilder, Value, json, repeats, wait_until};

use super::{fallbacks, one_worker};

fn dirtying() -> ServerBuilder {
    one_worker()
        .fixture("snapshot")
        .bootstrap("<?php require __DIR__ . '/dirty.php';")
        .expect_error("Cannot redeclare")
        .expect_error("Allowed memory size")
}

/// Every `period` requests, each of the harsh endings comes once.
fn assert_all_see(expected: &Value, server: &Server, numbers: Range<usize>, period: usize) {
    let mut connection = server.connect();
    for number in numbers {
        let end = ["&end=peak", "&end=fatal", "&end=exhaustion", "&end=exit"].get(number % period);
        let target = format!("/?secret={number:05}{}", end.unwrap_or(&""));
        let mut seen = connection.get(&target).assert_status(200).json();
        // The heap holds the query.
        if end.is_some() {
            seen["ids"][2] = expected["ids"][2].clone();
        }
        assert_eq!(&seen, expected, "request {number}");
    }
}

fn first_response(server: &Server) -> Value {
    let first = server
        .connect()
        .get("/?secret=00000")
        .assert_status(200)
        .json();
    assert_eq!(first["statics"], json!([["boot"], 1]));
    assert_eq!(first["files"][0], "first\n");
    assert_eq!(first["locks"], true);
    first
}

#[test]
fn all_memory_equals_the_snapshot_after_a_request_that_dirties_everything() {
    let server = dirtying().start();
    assert_all_see(&first_response(&server), &server, 1..60, 12);
    assert_eq!(fallbacks(&server), []);
}

#[test]
fn thousands_of_requests_get_what_the_first_got_with_flat_memory_and_descriptors() {
    let server = dirtying().env("WORKER_SNAPSHOT_VERIFY", "false").start();
    let first = first_response(&server);
    let worker = server.wait_for_workers(1)[0];
    let size_after = |numbers: Range<usize>| {
        let restores = numbers.end as u64;
        assert_all_see(&first, &server, numbers, 500);
        server.wait_for_metric("oxphp_snapshot_restore_us_count", restores);
        (worker.rss(), worker.descriptors())
    };
    let count = repeats(10_000) + 1;
    let (early, late) = (size_after(1..1001), size_after(1001..count));
    assert_eq!(late.1, early.1);
    // The pages that are copied back come and go, within the room that the snapshot reserves.
    assert!(late.0 < early.0 + (12 << 20), "from {early:?} to {late:?}");
    assert_eq!(server.workers(), [worker]);
    assert!(server.metric("oxphp_snapshot_restored_pages_sum") > count as u64);
}

#[test]
fn a_page_that_is_first_written_late_is_restored_too() {
    let boot = "$pages = array_map(fn () => str_repeat('.', 8000), range(0, 99));";
    let handler = "global $pages;
        echo count(array_filter($pages, fn ($page) => $page[5000] !== '.'));
        isset($_GET['page']) && $pages[$_GET['page']][5000] = 'x';";
    let builder = one_worker().env("WORKER_SNAPSHOT_VERIFY", "false");
    let server = builder.worker_after(boot, handler).start();
    let mut connection = server.connect();
    for page in 0..100 {
        // The quiet requests let the count of page faults come to rest.
        for target in [&format!("/?page={page}"), "/", "/", "/"] {
            assert_eq!(connection.get(target).text(), "0", "after page {page}");
        }
    }
}

/// A raw `mprotect` that causes no page fault is the known way past a restore's quick check.
#[test]
fn the_comparison_notices_what_a_restore_has_missed() {
    let boot = "$libc = FFI::cdef('long syscall(long, ...); void *mmap(void *, size_t, int, int, int, long);');
        $page = $libc->mmap(null, 4096, 0, 0x22, -1, 0);";
    // Past libc, where the server would see it.
    let handler = format!(
        "global $libc, $page; $libc->syscall({}, $page, 4096, (int) $_GET['allow']);",
        if cfg!(target_arch = "aarch64") {
            226
        } else {
            10
        }
    );
    let builder = one_worker()
        .ini("ffi.enable = 1")
        .expect_crashes()
        .expect_error("not exact");
    let server = builder.worker_after(boot, &handler).start();
    let mut connection = server.connect();
    wait_until("the flaw to be found", || {
        for target in ["/?allow=0", "/?allow=0", "/?allow=0", "/?allow=1"] {
            connection.get(target);
        }
        server
            .log()
            .find("A restore was not exact: Layout")
            .is_some()
    });
}

#[test]
fn a_file_of_the_bootstrap_gets_its_blocking_mode_back() {
    let boot = "$files = [fopen(__FILE__, 'r'), fopen(__FILE__, 'r')]; stream_set_blocking($files[1], false);";
    let handler = "global $files;
        reply($modes = array_map(fn ($file) => stream_get_meta_data($file)['blocked'], $files));
        stream_set_blocking($files[0], false); stream_set_blocking($files[1], true);";
    let server = one_worker().worker_after(boot, handler).start();
    for _ in 0..3 {
        assert_eq!(server.get("/").json(), json!([true, false]));
    }
    assert_eq!(fallbacks(&server), []);
}

#[test]
fn what_lives_outside_the_process_stays() {
    let handler = r"apcu_add('n', 0);
        file_put_contents(sys_get_temp_dir() . '/f', 'x', FILE_APPEND);
        reply([apcu_inc('n'), filesize(sys_get_temp_dir() . '/f'),
            OxPHP\Server\Worker::current()->requestCount(), oxphp_server_info()['snapshot']]);";
    let server = one_worker().worker(handler).start();
    for count in 1..=3 {
        assert_eq!(server.get("/").json(), json!([count, count, count, true]));
    }
}

#[test]
fn coroutines_run_inside_a_request_and_requests_never_overlap() {
    let handler = r"static $order = [];
        $done = new OxPHP\Coroutine\Channel(2);
        foreach ([20_000, 0] as $delay) {
            OxPHP\Coroutine::create(function () use ($delay, $done, &$order) {
                oxphp_usleep($delay);
                $order[] = $delay;
                $done->push(true);
            });
        }
        $done->pop() && $done->pop();
        reply($order);";
    let server = one_worker().worker(handler).start();
    let pending: Vec<_> = (0..4).map(|_| server.request("/").spawn()).collect();
    for response in pending {
        assert_eq!(response.finish().json(), json!([0, 20_000]));
    }
    assert_eq!(fallbacks(&server), []);
}

#[test]
fn a_file_that_a_request_includes_is_cached_and_revalidated_as_usual() {
    let handler = "reply([require 'page.php', opcache_is_script_cached(realpath('page.php'))]);";
    let builder = one_worker()
        .ini("opcache.revalidate_freq = 1")
        // A file's time lags the clock a little, so with 1 both versions could get the same second.
        .ini("opcache.file_update_protection = 2");
    let server = builder.worker(handler).start();
    for version in [1, 2] {
        server
            .site()
            .write("page.php", format!("<?php return {version};"));
        wait_until("the file to be cached", || {
            server.get("/").json() == json!([version, true])
        });
    }
}
