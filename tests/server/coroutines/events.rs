//! `ServerEventHook`, and coroutines that belong to no request.

use test_support::{Endpoint, Signal};

use super::{IMPORTS, Serving, builder, run_script, script, with_scripts};

#[test]
fn listeners_run_in_order_in_every_process() {
    let boot = script(
        "$log = [];
        $listener = function ($name) use (&$log) {
            return function (OxPHP\\Server\\Worker $worker, int $id) use (&$log, $name) {
                settle();
                $log[] = \"$name:$id:\" . Co::getPcid();
            };
        };
        ServerEventHook::addEvents(['WORKERSTART' => $listener('first'), 'workerStop' => $listener('stop')]);
        ServerEventHook::addEvent('workerStart', $listener('second'));
        ServerEventHook::addEvent('appinitialized', $listener('init'));
        throws(ValueError::class, 'other', fn () => ServerEventHook::addEvent('other', 'time'));
        $pool = new FakePool(3, 2);
        $log[] = 'booted:' . $pool->length();
        oxphp_worker(function () use (&$log, $pool) {
            throws(LogicException::class, 'passed', fn () => ServerEventHook::addEvent('workerStart', 'time'));
            echo implode(' ', $log), ' idle:', $pool->length();
            OxPHP\\Server\\Worker::current()->scheduleExit();
        });
        mark('stopped', end($log));",
    );
    let server = builder().bootstrap(&boot).start();
    for _process in 0..2 {
        let expected = "booted:0 init:0:-1 first:0:-1 second:0:-1 idle:2";
        assert_eq!(server.get("/").text(), expected);
    }
    assert_eq!(server.site().wait_for_mark("stopped"), "stop:0:-1");
}

#[test]
fn a_start_listener_that_throws_fails_the_bootstrap() {
    let boot = format!(
        "{IMPORTS} ServerEventHook::addEvent('workerStart', fn () => throw new Exception('on purpose'));"
    );
    let builder = builder().worker_after(&boot, "").expect_error("");
    let server = builder.start();
    assert!(server.wait_for_log("The bootstrap").contains("on purpose"));
    server.get("/").assert_status(503);
}

#[test]
fn outside_worker_mode_start_listeners_run_at_once() {
    let code = "foreach (['AppInitialized', 'workerStart', 'workerStop'] as $event) {
            ServerEventHook::addEvent($event, fn () => [settle(), print($event . Co::getPcid())]);
            echo ' ';
        }";
    let builder = with_scripts(&[("a.php", code)]);
    let expected = "AppInitialized-1 workerStart-1  ";
    assert_eq!(run_script(&builder, "a.php").text(), expected);
    assert_eq!(builder.start().get("/a.php").text(), expected);
}

#[test]
fn roots_of_the_bootstrap_carry_on_with_no_deadline_until_the_process_exits() {
    let boot = "$jobs = new Channel(); $pool = new FakePool(1);
        $consume = function ($name) use ($jobs) {
            try {
                while ($reply = $jobs->pop()) $reply->push($name . Co::getTopId() - Co::id() . ($_GET['a'] ?? ''));
            } finally {
                mark($name);
            }
        };
        go($consume, 'boot');
        ServerEventHook::addEvent('workerStart', fn () => go($consume, 'child'));
        go(fn () => [$pool->pop(), park_at_gate('fail'), trigger_error('on purpose', E_USER_ERROR)]);";
    let ask =
        "global $jobs, $pool; set_time_limit(0); $pool->put($pool->pop()); Co::sleep($_GET['a']);
        $jobs->push($reply = new Channel()); echo $reply->pop();";
    let builder = with_scripts(&[("ask.php", ask), ("empty.php", "")])
        .ini("max_execution_time = 1")
        .expect_error("on purpose");
    let mut server = Serving::Worker.start(builder, boot);
    server.get("/empty.php").assert_status(200);
    server.site().open_gate("fail");
    assert_eq!(server.get("/ask.php?a=0.6").text(), "boot0");
    assert_eq!(server.get("/ask.php?a=0.6").text(), "child-1");
    server.signal(Signal::SIGTERM);
    assert!(server.wait_for_exit().success());
    assert!(server.site().mark("boot").is_some() && server.site().mark("child").is_some());
}
