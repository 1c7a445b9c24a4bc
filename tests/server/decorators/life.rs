//! Instances and nesting belong to a request, whichever way its calls end.

use test_support::{Endpoint, assert_all, assert_table};

use super::running;

const COUNTING: &str = "
    function count_calls($ctx, $decorator) { echo $decorator->calls; }
    function park_if_asked($ctx) { isset($_GET['gate']) && park_at_gate($_GET['gate']); }
    #[Run('count_calls')] function one() {}
    #[Run('count_calls')] class Two { static function a() {} static function b() {} }
    #[Run('park_if_asked', 'count_calls')] function parks() {}
    #[Run] function deep($levels, $then) { $levels > 1 ? deep($levels - 1, $then) : $then(); }";

#[test]
fn an_instance_serves_one_function_in_one_request() {
    let code = "one(); one(); Two::a(); Two::b(); Two::a();";
    running(COUNTING, code).in_every_routing(|server| {
        assert_all(["/a.php"; 2], "12112", |url| server.get(url).text());
    });
}

#[test]
fn an_instance_is_destructed_when_its_request_ends() {
    let declared =
        "#[Attribute] class Ending extends Note { function __destruct() { mark('gone'); } }
        #[Ending] function f() {}";
    let code =
        "oxphp_register_decorator('Ending'); f(); echo (int) file_exists(SIGNALS . '/gone.mark');";
    for server in running(declared, code).classic_and_resident() {
        assert_eq!(server.get("/a.php").text(), "0");
        server.site().wait_for_mark("gone");
    }
}

#[test]
fn a_parked_request_keeps_its_instances_and_depth_to_itself() {
    let code = "one(); deep(200, 'parks'); one();";
    let server = running(COUNTING, code).worker_for_scripts("").start();
    let parked = server.request("/a.php?gate=hook").spawn();
    server.site().wait_for_arrival("hook");
    assert_eq!(server.get("/a.php").text(), "112");
    server.site().open_gate("hook");
    assert_eq!(parked.finish().text(), "112");
}

#[test]
fn coroutines_nest_on_their_own() {
    let code = "$done = new OxPHP\\Coroutine\\Channel(2);
        foreach (['a', 'b'] as $name) {
            OxPHP\\go('deep', 256, function () use ($name, $done) {
                oxphp_usleep(1);
                $done->push($name);
            });
        }
        echo $done->pop(), $done->pop();";
    for server in running(COUNTING, code).classic_and_resident() {
        assert_eq!(server.get("/a.php").text(), "ab");
    }
}

#[test]
fn a_call_that_is_cut_short_runs_no_more_hooks_and_leaves_nothing_behind() {
    let declared = "
        function end_in($place) {
            if (($_GET['in'] ?? '') !== $place) return;
            if ($_GET['by'] === 'exit') exit;
            if ($_GET['by'] === 'error') trigger_error('cut short', E_USER_ERROR);
            set_time_limit(1);
            // In classic mode only CPU time counts, of which a sleep takes almost none.
            while (true) { oxphp_usleep(1000); md5(str_repeat('x', 1 << 20)); }
        }
        function in_before() { end_in('before'); }
        function in_after() { end_in('after'); }
        function complete() { echo 'complete'; }
        class Holder {
            public $file;
            #[Run(after: 'complete'), Run('in_before', 'in_after')]
            function hold($file) { end_in('body'); }
        }
        function locked($name) {
            $file = fopen(SIGNALS . \"/$name\", 'c');
            return flock($file, LOCK_EX | LOCK_NB) ? $file : throw new Exception('still locked');
        }
        function hold() {
            $holder = new Holder();
            $holder->file = locked('property');
            $holder->hold(locked('argument'));
        }
        #[Run] function deep($levels) { $levels > 1 ? deep($levels - 1) : hold(); }";
    let builder = (running(declared, "deep(255);").expect_error("cut short"))
        .expect_error("Maximum execution time");
    let endings = ["before", "body", "after"]
        .into_iter()
        .flat_map(|place| ["exit", "error"].map(|by| format!("in={place}&by={by}")))
        .chain(["in=body&by=deadline".into()]);
    for server in builder.classic_and_resident() {
        let rows = endings.clone().map(|query| (query, [false, true]));
        assert_table(rows, |query| {
            [format!("/a.php?{query}"), "/a.php".into()]
                .map(|url| server.get(&url).text().contains("complete"))
        });
    }
}

#[test]
fn after_runs_like_finally_when_the_client_has_left() {
    let declared = "function left($ctx) { mark('after', json_encode($ctx->hasResult())); }
        #[Run(after: 'left')] function stream() {
            while (true) { echo 'x'; oxphp_stream_flush(); oxphp_usleep(1000); }
        }";
    let code = "mark('began'); try { stream(); } catch (Throwable) { mark('caught'); }
        finally { mark('finally'); }";
    for server in running(declared, code).classic_and_resident() {
        let mut connection = server.connect();
        connection.send_head("GET /a.php", &[]);
        server.site().wait_for_mark("began");
        drop(connection);
        server.site().wait_for_mark("finally");
        assert_eq!(server.site().mark("after").as_deref(), Some("false"));
        assert_eq!(server.site().mark("caught"), None);
    }
}

#[test]
fn an_async_task_has_the_decorators_of_its_dispatcher() {
    let declared = "#[Note('n', 'before')] function secret() { return 'secret'; }";
    let code = "
        isset($_GET['lost']) && eval('class Lost extends Note {} oxphp_register_decorator(\"Lost\");');
        $ways = [
            fn () => secret(),
            #[Note('own', 'before')] fn () => 'secret',
        ];
        foreach ($ways as $way) {
            try { echo oxphp_async_await(oxphp_async($way)); }
            catch (Exception $refusal) { echo strstr($refusal->getMessage(), ']'); }
        }";
    let builder = running(declared, code).env("ASYNC_WORKERS", "1");
    for server in builder.classic_and_resident() {
        assert_eq!(server.get("/a.php").text(), "] n refuses] own refuses");
        (server.get("/a.php?lost")).assert_contains("The decorator Lost cannot be loaded");
    }
}
