//! Parking and dying while the engine is in the middle of something.

use test_support::{Server, Signal, assert_all, assert_table, json};

use super::stage::{begin, failing, keys_of, output, park, pid, resident, run};

fn works_in(server: &Server, place: &str) -> bool {
    output(server, &format!("reply(within('{place}', fn () => 1));")) == "true"
}

/// Runs `test` beside a parked request, then checks that the process is whole.
fn beside_bystander(test: impl FnOnce(&Server)) {
    let server = failing("$witness = new Witness('boot');").start();
    let before = pid(&server);
    let bystander = park(
        &server,
        "set_time_limit(0); $witness = new Witness('bystander'); ob_start(); echo 'a'; PARK; echo 'b';",
    );
    test(&server);
    assert_eq!(pid(&server), before);
    assert_eq!(server.site().mark("bystander.destructed"), None);
    assert_eq!(bystander.resume().assert_status(200).text(), "ab");
    server.site().wait_for_mark("bystander.destructed");

    let collects =
        "$cycle = new stdClass(); $cycle->self = $cycle; $cycle->witness = new Witness('cycle');
        unset($cycle); gc_collect_cycles();";
    output(&server, collects);
    assert!(server.site().mark("cycle.destructed").is_some());
    assert_eq!(server.site().mark("boot.destructed"), None);
    server.signal(Signal::SIGTERM);
    server.site().wait_for_mark("boot.destructed");
}

fn assert_survives_in_every_place(ending: &str, status: u16) {
    beside_bystander(|server| {
        assert_all(keys_of(server, "PLACES"), (status, true), |place| {
            let response = run(
                server,
                &format!("within('{place}', function () {{ {ending} }});"),
            );
            (response.status, works_in(server, &place))
        });
    });
}

#[test]
fn fatal_error_in_any_callback_ends_one_request() {
    assert_survives_in_every_place("fatal();", 500);
}

#[test]
fn exhausted_memory_in_any_callback_ends_one_request() {
    assert_survives_in_every_place("exhaust_memory();", 500);
}

#[test]
fn exit_in_any_callback_ends_one_request() {
    assert_survives_in_every_place("exit;", 200);
}

#[test]
fn deadline_in_any_callback_ends_one_request() {
    beside_bystander(|server| {
        let places = keys_of(server, "PLACES");
        let code = |(key, place)| format!("within('{place}', time_out(...), 'key{key}');");
        let requests = places
            .iter()
            .enumerate()
            .map(|row| begin(server, &code(row)));
        for (place, mut request) in places.iter().zip(requests.collect::<Vec<_>>()) {
            assert_eq!(request.read_response().status, 504, "{place}");
        }
        assert_all(places, true, |place| works_in(server, &place));
    });
}

#[test]
fn fatal_error_in_the_compiler_leaves_it_usable() {
    let sources = [
        "namespace Shop; use Other\\Thing; class A { function f() { foreach ([] as $x) { break 2; } } }",
        "class B { abstract function f(); }",
        "class C implements Countable { function count($extra): int {} }",
        "$f = function () { switch (1) { default: default: } };",
        "trait T { function f() {} } trait U { function f() {} } class D { use T, U; }",
        "if (;",
    ];
    beside_bystander(|server| {
        let rows = sources.into_iter().enumerate();
        assert_all(rows, (500, true), |(index, source)| {
            let status = run(server, source).status;
            let code = format!(
                "class Thing{index} {{ function f() {{ return __METHOD__; }} }}
                echo (new Thing{index}())->f(), Thing::class;"
            );
            (
                status,
                output(server, &code) == format!("Thing{index}::fThing"),
            )
        });
    });
}

#[test]
fn objects_that_only_the_failed_frames_held_are_freed_without_destructors() {
    beside_bystander(|server| {
        let code =
            "$local = new Witness('local'); $GLOBALS['weak'] = WeakReference::create($local);
            $GLOBALS['kept'] = new Witness('kept'); fatal();";
        run(server, code).assert_status(500);
        assert_eq!(output(server, "reply($GLOBALS['weak']->get());"), "null");
        assert_eq!(server.site().mark("local.destructed"), None);
        output(server, "unset($GLOBALS['kept']);");
        assert!(server.site().mark("kept.destructed").is_some());
    });
}

#[test]
fn values_that_a_failed_function_was_walking_can_be_walked_again() {
    let boot = "class Item implements JsonSerializable {
            public static array $nested = [];
            public static bool $fails = false;
            function __construct(public bool $inner) {}
            function jsonSerialize(): mixed { return $this->inner ? self::check() : self::$nested['list']; }
            function __debugInfo() { return [self::check()]; }
            static function check(): int { self::$fails && fatal(); return 1; }
        }
        Item::$nested = ['list' => [new Item(true)]];
        $values = [(object) ['items' => [new Item(false)]], [[rand(1, 1)]]];
        $cycle = [&$cycle];";
    let server = failing(boot).start();
    let before = pid(&server);
    let walks = [
        "echo json_encode($values, JSON_THROW_ON_ERROR);",
        "print_r($values);",
        "var_dump($values);",
        "array_walk_recursive($values[1], fn () => print Item::check());",
    ];
    assert_all(walks, true, |walk| {
        let code = |fails: bool| format!("global $values; Item::$fails = {fails}; {walk}");
        let expected = output(&server, &code(false));
        run(&server, &code(true));
        run(&server, &code(false)).text() == expected
    });
    assert_eq!(pid(&server), before);
}

#[test]
fn class_constant_whose_evaluation_was_cut_short_can_be_read_again() {
    let boot = "class Outer { const FIRST = self::SECOND; const SECOND = Inner::VALUE; }
        spl_autoload_register(fn () => isset($_GET['fail']) ? fatal() : eval('class Inner { const VALUE = 7; }'));";
    let server = failing(boot).start();
    let before = pid(&server);
    run(&server, "$_GET['fail'] = 1; echo Outer::FIRST;").assert_status(500);
    assert_eq!(output(&server, "echo Outer::FIRST;"), "7");
    assert_eq!(pid(&server), before);
}

#[test]
fn loop_that_a_return_has_left_is_not_freed_again() {
    let server = failing("$list = range(1, 3); $copies = [$list, $list];").start();
    let before = pid(&server);
    let count_references = "debug_zval_dump($GLOBALS['list']);";
    let references = output(&server, count_references);
    // The deadline is noticed at the jump that ends the finally block.
    let deadline = "function slow($text) {
            try { foreach ($GLOBALS['list'] as $item) return 1; } finally { $twice = $text . $text; }
        }
        set_time_limit(1); $text = str_repeat('x', 1 << 24); while (true) slow($text);";
    let warning = "set_error_handler(fn () => fatal());
        (function () { foreach ($GLOBALS['list'] as $item) return $undefined; })();";
    for (code, status) in [(deadline, 504), (warning, 500)] {
        run(&server, code).assert_status(status);
        assert_eq!(output(&server, count_references), references);
    }
    assert_eq!(pid(&server), before);
}

#[test]
fn requests_that_sleep_in_the_same_callback_keep_apart() {
    let server = resident("").start();
    assert_all(keys_of(&server, "PLACES"), [true; 3], |place| {
        output(&server, "$GLOBALS['most_open'] = 0;");
        // The first to fall asleep wakes first, so the calls do not nest.
        let code = |key| {
            format!(
                "count_as_open(); while ($GLOBALS['most_open'] < 3) oxphp_usleep(500);
                reply(within('{place}', fn () => oxphp_usleep(10_000), '{key}'));"
            )
        };
        let requests = ["a", "b", "c"].map(|key| begin(&server, &code(key)));
        requests.map(|mut request| request.read_response().json() == true)
    });
}

#[test]
fn error_handling_of_a_parked_call_does_not_reach_other_requests() {
    let server = resident("").ini("display_errors = 1").start();
    assert_all(["silenced call", "stream wrapper"], true, |place| {
        let parked = park(
            &server,
            &format!("reply(within('{place}', fn () => PARK));"),
        );
        run(&server, "hex2bin('odd');")
            .assert_status(200)
            .assert_contains("Warning");
        parked.resume().json() == true
    });
}

const TICKS: &str = "$ticks = 0;
    /** Leaves the mark $name, saying whether another request ran during a sleep. */
    function probe(string $name) {
        [$ticks, $start] = [$GLOBALS['ticks'], hrtime(true)];
        oxphp_usleep(20_000);
        mark($name, hrtime(true) - $start < 20e6 ? 'returns early' : ($GLOBALS['ticks'] > $ticks ? 'parks' : 'blocks'));
    }";

#[test]
fn sleep_blocks_where_switching_is_refused() {
    let server = failing(TICKS).start();
    let ticker = "mark('ticking'); while (!isset($GLOBALS['stop'])) { $GLOBALS['ticks']++; oxphp_usleep(1000); }";
    let mut ticker = begin(&server, ticker);
    server.site().wait_for_mark("ticking");
    let rows = [
        ("PROBE;", "parks"),
        ("register_shutdown_function(fn () => PROBE);", "parks"),
        ("within('generator', fn () => PROBE);", "parks"),
        (
            "within('destructor', fn () => PROBE);",
            if cfg!(php84) { "parks" } else { "blocks" },
        ),
        (
            "$cycle = new class { public $own; function __destruct() { PROBE; } }; $cycle->own = $cycle; unset($cycle); gc_collect_cycles();",
            "blocks",
        ),
        (
            "register_tick_function($tick = fn () => PROBE); declare(ticks=1) { $a = 1; $a++; } unregister_tick_function($tick);",
            "blocks",
        ),
        (
            "pcntl_signal(SIGWINCH, fn () => PROBE); posix_kill(getmypid(), SIGWINCH); pcntl_signal_dispatch();",
            "blocks",
        ),
        (
            "filter_input_array(INPUT_SERVER, ['REQUEST_URI' => ['filter' => FILTER_CALLBACK, 'options' => fn () => PROBE]]);",
            "blocks",
        ),
        (
            "$list = [new class { function __toString() { PROBE; return ''; } }, 'a']; array_multisort($list, SORT_STRING);",
            "blocks",
        ),
        ("ob_start(fn () => (string) PROBE); fatal();", "blocks"),
        ("ob_start(fn () => (string) PROBE); time_out();", "blocks"),
    ];
    let mut names = 0..;
    assert_table(rows, |code| {
        let name = format!("probe-{}", names.next().unwrap());
        run(&server, &code.replace("PROBE", &format!("probe('{name}')")));
        server.site().wait_for_mark(&name)
    });
    output(&server, "$GLOBALS['stop'] = true;");
    ticker.read_response().assert_status(200);
}

#[test]
fn suspending_in_a_filter_callback_over_the_input_throws() {
    let code = "$fiber = new Fiber(fn () => filter_input_array(INPUT_SERVER,
            ['REQUEST_URI' => ['filter' => FILTER_CALLBACK, 'options' => fn () => Fiber::suspend()]]));
        try { $fiber->start(); } catch (FiberError $error) {}
        reply(isset($error));";
    assert_eq!(run(&resident("").start(), code).json(), json!(true));
}
