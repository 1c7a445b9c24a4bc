//! State that lasts as long as the process.

use test_support::json;

use super::stage::{output, resident, run};
use crate::scenes::pool;

#[test]
fn variables_statics_definitions_autoloaders_and_streams_last() {
    let boot = "class Tally { public static $count = 0; } $log = fopen('php://memory', 'r+');";
    let server = resident(boot).start();
    output(
        &server,
        "function calls() { static $calls = 0; return ++$calls; } define('LATER', 'defined');
        spl_autoload_register(fn ($class) => eval(\"class $class {}\"));
        $GLOBALS['pair'] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);",
    );
    for turn in 1..=3 {
        let code = format!(
            "global $log, $pair; fwrite($log, 'x'); fwrite($pair[0], 'y');
            reply([++Tally::$count, calls(), ftell($log), fread($pair[1], 1), LATER, class_exists('Lazy{turn}')]);"
        );
        let expected = json!([turn, turn, turn, "y", "defined", true]);
        assert_eq!(run(&server, &code).json(), expected);
    }
}

#[test]
fn handlers_that_a_finished_request_left_installed_stay() {
    let server = resident("").start();
    output(
        &server,
        "set_error_handler(function ($level, $message) { echo \"handled $message, \"; });
        set_exception_handler(function ($error) { echo 'caught ', $error->getMessage(); });",
    );
    for _ in 0..2 {
        let response = run(&server, "trigger_error('a'); throw new Exception('b');");
        assert_eq!(response.text(), "handled a, caught b");
    }
}

#[test]
fn environment_from_boot_stays_in_every_request_and_its_children() {
    let boot = "putenv('PUT=boot'); $_ENV['WRITTEN'] = 'boot';
        $at_boot = [$_SERVER['COLOUR'], $_SERVER['REQUEST_URI']];";
    let read = "reply([getenv('PUT'), $_ENV['WRITTEN'], exec('echo $PUT'), $GLOBALS['at_boot']]);
        putenv('PUT=request'); $_ENV['WRITTEN'] = 'request';";
    for (jit, order) in [(1, "GPCS"), (1, "EGPCS"), (0, "EGPCS")] {
        let server = (pool(1).worker_for_scripts(boot))
            .env("COLOUR", "red")
            .ini(&format!("auto_globals_jit = {jit}"))
            .ini(&format!("variables_order = {order}"))
            .start();
        output(&server, "");
        for _ in 0..2 {
            let expected = json!(["boot", "boot", "boot", ["red", "/"]]);
            assert_eq!(run(&server, read).json(), expected, "{jit} {order}");
        }
    }
}

#[test]
fn bootstrap_sees_the_environment_even_with_superglobals_disabled() {
    let boot = "$at_boot = [$_SERVER['COLOUR'], $_SERVER['REQUEST_URI']];";
    let server = (pool(1).worker_after(
        boot,
        "reply([$GLOBALS['at_boot'], isset($_SERVER['COLOUR'])]);",
    ))
    .env("COLOUR", "red")
    .env("SUPERGLOBALS_ENABLED", "false")
    .start();
    assert_eq!(run(&server, "").json(), json!([["red", "/"], false]));
}
