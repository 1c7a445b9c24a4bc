//! The server's identity and its small functions.

use std::time::{SystemTime, UNIX_EPOCH};

use test_support::{Endpoint, Value, json};

use crate::scenes::running;

/// The value of a PHP expression.
fn evaluate(expression: &str) -> Value {
    let server = running(&format!("reply({expression});")).start();
    server.get("/test.php").assert_status(200).json()
}

#[test]
fn sapi_and_extension_have_their_own_names() {
    let names =
        "[PHP_SAPI, php_sapi_name(), in_array('oxphp_sleep', get_extension_funcs('oxphp_sapi')),
        $_SERVER['SERVER_SOFTWARE'], $_SERVER['GATEWAY_INTERFACE']]";
    let software = concat!("OxPHP/", env!("CARGO_PKG_VERSION"));
    assert_eq!(
        evaluate(names),
        json!(["oxphp", "oxphp", true, software, "CGI/1.1"])
    );
}

#[test]
fn cli_server_is_nowhere_to_be_seen() {
    let server = running("phpinfo(); print_r(get_defined_constants());").start();
    let page = server.get("/test.php").assert_contains("PHP_SAPI");
    assert!(!page.text().contains("cli-server"));
}

#[test]
fn request_id_is_the_one_in_the_response() {
    running("echo oxphp_request_id();").in_every_mode(|server| {
        let id_for = |sent: &str| {
            let request = server.request("/test.php");
            let response = request.header(&format!("X-Request-ID: {sent}")).send();
            assert_eq!(response.header("x-request-id"), Some(&*response.text()));
            response.text()
        };
        for kept in ["a", "Trace_1.2-x", &"x".repeat(64)] {
            assert_eq!(id_for(kept), kept);
        }
        for replaced in ["", "two words", &"x".repeat(65)] {
            let id = id_for(replaced);
            assert!(
                id.len() == 20 && u128::from_str_radix(&id, 16).is_ok(),
                "{id}"
            );
        }
    });
}

#[test]
fn server_info_describes_this_request() {
    let now = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_secs_f64()
    };
    let before = now();
    let seen = evaluate(
        "[$info = oxphp_server_info(), array_keys($info), $_SERVER['REQUEST_TIME_FLOAT']]",
    );
    let expected = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "worker_id": 0,
        "request_time": seen[2],
        "worker_mode": false,
        "runtime_hooks": [],
        "snapshot": false,
    });
    assert_eq!(seen[0], expected);
    let order = [
        "version",
        "worker_id",
        "request_time",
        "worker_mode",
        "runtime_hooks",
        "snapshot",
    ];
    assert_eq!(seen[1], json!(order));
    assert!(
        (before..now()).contains(&seen[2].as_f64().unwrap()),
        "{seen}"
    );
}

#[test]
fn worker_loop_declines_in_classic_mode_with_a_warning() {
    let server =
        running("reply([oxphp_is_worker(), oxphp_worker(handler: fn () => mark('ran'))]);").start();
    assert_eq!(server.get("/test.php").json(), json!([false, false]));
    assert_eq!(server.wait_for_log("oxphp_worker()").level, "WARN");
    assert_eq!(server.site().mark("ran"), None);
}

#[test]
fn sleeps_take_fractions_and_named_arguments_and_ignore_the_past() {
    let slept = evaluate(
        "array_map(function ($sleep) {
            $start = hrtime(true);
            return [$sleep(), (hrtime(true) - $start) / 1e9];
        }, [
            fn () => oxphp_sleep(seconds: 0.05),
            fn () => oxphp_usleep(microseconds: 50000),
            fn () => oxphp_sleep(0) ?? oxphp_sleep(-600.5) ?? oxphp_usleep(0) ?? oxphp_usleep(-1),
        ])",
    );
    for (index, least) in [0.05, 0.05, 0.0].into_iter().enumerate() {
        assert_eq!(slept[index][0], Value::Null);
        assert!(slept[index][1].as_f64().unwrap() >= least, "{slept}");
    }
}

#[test]
fn wrong_arguments_throw_as_in_built_in_functions() {
    let thrown = evaluate(
        "array_map(function ($call) {
            try { $call(); } catch (Throwable $error) { return $error::class; }
        }, [
            fn () => oxphp_sleep(),
            fn () => oxphp_worker_id(1),
            fn () => oxphp_sleep('soon'),
            fn () => oxphp_usleep([]),
            fn () => oxphp_worker('no such function'),
            fn () => oxphp_sleep('0.001'),
            fn () => oxphp_usleep(1e3),
        ])",
    );
    let (count, kind) = ("ArgumentCountError", "TypeError");
    assert_eq!(thrown, json!([count, count, kind, kind, kind, null, null]));
}

#[test]
fn both_header_functions_list_the_request_headers() {
    running("reply([getallheaders()['X-Colour'], getallheaders() === apache_request_headers()]);")
        .in_every_mode(|server| {
            let response = server.request("/test.php").header("X-Colour: red").send();
            assert_eq!(response.json(), json!(["red", true]));
        });
}

#[test]
fn the_functions_of_frankenphp_applications_are_defined() {
    let code = "<?php header_remove(); header('X-Tag:  red ');
        echo json_encode([apache_response_headers(), frankenphp_response_headers(), frankenphp_request_headers()['X-Asked']]);
        frankenphp_finish_request();
        echo 'too late';";
    test_support::Server::builder()
        .file("a.php", code)
        .in_every_routing(|server| {
            let seen = server
                .request("/a.php")
                .header("X-Asked: blue")
                .send()
                .json();
            assert_eq!(
                seen,
                test_support::json!([{"X-Tag": "red"}, {"X-Tag": "red"}, "blue"])
            );
        });
}
