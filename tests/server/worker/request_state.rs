//! State that starts clean, travels with its request, and is gone at its end.

use std::fs;

use test_support::{Endpoint, Value, assert_all, json};

use super::stage::{
    PHP_ERROR, failing, keys_of, output, park, park_with, resident, run, script, send_marked,
};

/// Checks one kind of `fixtures/worker/state.php` against two overlapping requests.
fn is_private(server: &test_support::Server, clean: &Value, kind: &str, number: usize) -> bool {
    let observe = || run(server, "reply(observe_state());").json();
    let change = |number: usize| {
        let code = format!(
            "change_state('{kind}', {number}); $before = observe_state(); PARK;
            mark('seen-{number}', json_encode([$before, observe_state()]));"
        );
        (number, park(server, &code))
    };
    let first = change(number);
    assert_eq!(&observe(), clean, "beside a parked request");
    let second = change(number + 1);
    for (number, parked) in [first, second] {
        parked.resume();
        let seen = server.site().wait_for_mark(&format!("seen-{number}"));
        let seen: Value = seen.parse().unwrap();
        assert_ne!(seen[0][kind], clean[kind], "the change has no effect");
        assert_eq!(seen[1], seen[0], "after a park");
        assert_eq!(&observe(), clean, "after a request has ended");
    }
    true
}

fn assert_every_kind_is_private(boot: &str) -> Value {
    let server = resident(boot).start();
    let clean = run(&server, "reply(observe_state());").json();
    let kinds = keys_of(&server, "STATE").into_iter().enumerate();
    assert_all(kinds, true, |(index, kind)| {
        is_private(&server, &clean, &kind, index * 2)
    });
    assert_eq!(server.log().count(PHP_ERROR), 0, "{}", server.log());
    clean
}

#[test]
fn every_kind_of_state_is_private_during_and_after_its_request() {
    let clean = assert_every_kind_is_private("");
    assert_eq!(clean["session"], json!([1, "", null, ""]));
    assert_eq!(clean["last error"], Value::Null);
    assert_eq!(clean["strtok"], false);
    assert_eq!(clean["mysqli_report"], 3);
}

#[test]
fn requests_start_from_and_return_to_what_the_bootstrap_left() {
    let clean = assert_every_kind_is_private(
        "ini_set('precision', '12'); set_time_limit(500); error_reporting(E_ALL); umask(0o27);
        chdir(SIGNALS); putenv('TMPDIR=boot'); $_ENV['own'] = 'boot';
        setlocale(LC_NUMERIC, 'C.UTF-8'); mb_internal_encoding('ASCII');
        mysqli_report(MYSQLI_REPORT_STRICT);
        set_error_handler(fn ($first) => $first === 'who' ? 'boot' : false);
        set_exception_handler(fn () => 'boot');",
    );
    let expected = json!({
        "precision": ["12", "3.14159265359"], "set_time_limit": "500", "umask": 0o27,
        "changed variable": "boot", "$_ENV": "boot", "mb_internal_encoding": ["ASCII", 2],
        "error handler": "boot", "exception handler": "boot", "mysqli_report": 2,
    });
    for (kind, value) in expected.as_object().unwrap() {
        assert_eq!(&clean[kind], value, "{kind}");
    }
    assert!(clean["directory"].as_str().unwrap().ends_with("/signals"));
    assert!(clean["locale"].to_string().contains("LC_NUMERIC=C.UTF-8"));
}

#[test]
fn error_reporting_of_a_resumed_request_does_not_become_the_baseline() {
    let server = resident("").start();
    let level = || output(&server, "echo error_reporting();");
    let before = level();
    // A fiber that is still referred to is released with the bootstrap's state in the engine.
    let code = "error_reporting(E_ERROR); $GLOBALS['fiber'] = Fiber::getCurrent(); PARK;";
    let parked = park(&server, code);
    assert_eq!(level(), before);
    parked.resume().assert_status(200);
    assert_eq!(level(), before);
}

#[test]
fn time_zone_set_at_boot_is_where_each_request_starts() {
    let server = resident("date_default_timezone_set('Asia/Tokyo');").start();
    let zone = || output(&server, "echo date('e');");
    let parked = park(&server, "date_default_timezone_set('UTC'); PARK;");
    assert_eq!(zone(), "Asia/Tokyo");
    parked.resume();
    assert_eq!(zone(), "Asia/Tokyo");
}

#[test]
fn mbstring_still_follows_default_charset_after_a_request_has_set_its_encoding() {
    let server = resident("").start();
    output(
        &server,
        "mb_internal_encoding('ASCII'); mb_http_output('ASCII');",
    );
    let code =
        "ini_set('default_charset', 'KOI8-R'); reply([mb_internal_encoding(), mb_http_output()]);";
    assert_eq!(run(&server, code).json(), json!(["KOI8-R", "KOI8-R"]));
}

#[test]
fn nothing_of_a_full_post_shows_in_the_next_request() {
    // Without the fixtures, which would mention every superglobal at boot.
    let server = crate::scenes::pool(1).worker_for_scripts("").start();
    let file = server.site().write("../upload.txt", "secret");
    let post = || {
        let target = script(&server, "echo $_SERVER['PHP_AUTH_PW'];");
        let request = server.request(&format!("{target}?q=secret"));
        request.header("Cookie: c=secret").arg("-uann:secret")
    };
    let read = "reply([[$_GET, $_POST, $_COOKIE, $_FILES, $_REQUEST, file_get_contents('php://input'),
        filter_input(INPUT_GET, 'q'), filter_input(INPUT_POST, 'p'), filter_input(INPUT_COOKIE, 'c'),
        filter_input(INPUT_SERVER, 'REQUEST_METHOD')], $_SERVER, getallheaders()]);";
    for request in [
        post().part("p", "secret").upload("f", &file),
        post().body("p=secret"),
    ] {
        assert_eq!(request.send().text(), "secret");
        let next = run(&server, read);
        assert_eq!(
            next.json()[0],
            json!([[], [], [], [], [], "", null, null, null, "GET"])
        );
        for trace in ["secret", "AUTH", "HTTP_CONTENT_"] {
            assert!(!next.text().contains(trace), "{next:?}");
        }
    }
}

#[test]
fn open_buffers_are_flushed_and_the_next_request_starts_afresh() {
    let server = resident("").start();
    let state = || run(&server, "reply([ob_get_level(), headers_sent()]);");
    let original = state().json();
    assert_eq!(original[1], false);
    let code = "http_response_code(404); header('X-Own: 1');
        echo 'a'; ob_start(); echo 'b'; ob_start(fn ($text) => strtoupper($text)); echo 'c';";
    let response = run(&server, code).assert_status(404);
    assert_eq!(response.assert_header("x-own", "1").text(), "abC");
    let next = state().assert_status(200).assert_header("x-own", None);
    assert_eq!(next.json(), original);
}

#[test]
fn overlapping_requests_see_and_send_only_their_own() {
    let server = resident("").start();
    let code = "$own = $_GET['m']; http_response_code((int) $own); header(\"X-Own: $own\");
        session_start(); $_SESSION['own'] = $own; ob_start(); echo \"$own \"; PARK;
        echo json_encode([...observe_input(), 'session' => $_SESSION['own']]);";
    let requests = [("201", true), ("202", false), ("203", true)].map(|(own, upload)| {
        let send = |target: &str| send_marked(&server, target, own, upload);
        (own, park_with(&server, code, send))
    });
    for (own, parked) in requests {
        let response = parked.resume().assert_status(own.parse().unwrap());
        let text = response.assert_header("x-own", own).text();
        let seen: Value = text.strip_prefix(own).unwrap().parse().unwrap();
        let mut values = seen.as_object().unwrap().values();
        assert!(values.all(|value| value == own), "{seen}");
    }
    assert_eq!(fs::read_dir(server.site().tmp()).unwrap().count(), 0);
}

#[test]
fn long_bodies_read_piece_by_piece_between_parks_stay_apart() {
    let server = resident("").start();
    let code = "count_as_open(); while ($GLOBALS['most_open'] < 3) oxphp_usleep(1000);
        $input = fopen('php://input', 'r');
        while (!feof($input)) { echo stream_get_contents($input, 100_000); oxphp_usleep(100); }";
    let target = script(&server, code);
    let requests = ["a", "bc", "def"].map(|pattern| {
        let body = pattern.repeat(700_000);
        let request = server.request(&target).method("PUT").body(body.as_str());
        (request.spawn(), body)
    });
    for (request, body) in requests {
        assert!(request.finish().text() == body);
    }
}

#[test]
fn xml_errors_reach_no_other_request() {
    let server = resident("libxml_use_internal_errors(true);").start();
    let errors = || {
        output(
            &server,
            "reply([libxml_get_last_error(), libxml_get_errors()]);",
        )
    };
    let parse = "simplexml_load_string('<secret>'); echo libxml_get_last_error()->message;";
    let parked = park(&server, &format!("{parse} PARK; {parse}"));
    assert_eq!(errors(), "[false,[]]");
    parked.resume().assert_contains("secret");
    assert_eq!(errors(), "[false,[]]");
}

#[test]
fn stream_contexts_start_as_the_bootstrap_left_them() {
    let boot = "class Spy { public $context; function url_stat() { return []; }
            function stream_open() { echo implode(' ', stream_context_get_options($this->context)['spy']), ';'; } }
        stream_wrapper_register('spy', 'Spy'); stream_context_set_default(['spy' => ['a' => 'boot']]);";
    let server = resident(boot).start();
    let probe = "@fopen('spy://', 'r'); @simplexml_load_file('spy://x');";
    let change = "stream_context_set_option(stream_context_get_default(), 'spy', 'b', 'own');
        libxml_set_streams_context(stream_context_create(['spy' => ['c' => 'own']]));";
    let parked = park(&server, &format!("{change} PARK; {probe}"));
    assert_eq!(output(&server, probe), "boot;boot;");
    assert_eq!(parked.resume().text(), "boot own;own;");
    assert_eq!(output(&server, probe), "boot;boot;");
}

#[test]
fn why_a_stream_failed_to_open_reaches_no_other_request() {
    let server = resident("").start();
    let open = |url: &str| format!("@fopen('{url}', 'r'); echo error_get_last()['message'];");
    let alone = output(&server, &open("data:other"));
    let handler = "set_error_handler(fn () => PARK);";
    let code = format!("{handler} fopen('data:;secret,', 'r'); restore_error_handler();");
    let parked = park(&server, &code);
    assert_eq!(output(&server, &open("data:other")), alone);
    parked.resume().assert_status(200);
}

#[test]
fn mb_ereg_search_goes_on_after_a_park_and_ends_with_its_request() {
    let server = resident("").start();
    let code = |own: &str| {
        format!(
            "mb_ereg_search_init('{own}1 {own}2 {own}3', '{own}.', 'ir'); mb_ereg_search(); mb_ereg_search(); PARK;
            reply([mb_ereg_search_getregs(), mb_ereg_search_getpos(), mb_ereg_search_regs()]);"
        )
    };
    let probe =
        "reply([mb_ereg_search_getregs(), mb_ereg_search_getpos(), mb_ereg_search_regs('.+')]);";
    let (first, second) = (park(&server, &code("a")), park(&server, &code("b")));
    assert_eq!(output(&server, probe), "[false,0,false]");
    assert_eq!(first.resume().json(), json!([["a2"], 5, ["a3"]]));
    assert_eq!(second.resume().json(), json!([["b2"], 5, ["b3"]]));
    assert_eq!(output(&server, probe), "[false,0,false]");
}

#[test]
fn headers_sent_keeps_its_own_file_and_line() {
    let server = resident("").ini("output_buffering = 0").start();
    let code = |blank_lines: usize| {
        let padding = "\n".repeat(blank_lines);
        format!(
            "$before = (int) headers_sent(); {padding} echo $before; PARK;
            echo (int) headers_sent($file, $line), (int) ($file === __FILE__), $line;"
        )
    };
    let (first, second) = (park(&server, &code(1)), park(&server, &code(4)));
    assert_eq!(first.resume().text(), "0112");
    assert_eq!(second.resume().text(), "0115");
}

#[test]
fn implicit_flush_starts_off_and_is_private() {
    let server = resident("").ini("output_buffering = 0").start();
    let probe = "echo 'streaming: '; echo (int) oxphp_is_streaming();";
    let flushing = park(&server, &format!("ob_implicit_flush(); PARK; {probe}"));
    assert_eq!(output(&server, probe), "streaming: 0");
    assert_eq!(flushing.resume().text(), "streaming: 1");
    assert_eq!(output(&server, probe), "streaming: 0");
}

#[test]
fn rewriter_variables_and_shutdown_functions_act_on_their_own_response() {
    let server = resident("").ini("url_rewriter.tags = 'a=href'").start();
    let code = |own: &str| {
        format!(
            "output_add_rewrite_var('v', '{own}'); register_shutdown_function(fn () => print '{own}');
            echo '<a hr'; PARK; echo 'ef=\"/\">';"
        )
    };
    let (first, second) = (park(&server, &code("a")), park(&server, &code("b")));
    assert_eq!(output(&server, "echo '<a href=\"/\">';"), r#"<a href="/">"#);
    assert_eq!(first.resume().text(), r#"<a href="/?v=a">a"#);
    assert_eq!(second.resume().text(), r#"<a href="/?v=b">b"#);
}

#[test]
fn settings_act_for_their_own_request_only() {
    let server = resident("").start();
    let site = server.site();
    let probe = "error_log('logged'); echo (int) @is_dir('/etc');";
    let confined = park(
        &server,
        &format!(
            "ini_set('error_log', SIGNALS . '/log.mark'); ini_set('open_basedir', dirname(__DIR__));
            ini_set('default_mimetype', 'text/plain'); ini_set('default_charset', 'KOI8-R'); PARK; {probe}"
        ),
    );
    let assert_unaffected = || {
        let logged = site.mark("log");
        let response =
            run(&server, probe).assert_header("content-type", "text/html; charset=UTF-8");
        assert_eq!((response.text(), site.mark("log")), ("1".into(), logged));
    };
    assert_unaffected();
    let response = (confined.resume()).assert_header("content-type", "text/plain; charset=KOI8-R");
    assert_eq!(response.text(), "0");
    assert!(site.mark("log").unwrap().contains("logged"));
    assert_unaffected();
}

#[test]
fn zlib_output_compression_applies_to_its_own_response() {
    let server = resident("").start();
    let accepting = |target: &str| {
        let mut connection = server.connect();
        connection.send_head(&format!("GET {target}"), &["Accept-Encoding: deflate"]);
        connection
    };
    let code = "ini_set('zlib.output_compression', '1'); echo 'a'; PARK; echo 'b';";
    let (compressing, plain) = (
        park_with(&server, code, accepting),
        script(&server, "echo 'ab';"),
    );
    let assert_plain = || assert_eq!(accepting(&plain).read_response().text(), "ab");
    assert_plain();
    let response = (compressing.resume()).assert_header("content-encoding", "deflate");
    let packed = server.site().write("../packed", response.body);
    let unpack = format!("echo gzuncompress(file_get_contents({packed:?}));");
    assert_eq!(output(&server, &unpack), "ab");
    assert_plain();
}

#[test]
fn heap_enforces_the_highest_memory_limit_in_flight() {
    let server = failing("ini_set('memory_limit', '16M');").start();
    let allocate = "$size = 24 << 20; echo strlen(str_repeat('x', $size)) >> 20, ' of ', ini_get('memory_limit');";
    let generous = park(
        &server,
        &format!("ini_set('memory_limit', '64M'); PARK; {allocate}"),
    );
    let frugal = park(&server, "ini_set('memory_limit', '8M'); PARK;");
    assert_eq!(output(&server, allocate), "24 of 16M");
    assert_eq!(generous.resume().text(), "24 of 64M");
    run(&server, allocate).assert_status(500);
    frugal.resume().assert_status(200);
}

#[test]
fn request_that_turns_opcache_off_leaves_the_process_cached() {
    let server = resident("").start();
    let is_cached = "reply(opcache_is_script_cached(__FILE__));";
    assert_eq!(output(&server, is_cached), "true");
    output(&server, "ini_set('opcache.enable', '0');");
    assert_eq!(output(&server, is_cached), "true");
}
