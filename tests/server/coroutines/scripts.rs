//! How coroutines relate to the script or request that started them.

use test_support::{Endpoint, assert_table};

use super::{Serving, run_script, with_scripts};

/// Runs each row's code in every way, all on one worker, and compares what it prints.
fn assert_outputs(rows: &[(&str, &str)]) {
    let names: Vec<_> = (0..rows.len()).map(|row| format!("{row}.php")).collect();
    let scripts: Vec<_> = (names.iter().zip(rows))
        .map(|(name, row)| (&**name, row.0))
        .collect();
    let builder = with_scripts(&scripts).expect_error("on purpose");
    let table = || names.iter().zip(rows.iter().map(|row| row.1));
    assert_table(table(), |name| run_script(&builder, name).stdout);
    for serving in Serving::ALL {
        let server = serving.start(builder.clone(), "");
        assert_table(table().chain(table()), |name| {
            server.get(&format!("/{name}")).text()
        });
    }
}

#[test]
fn an_ending_wins_over_a_wait_that_is_over() {
    assert_outputs(&[
        (
            "$c = new Channel(); go(function () use ($c) { settle(); $c->push(1); exit('a'); });
             $c->pop(); echo 'went on';",
            "a",
        ),
        (
            "register_shutdown_function(fn () => print(start(fn () => [settle(), 'b'][1])()));
             go(fn () => Co::sleep(1000)); go(fn () => exit('a')); echo 'went on';",
            "ab",
        ),
        (
            "register_shutdown_function(fn () => print(start(fn () => [settle(), 'b'][1])()));
             go(fn () => Co::sleep(1000)); echo 'a';
             go(fn () => trigger_error('on purpose', E_USER_ERROR)); echo 'went on';",
            "ab",
        ),
    ]);
}

#[test]
fn a_coroutine_can_end_its_tree_from_where_nothing_can_park() {
    let places = [
        "new OnDestruct($end);",
        "Co::create(fn () => Context::set('a', new OnDestruct($end)));",
        "spl_autoload_register($l = function () use ($end, &$l) { spl_autoload_unregister($l); $end(); });
         new Missing();",
        "(new Fiber($end))->start();",
        "$p = new FakePool(); $p->during['create'] = $end; $p->pop();",
        "Context::singleton('a', $end);",
    ];
    let endings = ["exit", "trigger_error('on purpose', E_USER_ERROR)"];
    let scripts: Vec<_> = (places.iter())
        .flat_map(|place| endings.map(|ending| format!(
            "echo 'a'; go(fn () => Co::sleep(1000)); $end = fn () => go(fn () => [settle(), {ending}]) + Co::sleep(1000);
             {place} echo 'went on';"
        )))
        .collect();
    let rows: Vec<_> = scripts.iter().map(|code| (&**code, "a")).collect();
    assert_outputs(&rows);
}

#[test]
fn a_fork_ends_alone() {
    let fork = "if (!$pid = pcntl_fork()) { settle(); exit; } pcntl_waitpid($pid, $status);";
    let code = |place: &str| {
        format!(
            "$other = start(fn () => [Co::sleep(0.05), 'other'][1]); $fork = function () {{ {fork} return $status; }};
             echo {place}, $other();"
        )
    };
    assert_outputs(&[
        (&code("$fork()"), "0other"),
        (&code("start($fork)()"), "0other"),
    ]);
}

#[test]
fn a_script_and_its_fork_each_keep_their_coroutines_going() {
    let code = "settle(); $pid = pcntl_fork();
        all(3, function () { for ($i = 0; $i < 50; $i++) Co::sleep(0.0003); });
        $pid && pcntl_wait($status); echo $pid ? 'parent' : 'fork ';";
    let ended = run_script(&with_scripts(&[("a.php", code)]), "a.php");
    assert_eq!(ended.text(), "fork parent");
}

#[test]
fn a_script_ends_when_its_coroutines_have() {
    let code = "$last = new OnDestruct(fn () => print('destructor'));
        register_shutdown_function(fn () => [print('shutdown '), go(fn () => [settle(), print('late ')])]);
        go(fn () => [settle(), print('coroutine ')]); echo 'script ';";
    let builder = with_scripts(&[("a.php", code)]);
    let expected = "script coroutine shutdown late destructor";
    assert_eq!(run_script(&builder, "a.php").text(), expected);
    assert_eq!(builder.start().get("/a.php").text(), expected);
}

#[test]
fn the_exit_status_of_a_script_is_that_of_its_coroutine() {
    let rows = [
        ("exit(3)", Some(3)),
        ("trigger_error('x', E_USER_ERROR)", Some(255)),
        ("str_repeat('x', 1 << 30)", Some(255)),
    ];
    assert_table(rows, |ending| {
        let code = format!("go(fn () => Co::sleep(1000)); go(fn () => [settle(), {ending}]);");
        let builder = with_scripts(&[("a.php", &code)]).ini("memory_limit = 64M");
        run_script(&builder, "a.php").code
    });
}

#[test]
fn an_uncaught_exception_ends_only_its_coroutine() {
    let code = "set_exception_handler(fn () => print('handler'));
        go(fn () => throw new DomainException('on purpose')); echo 'went on';";
    let builder = with_scripts(&[("a.php", code)]).expect_error("on purpose");
    let ended = run_script(&builder, "a.php");
    ended.assert_fails(0, "uncaught DomainException: on purpose");
    for serving in Serving::ALL {
        let server = serving.start(builder.clone(), "");
        let response = server.get("/a.php").assert_status(200);
        assert_eq!(response.text(), "went on");
        let line = server.wait_for_log("uncaught DomainException: on purpose");
        response.assert_header("x-request-id", &*line.field("request_id"));
    }
}

#[test]
fn a_session_handler_can_use_coroutines_and_pools_at_the_very_end() {
    let code = "$pool = $GLOBALS['pool'] ?? new FakePool(1);
        echo Context::get('late', 'clean'), start(fn () => $pool->put($pool->pop()))();
        $yes = fn () => true;
        session_set_save_handler($yes, $yes, fn () => '', function () use ($pool) {
            Context::set('late', $pool->pop());
            return go(fn () => [settle(), mark($_GET['mark'])]) > 0;
        }, $yes, fn () => 0);
        session_start(); $_SESSION['a'] = 1;";
    for serving in Serving::ALL {
        let server = serving.start(with_scripts(&[("a.php", code)]), "$pool = new FakePool(1);");
        for mark in ["a", "b", "c"] {
            assert_eq!(server.get(&format!("/a.php?mark={mark}")).text(), "clean");
            server.site().wait_for_mark(mark);
        }
    }
}

#[test]
fn a_loan_that_outlives_its_request_is_closed_with_a_warning() {
    let code = "$pool = new FakePool(1); $pool->during['close'] = fn () => mark('closed');\n\n\
        go(fn () => $pool->pop());";
    let builder = with_scripts(&[("a.php", code)]);
    run_script(&builder, "a.php").assert_fails(0, "a.php on line 5 and never put back");
    for serving in Serving::ALL {
        let server = serving.start(builder.clone(), "");
        server.get("/a.php").assert_status(200);
        assert_eq!(server.wait_for_log("a.php on line 5").level, "WARN");
        server.site().wait_for_mark("closed");
    }
}
