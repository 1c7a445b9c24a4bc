//! Coroutines and pools among the overlapping requests of a resident worker.

use test_support::{Endpoint, Server, ServerBuilder, repeats};

use super::{Serving, with_scripts};

fn start(builder: ServerBuilder, boot: &str) -> Server {
    Serving::Worker.start(builder, boot)
}

#[test]
fn children_go_on_after_the_response_and_keep_their_request() {
    let code = "$name = $_GET['name'];
        Context::singleton('user', fn () => new OnDestruct(fn () => mark(\"$name.released\")));
        Context::set('name', $name);
        go(function () use ($name) {
            park_at_gate($name);
            echo 'dropped';
            mark($name, $_GET['name'] . Context::get('name', '', Co::getTopId()));
        });
        echo 'answered';";
    let server = start(with_scripts(&[("a.php", code)]), "");
    for name in ["ann", "bob"] {
        assert_eq!(
            server.get(&format!("/a.php?name={name}")).text(),
            "answered"
        );
    }
    for name in ["ann", "bob"] {
        assert_eq!(server.site().mark(&format!("{name}.released")), None);
        server.site().open_gate(name);
        assert_eq!(server.site().wait_for_mark(name), name.repeat(2));
        server.site().wait_for_mark(&format!("{name}.released"));
    }
}

#[test]
fn coroutines_do_not_count_as_requests() {
    let builder = with_scripts(&[("a.php", "echo count(all(50, settle(...)));")]);
    let server = start(builder.env("WORKER_MAX_CONCURRENCY", "1"), "");
    assert_eq!(server.get("/a.php").text(), "50");
}

#[test]
fn a_roots_transaction_ends_before_its_children_are_awaited() {
    let code = "$pool = new FakePool(1); ConnectManager::factory()->start(); $pool->pop();
        go(fn () => [$pool->put($pool->pop()), mark('child', implode(' ', $pool->steps))]);";
    let server = start(with_scripts(&[("a.php", code)]), "");
    server.get("/a.php").assert_status(200);
    assert_eq!(server.site().wait_for_mark("child"), "begin rollback");
}

#[test]
fn a_childs_deadline_leaves_the_failure_count_unchanged() {
    let fatal = "go(fn () => trigger_error('on purpose', E_USER_ERROR));";
    for child in ["while (true);", "Co::sleep(1000);"] {
        let late = format!("set_time_limit(1); go(function () {{ {child} }});");
        let builder = with_scripts(&[("fatal.php", fatal), ("late.php", &late)])
            .expect_error("on purpose")
            .expect_error("Maximum execution time");
        let server = start(builder, "");
        server.get("/fatal.php").assert_status(500);
        server.get("/late.php");
        server.wait_for_log("Maximum execution time");
        server.get("/fatal.php").assert_status(500);
        server.wait_for_log("2 in a row");
    }
}

#[test]
fn a_fatal_error_frees_what_the_members_were_given_without_destructors() {
    let code = "$lock = fn ($name) => flock($file = fopen(SIGNALS . $name, 'c'), LOCK_EX | LOCK_NB) ? $file : exit('locked');
        [$a, $b] = [$lock('/a'), $lock('/b')];
        $object = new OnDestruct(fn () => mark('destructed'));
        go(fn () => Co::sleep(1000) && $a && $object, $b);
        trigger_error('on purpose', E_USER_ERROR);";
    let builder = with_scripts(&[("a.php", code), ("empty.php", "")]).expect_error("on purpose");
    let server = start(builder, "");
    for _ in 0..3 {
        server.get("/a.php").assert_status(500);
        server.get("/empty.php").assert_status(200);
    }
    assert_eq!(server.site().mark("destructed"), None);
}

#[test]
fn a_request_can_change_neither_the_bootstraps_channels_nor_anothers_loan() {
    let boot = "$pools = new class (['main' => 1], 'main') extends OxPHP\\Coroutine\\ChannelManager {
            protected function createPool(mixed $config): FakePool { return new FakePool($config); }
        };
        ServerEventHook::addEvent('workerStart', fn () => $pools->addChannel('late', new FakePool()));";
    let holder =
        "global $pools, $lent; $lent = $pools->get(); park_at_gate('put'); $pools->put($lent);";
    let code = "global $pools, $lent;
        throws(LogicException::class, 'before serving', fn () => $pools->addChannel('a', new FakePool()));
        throws(LogicException::class, 'before serving', start(fn () => $pools->setDefaultChannel('late')));
        throws(LogicException::class, 'not on loan', fn () => $pools->put($lent));
        reply([$pools->hasChannel('late'), $pools->hasChannel('a')]);";
    let server = start(
        with_scripts(&[("holder.php", holder), ("a.php", code)]),
        boot,
    );
    let holder = server.request("/holder.php").spawn();
    server.site().wait_for_arrival("put");
    assert_eq!(server.get("/a.php").text(), "[true,false]");
    server.site().open_gate("put");
    holder.finish().assert_status(200);
}

#[test]
fn the_debug_log_names_each_changed_static_once() {
    let boot = "class App {
            public static $user, $booted, $same = [1], $list = [[0]], $constant = PHP_INT_SIZE;
            public static int $typed;
            public static function count() { static $calls = 0, $fixed = 'a'; $calls++; }
        }
        class Sub extends App {}
        function memo() { static $cache; return $cache ??= new stdClass(); }
        App::$booted = ['self' => &App::$booted];
        $captured = 0;
        $closure = function () use (&$captured) { static $hits = 0; $hits += ++$captured; };";
    let code = "global $closure; require_once __DIR__ . '/lazy.php';
        Sub::$user = $_GET; App::$list[0][0]++; App::$same = range(1, 1); App::$typed = 0;
        App::count(); memo(); $closure(); Lazy::$changed++; settle();
        (function () { static $ends = 0; $ends++; })();";
    let lazy = "class Lazy { public static $changed = 0, $untouched = 0; }";
    let builder = with_scripts(&[("a.php", code), ("lazy.php", lazy)]);
    let named = |level| {
        let mut server = start(builder.clone().env("LOG_LEVEL", level), boot);
        for n in 0..3 {
            server.get(&format!("/a.php?n={n}")).assert_status(200);
        }
        // Only then is the log complete.
        server.signal(test_support::Signal::SIGTERM);
        assert!(server.wait_for_exit().success());
        let mut names: Vec<_> = (server.log().lines.iter())
            .filter(|line| line.level == "DEBUG" && line.fields["request_id"].is_string())
            .filter_map(|line| line.message.strip_prefix("A request changed the static "))
            .map(|text| text.split([',', '/']).next().unwrap().to_owned())
            .collect();
        names.sort();
        names
    };
    let expected = [
        "$cache of memo()",
        "$calls of App::count()",
        "$hits of the closure in ",
        "property App::$list",
        "property App::$typed",
        "property App::$user",
        "property Lazy::$changed",
    ];
    assert_eq!(named("debug"), expected);
    assert_eq!(named("info"), [""; 0]);
}

#[test]
fn a_stall_is_logged_once_with_its_request() {
    let code = "go(fn () => Co::sleep(0.01));
        for ($i = 0; $i < 2; $i++) {
            for ($end = microtime(true) + 1.05; microtime(true) < $end;);
            go(fn () => Co::sleep(0.01));
            Co::sleep(0.001);
        }";
    let server = start(with_scripts(&[("a.php", code)]), "");
    let response = server.get("/a.php");
    let line = server.wait_for_log("stalled its worker");
    response.assert_header("x-request-id", &*line.field("request_id"));
    assert_eq!(server.log().count("stalled its worker"), 1);
}

#[test]
fn thousands_of_requests_are_as_the_first_and_the_heap_has_not_grown() {
    let code = "global $pool;
        $user = Context::singleton('user', fn () => new ArrayObject());
        $gate = new Channel();
        go(function () use ($pool, $gate) {
            Context::copy(Co::getTopId());
            ConnectManager::factory()->start();
            Context::get('user')[] = $pool->pop()->alive;
            $gate->pop();
        });
        $gate->close();
        $pool->put($pool->pop());
        $pool->steps = [];
        echo count($user), ' ', memory_get_usage();";
    let builder = with_scripts(&[("a.php", code)]);
    let server = start(builder, "$pool = new FakePool(1);");
    let mut client = server.connect();
    let replies: Vec<_> = (0..=repeats(10_000))
        .map(|_| client.get("/a.php").text())
        .collect();
    assert!(replies.iter().all(|reply| reply.starts_with("1 ")));
    assert_eq!(replies.last(), replies.get(100));
}
