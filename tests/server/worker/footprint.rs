//! What a process holds on to after many requests.

use std::fs;
use std::process::Command;

use test_support::{
    Endpoint, Process, Server, allow_many_connections, program, repeats, run, wait_until,
};

use super::stage::{failing, multipart, output, pid, resident, script, send};

const MIB: u64 = 1 << 20;

#[derive(Debug)]
struct Footprint {
    pid: i32,
    heap: u64,
    rss: u64,
    descriptors: u64,
}

fn footprint(server: &Server) -> Footprint {
    let code = "gc_collect_cycles(); echo memory_get_usage();";
    let pid = pid(server);
    let process = Process::with_pid(pid);
    Footprint {
        pid,
        heap: output(server, code).parse().unwrap(),
        rss: process.rss(),
        descriptors: process.descriptors() as u64,
    }
}

/// Checks that `turns` calls of `turn`, after a tenth as many to warm up, leave nothing behind.
#[track_caller]
fn assert_flat(server: &Server, turns: usize, turn: impl FnMut()) {
    assert_flat_but_for(0, server, turns, turn);
}

/// Each turn may leave that many `bytes` on the heap.
fn assert_flat_but_for(bytes: usize, server: &Server, turns: usize, mut turn: impl FnMut()) {
    (0..turns / 10).for_each(|_| turn());
    let start = footprint(server);
    let [middle, end] = [(); 2].map(|()| {
        (0..turns / 2).for_each(|_| turn());
        footprint(server)
    });
    // The heap may grow by less than PHP's smallest allocation for each turn.
    let is_flat = |before: &Footprint, after: &Footprint| {
        after.heap < before.heap + ((8 + bytes) * (turns / 2)) as u64
            && after.rss < before.rss + MIB / 2
    };
    // A leak shows in both halves. One more spare fiber, or a table that doubles, in one only.
    assert!(
        (is_flat(&start, &middle) || is_flat(&middle, &end))
            && (end.pid, end.descriptors) == (start.pid, start.descriptors),
        "{start:?}, then {middle:?}, then {end:?}"
    );
}

#[test]
fn uploads_and_large_bodies_leave_nothing_behind() {
    let server = resident("").start();
    let target = script(
        &server,
        "if (!$_FILES) exit((string) strlen(json_decode(file_get_contents('php://input'))->text));
        [$moved, $left] = $_FILES['f']['tmp_name'];
        reply([is_uploaded_file($left), move_uploaded_file($moved, SIGNALS . '/upload.mark')]);",
    );
    let file = "name=\"f[]\"; filename=\"a.txt\"";
    let upload = multipart(&[(file, "moved"), (file, "left")]);
    let json = (
        "application/json",
        format!(r#"{{"text":"{}"}}"#, "x".repeat(100_000)),
    );
    let mut connection = server.connect();
    assert_flat(&server, repeats(2500), || {
        for ((kind, body), answer) in [(&upload, "[true,true]"), (&json, "100000")] {
            let headers = [
                &*format!("Content-Type: {kind}"),
                &format!("Content-Length: {}", body.len()),
            ];
            connection
                .send_head(&format!("POST {target}"), &headers)
                .send(body);
            assert_eq!(connection.read_response().text(), answer);
        }
    });
    assert_eq!(server.site().mark("upload").unwrap(), "moved");
    assert_eq!(fs::read_dir(server.site().tmp()).unwrap().count(), 0);
}

#[test]
fn overlapping_requests_that_change_every_kind_of_state_leave_nothing_behind() {
    let server = resident("$arrived = 0;").start();
    let target = script(
        &server,
        "foreach (array_diff(array_keys(STATE), ['directory']) as $kind) change_state($kind, $_GET['number']);
        // Enough for the collector to have run by the end of the warm-up.
        for ($i = 0; $i < 50; $i++) { $cycle = new stdClass(); $cycle->self = $cycle; }
        // All four overlap in every turn, so no later one needs a further fiber.
        $all = (intdiv($GLOBALS['arrived']++, 4) + 1) * 4;
        do oxphp_usleep(100); while ($GLOBALS['arrived'] < $all); if ($_GET['number'] % 2) exit;",
    );
    let mut connections = [0, 1, 2, 3].map(|_| server.connect());
    assert_flat(&server, 600, || {
        for (number, connection) in connections.iter_mut().enumerate() {
            let headers = ["Cookie: a=1", "Authorization: Basic YTpi"];
            connection.send_head(&format!("GET {target}?number={number}"), &headers);
        }
        for connection in &mut connections {
            assert!(connection.read_response().status < 300);
        }
    });
}

#[test]
fn failing_requests_leave_nothing_behind() {
    let server = failing("").start();
    let holding = "$text = str_repeat('x', $_SERVER['SERVER_PORT'] + 1000); $file = fopen(__FILE__, 'r'); ob_start();";
    let scripts = ["throw new Exception();", "exhaust_memory();", "exit;"]
        .map(|ending| script(&server, &format!("{holding} {ending}")));
    let mut connection = server.connect();
    // Only some builds unwind for this error. The others jump past the freeing of its message.
    let headers = run(Command::new(program("php-config")).arg("--include-dir"));
    let globals = fs::read_to_string(format!("{}/Zend/zend_globals.h", headers.trim())).unwrap();
    let message = if globals.contains("delayed_oom") {
        0
    } else {
        128
    };
    assert_flat_but_for(message, &server, 600, || {
        let statuses = scripts
            .each_ref()
            .map(|target| connection.get(target).status);
        assert_eq!(statuses, [500, 500, 200]);
    });
}

/// Checks that after `burden` the process, or its replacement, shrinks back.
fn assert_shrinks_after(burden: impl FnOnce(&Server)) {
    let server = failing("")
        .env("WORKER_MAX_CONCURRENCY", "1000")
        .env("MAX_CONNECTIONS", "2000")
        .env("QUEUE_CAPACITY", "2000")
        .ini("memory_limit = -1")
        .ini("fiber.stack_size = 128M")
        .start();
    let before = footprint(&server).rss;
    burden(&server);
    // The process may be on its way out.
    let is_small = |worker: Process| worker.try_rss().is_some_and(|rss| rss < before + 10 * MIB);
    wait_until(
        "the memory to be given back",
        || matches!(server.workers()[..], [worker] if is_small(worker)),
    );
}

#[test]
fn memory_returns_after_a_thousand_timeouts_in_fibers_and_native_calls() {
    allow_many_connections();
    assert_shrinks_after(|server| {
        let code = "(new Fiber(function () {
            $held = random_bytes(50_000);
            array_map(fn ($size) => $size ? random_bytes($size) : time_out(), [50_000, 0]);
        }))->start();";
        let target = script(server, code);
        for mut request in (0..1000).map(|_| send(server, &target)).collect::<Vec<_>>() {
            request.read_response().assert_status(504);
        }
    });
}

#[test]
fn memory_returns_after_a_deep_recursion() {
    assert_shrinks_after(|server| {
        let code = "function descend($depth) { $depth && array_map('descend', [$depth - 1]); } descend(100_000);";
        output(server, code);
    });
}
