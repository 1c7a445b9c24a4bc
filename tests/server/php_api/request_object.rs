//! `OxPHP\Http\Request`: the request line, headers, cookies, and what belongs to one request.

use std::process::Command;

use test_support::{Connection, Endpoint, Protocol, ServerBuilder, Value, assert_table, json};

use crate::command_line::Ended;
use crate::scenes::running;

/// Runs `code` at `/test.php` with the request in `$r`, after spoiling every superglobal.
pub(super) fn with_request(code: &str) -> ServerBuilder {
    running(&format!(
        "$_GET['a'] = $_POST['a'] = $_COOKIE['a'] = $_FILES['a'] = 'spoilt';
        $_SERVER = ['HTTP_HOST' => 'spoilt'];
        $r = oxphp_http_request(); {code}"
    ))
}

const LINE: &str = "reply([$r->method(), $r->isMethod('pAtCh'), $r->path(), $r->queryString(),
    $r->fullUri(), $r->scheme(), $r->isSecure(), $r->host(), $r->port(), $r->ip()]);";

#[test]
fn request_line_and_host_are_read_as_sent() {
    with_request(LINE).in_every_mode(|server| {
        let is_secure = server.protocol() == Protocol::Http3;
        let scheme = if is_secure { "https" } else { "http" };
        let request = server.request("/test.php/a%20b?x=%31").method("patch");
        let uri = format!("{scheme}://shop.test:8080/test.php/a%20b?x=%31");
        assert_eq!(
            request.header("Host: shop.test:8080").send().json(),
            json!([
                "PATCH",
                true,
                "/test.php/a%20b",
                "x=%31",
                uri,
                scheme,
                is_secure,
                "shop.test",
                8080,
                "127.0.0.1"
            ])
        );
        let uri = format!("{scheme}://[::1]/test.php");
        assert_eq!(
            server
                .request("/test.php")
                .header("Host: [::1]")
                .send()
                .json(),
            json!([
                "GET",
                false,
                "/test.php",
                null,
                uri,
                scheme,
                is_secure,
                "[::1]",
                if is_secure { 443 } else { 80 },
                "127.0.0.1"
            ])
        );
    });
}

#[test]
fn forwarded_values_count_only_from_a_trusted_proxy() {
    let rows = [
        (
            "127.0.0.1",
            json!([
                "https://public.test/test.php",
                "https",
                true,
                "public.test",
                443,
                "203.0.113.9"
            ]),
        ),
        (
            "192.0.2.1",
            json!([
                "http://inner.test/test.php",
                "http",
                false,
                "inner.test",
                80,
                "127.0.0.1"
            ]),
        ),
    ];
    assert_table(rows, |trusted| {
        let server = with_request(LINE).env("TRUSTED_PROXIES", trusted).start();
        let request = server.request("/test.php").headers(&[
            "Host: inner.test",
            "X-Forwarded-For: 203.0.113.9",
            "X-Forwarded-Proto: https",
            "X-Forwarded-Host: public.test",
        ]);
        json!(request.send().json().as_array().unwrap()[4..])
    });
}

#[test]
fn protocol_is_named_and_a_missing_host_is_empty() {
    let code = "reply([$r->httpProtocol(), $r->httpProtocolVersion(), $r->host()]);";
    let server = with_request(code).with_http3().start();
    let over = |protocol| server.request("/test.php").protocol(protocol).send().json();
    assert_eq!(
        over(Protocol::Http1),
        json!(["HTTP/1.1", "1.1", "127.0.0.1"])
    );
    assert_eq!(over(Protocol::Http2), json!(["HTTP/2", "2", "127.0.0.1"]));
    assert_eq!(over(Protocol::Http3), json!(["HTTP/3", "3", "127.0.0.1"]));
    let mut old = Connection::open(server.addr());
    let response = old.send("GET /test.php HTTP/1.0\r\n\r\n").read_response();
    assert_eq!(response.json(), json!(["HTTP/1.0", "1.0", ""]));
}

#[test]
fn headers_are_whole_binary_safe_and_found_in_any_case() {
    let code = "reply([$r->header('ACCEPT'), $r->header('x_role'), $r->header('none'),
        $r->header(default: 'd', name: 'none'), $r->hasHeader('X-Empty'), $r->hasHeader('none'),
        $r->headers()['x-name'], $r->headers()['x_role'], $r->contentType()]);";
    with_request(code).in_every_mode(|server| {
        let lines = [
            "Accept: a, b",
            "Accept: c",
            "X_Role: r",
            "X-Empty;",
            "X-Name: Zoë",
        ];
        let seen = server.request("/test.php").headers(&lines).send().json();
        assert_eq!(
            seen,
            json!(["a, b, c", "r", null, "d", true, false, "Zoë", "r", null])
        );
    });
}

#[test]
fn non_ascii_headers_and_credentials_reach_the_script() {
    let code = "reply([bin2hex($_SERVER['HTTP_X_RAW']), $_SERVER['PHP_AUTH_USER'],
        bin2hex(oxphp_http_request()->header('x-raw'))]);";
    running(code).in_every_routing(|server| {
        let head = b"GET /test.php HTTP/1.1\r\nHost: a\r\nX-Raw: \xff\xfe\r\nAuthorization: Basic YW5uOnB3\r\n\r\n";
        let response = Connection::open(server.addr()).send(head).read_response();
        assert_eq!(response.json(), json!(["fffe", "ann", "fffe"]));
    });
}

#[test]
fn cookie_values_are_decoded_and_names_kept() {
    let code = "reply([$r->cookies(), $r->cookie('a'), $r->cookie('empty', 'd'),
        $r->cookie('__oxp_id', 'd'), $r->cookie('none'), str_contains($r->header('cookie'), 'oxp')]);";
    with_request(code).in_every_mode(|server| {
        let lines = [
            "Cookie: a=1+%32; x.y%41[k]=v=w; __oxp_id=7",
            "Cookie: a=second;empty=; bare; =x",
        ];
        let all = json!({"a": "1+2", "x.y%41[k]": "v=w", "empty": "", "bare": ""});
        let seen = server.request("/test.php").headers(&lines).send().json();
        assert_eq!(seen, json!([all, "1+2", "", "d", null, false]));
    });
}

#[test]
fn start_time_is_that_of_the_request() {
    running(
        "$r = oxphp_http_request(); reply([$r->startTime() === $_SERVER['REQUEST_TIME'],
        $r->startTime(asFloat: true) === $_SERVER['REQUEST_TIME_FLOAT']]);",
    )
    .in_every_routing(|server| assert_eq!(server.get("/test.php").json(), json!([true, true])));
}

#[test]
fn everything_works_without_superglobals() {
    let code = "$empty = $_GET === []; $r = oxphp_http_request();
        reply([$empty, $r->method(), $r->query(), $r->payload(), $r->cookies(), $r->header('x-a'), $r->ip()]);";
    let server = running(code).env("SUPERGLOBALS_ENABLED", "false").start();
    let request = server.request("/test.php?q=1").part("p", "2");
    assert_eq!(
        request.headers(&["Cookie: c=3", "X-A: 4"]).send().json(),
        json!([true, "POST", {"q": "1"}, {"p": "2"}, {"c": "3"}, "4", "127.0.0.1"])
    );
}

#[test]
fn attributes_are_shared_within_a_request_and_end_with_it() {
    let code = "$store = $r->attributes(); $before = $store->all();
        $store->set('object', $object = new stdClass());
        $store->set(\"a\\0b\", null); $store->set('gone', 1); $store->remove('gone'); $store->remove('none');
        $copy = $store->all(); $copy['extra'] = 1;
        $again = oxphp_http_request(); $same = $again->attributes();
        reply([$before, $again !== $r, $same->get('object') === $object, $same->has(\"a\\0b\"),
            $same->get(\"a\\0b\", 'd'), $same->get('gone', 'd'), count($same->all())]);
        $store->set('last', new class { function __destruct() { mark('released'); } });";
    with_request(code).in_every_routing(|server| {
        for _ in 0..2 {
            assert_eq!(
                server.get("/test.php").json(),
                json!([[], true, true, true, null, "d", 2])
            );
        }
        server.site().wait_for_mark("released");
    });
}

#[test]
fn destructors_and_late_handlers_may_use_the_attributes() {
    let code = "$store = $r->attributes(); $before = $store->all(); $store->set('kept', 'k');
        $store->set('x', new class { function __destruct() {
            $store = oxphp_http_request()->attributes(); $store->set('seen', $store->get('kept'));
        } });
        $store->set('x', 1);
        reply([$before, $store->all()]);
        $yes = fn () => true;
        session_set_save_handler($yes, $yes, fn () => '', function () {
            mark('saved', oxphp_http_request()->attributes()->get('kept'));
            oxphp_http_request()->attributes()->set('late', [str_repeat('x', 100)]);
            return true;
        }, $yes, $yes);
        @session_start(['use_cookies' => 0, 'cache_limiter' => '']);";
    let server = with_request(code).ini("output_buffering=4096").start();
    for _ in 0..3 {
        let expected = json!([[], {"kept": "k", "x": 1, "seen": "k"}]);
        assert_eq!(server.get("/test.php").json(), expected);
        assert_eq!(server.site().wait_for_mark("saved"), "k");
    }
}

#[test]
fn session_is_a_live_read_only_view() {
    let code = "session_id('abc'); $seen = [$r->session()];
        session_start(); $session = $r->session();
        $_SESSION['null'] = null; $user = &$_SESSION['user']; $user = 'ann';
        $copy = $session->all(); $copy['user'] = 'bob';
        session_write_close();
        reply([...$seen, $session->id(), $session->name(), $session->get('user'), $session->has('null'),
            $session->has('none'), $session->get('none', 'd'), $r->session()->all()]);";
    with_request(code).in_every_routing(|server| {
        let all = json!({"null": null, "user": "ann"});
        for _ in 0..2 {
            let seen = server.get("/test.php").json();
            assert_eq!(
                seen,
                json!([null, "abc", "PHPSESSID", "ann", true, false, "d", all])
            );
        }
    });
}

#[test]
fn objects_cannot_be_made_copied_or_changed_but_their_interfaces_can_be_implemented() {
    let code = r"$mine = new class implements OxPHP\Http\SessionInterface {
            function id(): string { return 'mine'; }
            function name(): string { return ''; }
            function get(string $key, mixed $default = null): mixed { return null; }
            function has(string $key): bool { return false; }
            function all(): array { return []; }
        };
        reply(array_map(function ($try) {
            try { return $try(); } catch (Throwable $error) { return $error::class; }
        }, [$mine->id(...), fn () => new OxPHP\Http\Request(), fn () => clone $r, fn () => $r->x = 1,
            fn () => serialize($r), fn () => $r->header([]), fn () => $r->path(1)]));";
    assert_eq!(
        with_request(code).start().get("/test.php").json(),
        json!([
            "mine",
            "Error",
            "Error",
            "Error",
            "Exception",
            "TypeError",
            "ArgumentCountError"
        ])
    );
}

/// What `code` prints when run with no server.
pub(super) fn on_the_command_line(code: &str) -> Value {
    Ended::of(Command::new(env!("CARGO_BIN_EXE_oxphp")).args(["-r", code])).json()
}

#[test]
fn without_a_server_there_is_no_request() {
    let code = r"try { oxphp_http_request(); } catch (RuntimeException $error) {
        echo json_encode([$error::class, get_parent_class(OxPHP\Http\Exception\AsyncContextException::class)]);
    }";
    let class = r"OxPHP\Http\Exception\NoActiveRequestException";
    assert_eq!(on_the_command_line(code), json!([class, class]));
}
