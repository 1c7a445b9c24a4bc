//! Shared state across reloads, restores, time limits, deadlocks and a shutdown.

use test_support::{Endpoint, Server, Signal, wait_until};

use super::{builder, script};

/// Until that many callers stand in the lines of all entries.
fn wait_for_waiters(server: &Server, count: u64) {
    let get = |target: String| server.internal().connect().get(&target).json();
    wait_until("callers to wait", || {
        let entries = get("/__ox_shared/entries".into());
        let waiting = entries["items"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|item| {
                let details =
                    get(format!("/__ox_shared/entry?id={}", item["id"]))["type_specific"].take();
                ["waiters", "waiting", "receivers_blocked"]
                    .map(|key| details[key].as_u64().unwrap_or(0))
            });
        waiting.sum::<u64>() == count
    });
}

const RECEIVE: &str = "$got = Registry::channel('c', fn () => new Channel(1))->recv(); \
                       echo $got->valueOr($got->status()->name);";

#[test]
fn entries_outlive_a_reload_and_a_prototype_and_wake_an_old_generation() {
    let builder = (builder().file("receive.php", script(RECEIVE)))
        .file(
            "count.php",
            script("echo Registry::counter('n', fn () => new Counter())->add();"),
        )
        .file(
            "send.php",
            script("Registry::channel('c', 'time')->send('news');"),
        )
        .expect_error("PHP prototype process died");
    for server in builder.classic_and_resident() {
        assert_eq!(server.get("/count.php").text(), "1");
        let first = server.prototype();
        first.signal(Signal::SIGKILL);
        server.wait_for_log("PHP prototype process died");
        wait_until("a new prototype", || server.get("/count.php").text() == "2");

        let old = server.request("/receive.php").spawn();
        wait_for_waiters(&server, 1);
        server.reload();
        assert_eq!(server.get("/count.php").text(), "3");
        server.get("/send.php").assert_status(200);
        assert_eq!(old.finish().text(), "news");
    }
}

#[test]
fn a_bootstraps_handles_last_and_a_requests_do_not() {
    let boot = r"use OxPHP\Shared\{Channel, Counter, Map, Pool, Registry};
        [$hits, $destroyed] = [new Counter(), new Counter()];
        $pool = new Pool(fn () => new stdClass(), fn () => $destroyed->add());
        (new Channel(1))->recvTimeout(1);";
    let handler = "global $hits, $destroyed, $pool;
        $pool->acquire();
        echo $hits->add(), ' ', Registry::count(), ' ', $destroyed->get();
        (new Channel(1))->recvTimeout(1);
        $GLOBALS['kept'][] = new Map();
        if (isset($_GET['drop'])) unset($GLOBALS['hits'], $hits);";
    let builder = builder().workers(1).worker_after(boot, handler);
    let answers = |server: Server, target| [0; 3].map(|_| server.get(target).text());
    assert_eq!(answers(builder.start(), "/"), ["1 3 0", "2 4 0", "3 5 0"]);
    assert_eq!(
        answers(builder.snapshot().start(), "/?drop"),
        ["1 3 0", "2 3 1", "3 3 2"]
    );
}

#[test]
fn a_time_limit_ends_a_wait_and_releases_the_lock_with_its_old_value() {
    let mutex = "$mutex = Registry::mutex('m', fn () => new Mutex('old'));";
    let stuck = "set_time_limit(1); \
        $mutex->withLock(function (&$value) { $value = 'new'; (new Channel(1))->recv(); });";
    let builder = (builder().file("stuck.php", script(&format!("{mutex} {stuck}"))))
        .file(
            "read.php",
            script(&format!("{mutex} echo $mutex->withLock(fn ($it) => $it);")),
        )
        .env("REQUEST_TIMEOUT_SECONDS", "1")
        .expect_error("Maximum execution time");
    for server in builder.classic_and_resident() {
        server.get("/stuck.php").assert_status(504);
        assert_eq!(server.get("/read.php").text(), "old");
        wait_for_waiters(&server, 0);
    }
}

#[test]
fn one_worker_serves_others_while_a_request_waits() {
    let hold = "echo Registry::mutex('m', fn () => new Mutex(0))->withLock(function (&$turns) {
        park_at_gate('go');
        return ++$turns;
    });";
    let server = builder().workers(1).file("hold.php", script(hold));
    let server = server.worker_for_scripts("").start();
    let first = server.request("/hold.php").spawn();
    server.site().wait_for_arrival("go");
    let later = [1, 2].map(|count| {
        let request = server.request("/hold.php").spawn();
        wait_for_waiters(&server, count);
        request
    });
    server.site().open_gate("go");
    assert_eq!(first.finish().text(), "1");
    assert_eq!(later.map(|request| request.finish().text()), ["2", "3"]);
}

#[test]
fn an_idle_worker_expires_its_resources_gives_them_up_and_destroys_the_rest_at_its_end() {
    let pools = "$make = fn ($name, $ms) => Registry::pool($name, fn () => new Pool(
            fn () => (object) ['pid' => getmypid()], fn () => mark($name), 1, $ms));
        elsewhere('array_map(fn ($pool) => $pool->acquire(), $pools);',
            pools: [$make('brief', 20), $make('wanted', 0), $make('lasting', 0)]);
        same($make('wanted', 0)->acquire()->get()->pid, getmypid());";
    let builder = builder().file("pools.php", script(pools));
    let mut server = builder.worker_for_scripts("").start();
    server.get("/pools.php").assert_status(200);
    server.site().wait_for_mark("brief");
    assert!(server.site().mark("wanted").is_some() && server.site().mark("lasting").is_none());
    server.signal(Signal::SIGTERM);
    assert!(server.wait_for_exit().success());
    assert!(server.site().mark("lasting").is_some());
}

#[test]
fn a_shutdown_closes_channels_and_pools_once_only_waiters_are_left() {
    let acquire = "$pool = new Pool(fn () => new \\stdClass(), maxSize: 1);
        $held = $pool->acquire();
        throws(ClosedException::class, $pool->acquire(...));
        throws(SharedException::class, fn () => Registry::map('new', fn () => new Map()), 'stopping');
        echo 'refused';";
    let busy = "wait_at_gate('go'); echo (new Channel(1))->send(1)->status()->name;";
    let builder = (builder().workers(3).env("DRAIN_TIMEOUT_SECONDS", "600"))
        .file("receive.php", script(RECEIVE))
        .file("acquire.php", script(acquire))
        .file("busy.php", script(busy));
    for server in builder.classic_and_resident() {
        let waiters = ["/receive.php", "/acquire.php"].map(|target| server.request(target).spawn());
        wait_for_waiters(&server, 2);
        let busy = server.request("/busy.php").spawn();
        server.site().wait_for_arrival("go");
        server.signal(Signal::SIGTERM);
        server.wait_for_log("Draining in-flight connections");
        server.site().open_gate("go");
        assert_eq!(busy.finish().text(), "Ok");
        assert_eq!(
            waiters.map(|request| request.finish().text()),
            ["Closed", "refused"]
        );
    }
}

#[test]
fn a_wait_cycle_is_ignored_logged_or_failed_as_configured() {
    // Each side holds one mutex and asks for the other. The second gives up after a while.
    let cycle = r#"[$a, $b] = [new Mutex(), new Mutex()];
        $second = null;
        $first = $a->withLock(function () use ($a, $b, &$second) {
            $second = begin('return $b->withLock(function () use ($a, $holds) {
                $holds->store(true);
                until(fn () => !$holds->load());
                try { $a->withLockTimeout(fn () => 1, 1500); } catch (\Exception $it) { return $it::class; }
            });', a: $a, b: $b, holds: $holds = new Flag());
            until($holds->load(...));
            $holds->store(false);
            try { return $b->withLock(fn () => 'locked'); } catch (DeadlockException) { $second = $second(); return 'failed'; }
        });
        echo $first, ' ', is_string($second) ? $second : $second();"#;
    let builder = builder().file("cycle.php", script(cycle));
    std::thread::scope(|threads| {
        for (level, expected, reports) in [
            ("off", r"locked OxPHP\Shared\OperationTimeoutException", 0),
            ("warn", r"locked OxPHP\Shared\OperationTimeoutException", 1),
            ("strict", r"failed OxPHP\Shared\DeadlockException", 1),
        ] {
            let builder = (builder.clone().env("SHARED_LOCK_POLL_INTERVAL_MS", "10"))
                .env("SHARED_LOCK_DIAGNOSTICS", level);
            threads.spawn(move || {
                let server = builder.start();
                assert_eq!(server.get("/cycle.php").text(), expected, "{level}");
                assert_eq!(
                    server.metric("oxphp_shared_deadlock_detected_total"),
                    reports
                );
                if reports > 0 {
                    let line = server.wait_for_log("shared.deadlock_detected");
                    assert_ne!(line.field("start_thread"), line.field("holder_thread"));
                    assert_eq!(line.field("mutex_ids").split(',').count(), 2);
                }
            });
        }
    });
}

#[test]
fn a_cancelled_task_consumes_no_item_and_keeps_no_value_or_lock() {
    let cancel = r"[$items, $full, $mutex, $caught] = [new Channel(4), new Channel(1), new Mutex(), new Channel(3)];
        $items->sendMany([1, [new Counter(2)]], 1);
        $full->send('first');
        $entries = Registry::count();
        $tasks = array_map(fn ($which) => oxphp_async(function () use ($which, $items, $full, $mutex, $caught) {
            try {
                match ($which) {
                    0 => $items->recvMany(3, 60_000),
                    1 => $full->send(new Flag()),
                    2 => $mutex->withLock(fn () => (new Channel(1))->recv()),
                };
            } catch (\Exception $exception) {
                $caught->send($exception::class);
            }
        }), [0, 1, 2]);
        until(fn () => count($items) === 0 && Registry::count() === $entries + 2);
        foreach ($tasks as $task) {
            throws(\OxPHP\Async\TimeoutException::class, fn () => oxphp_async_await($task, 0.001));
        }
        same($caught->recvMany(3, 30_000), array_fill(0, 3, \OxPHP\Async\AsyncException::class));
        entries_become($entries);
        same([$items->recv()->value(), $items->recv()->value()[0]->get(), count($full)], [1, 2, 1]);
        $pool = new Pool(fn () => (object) ['pid' => getmypid()]);
        same(oxphp_async_await(oxphp_async(fn () => $pool->with(fn ($it) => $it->pid === getmypid()))), true);
        echo $mutex->tryWithLock(fn () => 'passed');";
    let builder = (builder().ini("display_errors=1").env("ASYNC_WORKERS", "1"))
        .file("cancel.php", script(cancel));
    for server in builder.classic_and_resident() {
        assert_eq!(server.get("/cancel.php").text(), "passed");
    }
}

#[test]
fn a_fatal_error_on_the_command_line_frees_the_slot_of_a_resource_in_use() {
    let code = "$pool = new Pool(fn () => new \\stdClass(), null, 1);
        $handle = $pool->acquire();
        register_shutdown_function(fn () => print $pool->tryAcquire() ? 'freed' : 'held');
        eval('function twice() {} function twice() {}');";
    let builder = builder().file("fatal.php", script(code)).arg("run");
    let site = builder.build_site();
    let mut command = builder.command(&site);
    let ended = command.arg(site.root().join("fatal.php")).output().unwrap();
    assert_eq!(ended.status.code(), Some(255), "{ended:?}");
    assert!(ended.stdout.ends_with(b"freed"), "{ended:?}");
}
