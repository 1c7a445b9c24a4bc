//! What extensions remember of their last call.

use test_support::{assert_all, json};

use super::stage::{output, park, resident, run, script, send};
use crate::scenes::preloading;

/// A statement that leaves something behind, and an expression that reads it.
const LAST_VALUES: [(&str, &str); 12] = [
    ("date_create('secret day')", "DateTime::getLastErrors()"),
    (
        "try { new mysqli('localhost', socket: SIGNALS . '/none'); } catch (Exception) {}",
        "[mysqli_connect_errno(), mysqli_connect_error()]",
    ),
    (
        "IntlTimeZone::createTimeZone(\"\\xff\")",
        "[intl_get_error_code(), intl_get_error_message()]",
    ),
    (
        "transliterator_create('secret')",
        "intl_get_error_message()",
    ),
    ("openssl_pkey_get_private('no')", "openssl_error_string()"),
    ("posix_access(SIGNALS . '/none')", "posix_get_last_error()"),
    (
        "pcntl_waitpid(getmypid(), $status, WNOHANG)",
        "pcntl_get_last_error()",
    ),
    (
        "@socket_create(AF_INET, SOCK_DGRAM, SOL_TCP)",
        "socket_last_error()",
    ),
    ("json_decode('{')", "json_last_error()"),
    ("preg_match('~~u', \"\\xff\")", "preg_last_error()"),
    ("mb_scrub(\"\\xff\")", "mb_get_info('illegal_chars')"),
    ("mb_parse_str('a=b', $fields)", "mb_http_input()"),
];

const UNFINISHED_CONVERSION: &str =
    "mb_http_output('ISO-8859-1'); mb_output_handler('', PHP_OUTPUT_HANDLER_START)";

#[test]
fn a_last_error_is_seen_by_its_own_request_only() {
    let server = resident("").start();
    assert_all(LAST_VALUES, [true; 3], |(cause, value)| {
        let show = format!("var_export({value});");
        let clean = output(&server, &show);
        let own = output(&server, &format!("{cause}; {show}"));
        assert_ne!(own, clean);
        let after = output(&server, &show);
        let parked = park(&server, &format!("{cause}; PARK; {show}"));
        let meanwhile = output(&server, &show);
        [
            after == clean,
            meanwhile == clean,
            parked.resume().text() == own,
        ]
    });
}

#[test]
fn last_errors_are_freed_with_their_request() {
    let causes = LAST_VALUES.map(|(cause, _)| cause).join("; ");
    let causes = format!("{causes}; {UNFINISHED_CONVERSION}");
    let server = resident("").start();
    let script = script(&server, &format!("echo memory_get_usage(); {causes};"));
    let usage = || send(&server, &script).read_response().text();
    let [_, _, early, .., late] = [(); 10].map(|()| usage());
    assert_eq!(late, early);
}

#[test]
fn readdir_with_no_argument_reads_its_own_requests_directory() {
    let boot = "function only($name) {
            @mkdir($path = sys_get_temp_dir() . \"/$name\"); touch(\"$path/$name\"); return $path;
        }
        function rest() {
            for ($names = []; ($name = readdir()) !== false;) $name[0] === '.' || $names[] = $name;
            return $names;
        }";
    // What a preload script has opened is gone before the first request.
    let server = preloading(resident(boot), "<?php opendir(__DIR__);").start();
    let refused = "try { rest(); } catch (TypeError $error) { echo $error->getMessage(); }";
    let parked = park(
        &server,
        "opendir(only('a')); PARK; $names = rest(); rewinddir(); reply([$names, rest()]);",
    );
    assert_eq!(output(&server, refused), "No resource supplied");
    let other = run(&server, "dir(only('b')); reply(rest());");
    assert_eq!(other.json(), json!(["b"]));
    assert_eq!(parked.resume().json(), json!([["a"], ["a"]]));
    assert_eq!(output(&server, refused), "No resource supplied");
    let closed = output(&server, &format!("opendir('.'); closedir(null); {refused}"));
    assert_eq!(closed, "No resource supplied");
}

#[test]
fn the_default_directory_is_closed_with_its_request_unless_it_is_kept() {
    let boot = "class Spy { public $context; static $log = '';
            function dir_opendir() { return true; }
            function dir_readdir() { return 'entry'; }
            function dir_closedir() { self::$log .= 'closed;'; } }
        stream_wrapper_register('spy', 'Spy');";
    let server = resident(boot).start();
    output(&server, "opendir('spy://'); opendir('spy://');");
    assert_eq!(output(&server, "echo Spy::$log;"), "closed;closed;");
    output(&server, "$GLOBALS['kept'] = opendir('spy://');");
    let read = "opendir('.'); echo readdir($GLOBALS['kept']);";
    assert_eq!(output(&server, read), "entry");
}

#[test]
fn mb_output_handler_converts_its_own_requests_output_only() {
    let server = resident("").start();
    let code = |kind: &str| {
        format!(
            "header('Content-Type: {kind}'); mb_http_output('ISO-8859-1');
            ob_start('mb_output_handler'); echo 'é'; ob_flush(); PARK; echo 'é';"
        )
    };
    let image = park(&server, &code("image/png"));
    let [first, second] = [(); 2].map(|()| park(&server, &code("text/plain")));
    assert_eq!(image.resume().body, "éé".as_bytes());
    assert_eq!(first.resume().body, b"\xe9\xe9");
    assert_eq!(second.resume().body, b"\xe9\xe9");

    output(&server, &format!("{UNFINISHED_CONVERSION};"));
    let go_on = "mb_http_output('ISO-8859-1'); echo bin2hex(mb_output_handler('é', 0));";
    assert_eq!(output(&server, go_on), "c3a9");
}
