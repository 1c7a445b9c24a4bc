//! What PHP 8.4 adds to a request's state, and to the places where a request can park or end.

use test_support::{Endpoint, SlowHttp, assert_table, json, wait_until};

use super::stage::{failing, output, park, pid, resident, run};

#[test]
fn last_response_headers_belong_to_the_request_that_fetched_them() {
    let http = SlowHttp::start();
    let fetch = |path: &str| format!("file_get_contents('http://{}{path}');", http.addr());
    let show = "reply(http_get_last_response_headers()[1] ?? null);";
    let server = resident(&fetch("/boot")).start();
    assert_eq!(run(&server, show).json(), json!(null));
    let parked = park(&server, &format!("{} PARK; {show}", fetch("/a")));
    assert_eq!(run(&server, show).json(), json!(null));
    let other = run(&server, &format!("{} {show}", fetch("/other")));
    assert_eq!(other.json(), "Content-Length: 6");
    assert_eq!(parked.resume().json(), "Content-Length: 2");
    assert_eq!(run(&server, show).json(), json!(null));
}

#[test]
fn a_second_session_start_names_the_first_of_its_own_request() {
    let server = resident("").start();
    let code =
        "session_start();\n PARK; @session_start(); echo error_get_last()['message'], __FILE__;";
    let parked = park(&server, code);
    output(&server, "session_start();");
    let text = parked.resume().text();
    let (notice, file) = text.split_once(" on line 1)").expect(&text);
    assert!(notice.ends_with(&format!("started from {file}")), "{text}");
}

#[test]
fn reading_a_key_brings_back_no_earlier_openssl_errors() {
    let server = resident("").start();
    let key = "openssl_pkey_new(['private_key_type' => OPENSSL_KEYTYPE_EC, 'curve_name' => 'prime256v1'])";
    let pem = output(
        &server,
        &format!("echo openssl_pkey_get_details({key})['key'];"),
    );
    let read = format!("openssl_pkey_get_public('{pem}'); reply(openssl_error_string());");
    let failed = run(
        &server,
        &format!("openssl_pkey_get_private('none'); {read}"),
    );
    assert_ne!(failed.json(), false);
    assert_eq!(run(&server, &read).json(), false);
}

#[test]
fn a_deprecated_setting_is_not_reported_again_after_a_park() {
    let server = resident("").start();
    let parked = park(&server, "@ini_set('session.use_only_cookies', '0'); PARK;");
    output(&server, "");
    parked.resume().assert_status(200);
    output(&server, "trigger_error('the last line');");
    server.wait_for_log("the last line");
    assert_eq!(server.log().count("use_only_cookies"), 0);
}

#[test]
fn a_relative_open_basedir_does_not_follow_the_directory() {
    let narrow = "chdir(dirname(SIGNALS)); ini_set('open_basedir', '.');";
    // From the folder below, `.` would leave out the folder that it meant.
    let check = "chdir(SIGNALS); reply([@is_dir(dirname(SIGNALS)), @is_dir('/usr')]);";
    let server = resident("").start();
    let parked = park(&server, &format!("{narrow} PARK; {check}"));
    assert_eq!(run(&server, check).json(), json!([true, true]));
    assert_eq!(parked.resume().json(), json!([true, false]));

    let server = resident(narrow).start();
    output(&server, "ini_set('open_basedir', SIGNALS);");
    assert_eq!(run(&server, check).json(), json!([true, false]));
}

#[test]
fn parsing_bodies_leaves_nothing_behind() {
    let parse = "<?php $input = fopen('php://input', 'r');
        try { request_parse_body(); } catch (RequestParseBodyException) {}
        fclose($input);
        gc_collect_cycles();
        reply([count(get_resources()), memory_get_usage()]);";
    let server = resident("").file("parse.php", parse).start();
    let form = "Content-Type: application/x-www-form-urlencoded";
    let round = || {
        [
            ("PUT", form, 10),
            ("PUT", form, 100_000),
            ("POST", form, 10),
            ("POST", "Content-Type: text/plain", 10),
        ]
        .map(|(method, kind, len)| {
            let request = server.request("/parse.php").method(method).header(kind);
            request.body("a".repeat(len)).send().json()
        })
    };
    let settled = [round(), round(), round()];
    assert_eq!(round(), settled[2]);
}

#[test]
fn an_ending_inside_a_lazy_initializer_costs_the_process() {
    let boot = "class Service { public int $value; }
        $class = new ReflectionClass(Service::class);
        $ghost = $class->newLazyGhost(function ($it) { $GLOBALS['step'](); $it->value = 1; });
        $proxy = $class->newLazyProxy(function () { $GLOBALS['step'](); $it = new Service(); $it->value = 1; return $it; });";
    let server = failing(boot).start();
    let read = |object: &str, step: &str| {
        format!("$GLOBALS['step'] = fn () => {step}; echo $GLOBALS['{object}']->value;")
    };
    for object in ["ghost", "proxy"] {
        let first = pid(&server);
        run(&server, &read(object, "throw new Exception()")).assert_status(500);
        run(&server, "array_map(fn ($one) => fatal(), [1]);").assert_status(500);
        assert_eq!(pid(&server), first);
        run(&server, &read(object, "fatal()")).assert_status(500);
        wait_until("a new process", || pid(&server) != first);
        assert_eq!(park(&server, &read(object, "PARK")).resume().text(), "1");
    }
    server.wait_for_log("inside the initializer of a lazy object");
}

#[test]
fn property_hooks_park_and_fail_like_methods() {
    let boot = "$shared = new class {
        public string $name = 'a' { get { $GLOBALS['step'](); return $this->name; } }
    };";
    let server = failing(boot).start();
    let read =
        |step: &str| format!("$GLOBALS['step'] = fn () => {step}; echo $GLOBALS['shared']->name;");
    let first = pid(&server);
    let parked = park(&server, &read("PARK"));
    run(&server, &read("fatal()")).assert_status(500);
    assert_eq!(output(&server, &read("0")), "a");
    assert_eq!(parked.resume().text(), "a");
    assert_eq!(pid(&server), first);
}

#[test]
fn exit_ends_one_request_however_it_is_called() {
    let server = resident("").start();
    let first = pid(&server);
    let rows = [
        "exit(status: 'bye');",
        "$end = exit(...); $end('bye');",
        "array_map('die', ['bye']);",
    ];
    assert_table(rows.map(|code| (code, "bye".to_owned())), |code| {
        output(&server, &format!("{code} echo ' and on';"))
    });
    assert_eq!(pid(&server), first);
}
