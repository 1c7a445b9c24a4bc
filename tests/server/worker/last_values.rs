//! What extensions remember of their last call.

use test_support::{assert_all, json};

use super::stage::{output, park, resident, run, script, send};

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
    let server = resident(boot).start();
    let refused = "try { rest(); } catch (TypeError $error) { echo $error->getMessage(); }";
    let parked = park(
        &server,
        "$own = opendir(only('a')); PARK; $names = rest(); rewinddir(); reply([$names, rest()]);",
    );
    assert_eq!(output(&server, refused), "No resource supplied");
    let other = run(&server, "dir(only('b')); reply(rest());");
    assert_eq!(other.json(), json!(["b"]));
    assert_eq!(parked.resume().json(), json!([["a"], ["a"]]));
    assert_eq!(output(&server, refused), "No resource supplied");
    let closed = output(&server, &format!("opendir('.'); closedir(null); {refused}"));
    assert_eq!(closed, "No resource supplied");
}
