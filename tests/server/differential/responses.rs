//! What a client gets for what a script does.

use test_support::{Request, Response, Site};

use super::{Comparison, Facts};

/// Fields that each server adds, or chooses, for itself.
const NOT_COMPARED: &[&str] = &[
    "date",
    "server",
    // We buffer and give a length, where nginx sends chunks.
    "connection",
    "content-length",
    "transfer-encoding",
    // Our defaults.
    "content-security-policy",
    "x-content-type-options",
    "x-frame-options",
    "x-request-id",
];

pub(super) fn got_by_client(response: &Response) -> Facts {
    let mut facts = Facts::from([
        ("status".to_owned(), response.status.to_string()),
        ("body".to_owned(), response.body.escape_ascii().to_string()),
    ]);
    for (name, _) in &response.headers {
        let mut values = response.header_values(name);
        // We add this one to whatever we could compress.
        values.retain(|value| name != "vary" || !value.eq_ignore_ascii_case("accept-encoding"));
        if !values.is_empty() && !NOT_COMPARED.contains(&name.as_str()) {
            facts.insert(format!("header.{name}"), values.join("\n"));
        }
    }
    if response.status == 204 {
        // nginx passes PHP's default type on over HTTP/1.1, but not over HTTP/2.
        facts.remove("header.content-type");
    }
    facts
}

/// Runs each piece of code as a script of its own.
fn compare_scripts(expected_errors: &[&str], shape: fn(Request) -> Request, scripts: &[&str]) {
    let site = Site::builder().build();
    for (number, code) in scripts.iter().enumerate() {
        site.write(&format!("{number}.php"), format!("<?php {code}"));
    }
    Comparison::run(&site, expected_errors, |both| {
        for (number, code) in scripts.iter().enumerate() {
            let target = format!("/{number}.php");
            both.compare(code, |server| {
                got_by_client(&shape(server.request(&target)).send())
            });
        }
    });
}

fn compare_gets(scripts: &[&str]) {
    compare_scripts(&[], |request| request, scripts);
}

#[test]
fn status_rules_match() {
    compare_gets(&[
        "",
        "var_dump(http_response_code());",
        "http_response_code(404); echo 'gone';",
        "http_response_code(299);",
        "http_response_code(503); exit('later');",
        "header('HTTP/1.1 418 Short and stout');",
        "header('HTTP/1.0 404 Not Found');",
        "header('Status: 410 Gone');",
        "header('X-Tag: 1', true, 202);",
        "header('WWW-Authenticate: Basic realm=\"x\"');",
        "http_response_code(204);",
        "http_response_code(304); header('ETag: \"1\"');",
        "exit(3);",
    ]);
}

#[test]
fn redirect_rules_match() {
    let scripts = [
        "header('Location: /elsewhere?a=1');",
        "header('Location: relative'); echo 'moved';",
        "header('Location: https://example.test/', true, 308);",
        "http_response_code(201); header('Location: /new');",
        "http_response_code(404); header('Location: /new');",
    ];
    compare_gets(&scripts);
    compare_scripts(&[], |request| request.body("a=1"), &scripts);
}

#[test]
fn header_rules_match() {
    compare_gets(&[
        "header('Content-Type: text/plain');",
        "header('content-type: text/csv; charset=latin1');",
        "header('Content-Type: image/png');",
        "ini_set('default_charset', 'ISO-8859-1');",
        "ini_set('default_mimetype', '');",
        "header('Content-Type: text/plain'); header_remove('Content-Type');",
        "header('X-Tag: 1'); header('x-tag: 2');",
        "header('X-Tag: 1'); header('X-Tag: 2', false); print_r(headers_list());",
        "header('X-Tag: 1'); header('X-Other: 2'); header_remove('x-tag');",
        "header('X-Tag: 1'); setcookie('a', '1'); header_remove();",
        "header('X-Tag:no space'); header('X-Other:   padded  ');",
        "header('X-Tag: café');",
        "header('X-Tag: ' . str_repeat('x', 8000));",
        "header(\"X-Tag: 1\\r\\nX-Other: 2\");",
        "setcookie('a', 'x y', ['path' => '/', 'httponly' => true, 'samesite' => 'Lax']);",
        "setcookie('a', ''); setrawcookie('b', 'x+y');",
        "header_register_callback(fn () => header('X-Tag: last minute')); echo 'body';",
    ]);
}

#[test]
fn output_rules_match() {
    compare_gets(&[
        "echo implode(array_map('chr', range(0, 255)));",
        "echo ob_get_level(); var_dump(headers_sent()); header('X-Tag: in time');",
        "echo str_repeat('x', 5000); var_dump(headers_sent()); header('X-Tag: too late');",
        "flush(); var_dump(headers_sent()); header('X-Tag: after flush');",
        "ob_end_flush(); echo 'a'; flush(); http_response_code(500); echo 'b';",
        "ob_start(fn ($text) => strrev($text)); echo 'left'; ob_start(); echo ' open';",
        "file_put_contents('php://output', 'by stream');",
        "header('Content-Length: 4'); echo 'four';",
        "register_shutdown_function(fn () => print 'shutdown'); exit('exit ');",
        "$last = new class { function __destruct() { echo 'destructor'; } };",
        "echo 'sent'; fastcgi_finish_request(); echo 'dropped';",
        "var_dump(connection_status(), connection_aborted(), ignore_user_abort());",
    ]);
}

#[test]
fn head_requests_match() {
    let scripts = [
        "header('X-Tag: 1'); echo 'body';",
        "http_response_code(404); flush();",
    ];
    compare_scripts(&[], |request| request.method("HEAD"), &scripts);
}

#[test]
fn errors_match() {
    compare_scripts(
        &["on purpose", "syntax error", "Allowed memory size"],
        |request| request,
        &[
            "echo $undefined, 'goes on';",
            "ini_set('display_errors', '1'); echo $undefined;",
            "header('X-Tag: kept'); echo 'partial'; throw new Exception('on purpose');",
            "http_response_code(404); throw new Exception('on purpose');",
            "ob_end_flush(); echo 'begun'; flush(); throw new Exception('on purpose');",
            "register_shutdown_function(fn () => print error_get_last()['type']);
             trigger_error('on purpose', E_USER_ERROR);",
            "ini_set('memory_limit', '4M'); str_repeat('x', 8 << 20);",
            "not php at all",
            "echo 'healthy again';",
        ],
    );
}

#[test]
fn settings_match_and_nothing_outlasts_a_request() {
    let report =
        "var_dump(ini_get('precision'), getenv('LEFT'), getcwd(), umask(), defined('LEFT'),
        isset($left), date_default_timezone_get(), setlocale(LC_ALL, 0), error_reporting());";
    compare_gets(&[
        report,
        "ini_set('precision', '3'); putenv('LEFT=1'); chdir('/'); umask(0); define('LEFT', 1);
         $left = 1; date_default_timezone_set('Asia/Tokyo'); setlocale(LC_ALL, 'C.UTF-8');
         error_reporting(0);",
        report,
        "foreach (['max_execution_time', 'max_input_time', 'output_buffering', 'implicit_flush',
            'html_errors', 'display_errors', 'register_argc_argv', 'memory_limit'] as $name) {
            echo $name, '=', ini_get($name), ' ';
        }",
        "var_dump(defined('STDIN'), isset($argv), function_exists('dl'), php_ini_loaded_file());",
        "var_dump(getmyinode(), getlastmod(), get_current_user());",
    ]);
}

#[test]
fn scripts_run_as_the_same_user() {
    compare_gets(&["var_dump(posix_geteuid(), posix_getegid());"]);
}

#[test]
fn moving_an_upload_matches() {
    compare_scripts(
        &[],
        |request| request.arg("--form").arg("f=contents;filename=f.txt"),
        &[
            "$upload = $_FILES['f']['tmp_name']; $kept = tempnam(sys_get_temp_dir(), 'kept');
           var_dump(dirname($upload), move_uploaded_file(__FILE__, $kept));
           var_dump(move_uploaded_file($upload, $kept), file_get_contents($kept));
           var_dump(file_exists($upload), is_uploaded_file($upload));",
        ],
    );
}
