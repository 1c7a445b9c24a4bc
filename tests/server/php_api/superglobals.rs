//! The rules for superglobals that are our own. `differential` covers those shared with PHP-FPM.

use test_support::{Endpoint, json};

use crate::scenes::running;

#[test]
fn disabling_superglobals_empties_get_and_server_only() {
    let code = "session_start(); header('X-Set: yes'); $keys = array_keys($_SERVER); sort($keys);
        reply([oxphp_superglobals_enabled(), $keys, $_GET, $_POST, $_COOKIE, $_REQUEST,
            file_get_contents('php://input'), session_id(), array_column($_FILES, 'size')]);";
    let server = running(code)
        .env("SUPERGLOBALS_ENABLED", "false")
        .ini("register_argc_argv = 1")
        .ini("request_order = GP")
        .start();
    let request = || {
        server
            .request("/test.php?q=1")
            .header("Cookie: PHPSESSID=abc")
    };
    let response = request().body("p=2").send().assert_header("x-set", "yes");
    let keys = ["REQUEST_TIME", "REQUEST_TIME_FLOAT", "argc", "argv"];
    assert_eq!(
        response.json(),
        json!([false, keys, [], {"p": "2"}, {"PHPSESSID": "abc"}, {"p": "2"}, "p=2", "abc", []])
    );
    let file = server.site().write("../upload.txt", "12345");
    assert_eq!(request().upload("file", &file).send().json()[8], json!([5]));
}

#[test]
fn request_keys_overwrite_the_environment() {
    let code = "reply([oxphp_superglobals_enabled(), $_SERVER['COLOUR'], $_SERVER['REQUEST_METHOD'],
        $_SERVER['SERVER_ADDR'], isset($_SERVER['PATH_TRANSLATED']), isset($_SERVER['REDIRECT_STATUS'])]);";
    let builder = running(code)
        .env("COLOUR", "red")
        .env("REQUEST_METHOD", "FORGED");
    builder.in_every_routing(|server| {
        let expected = json!([true, "red", "GET", "127.0.0.1", false, false]);
        assert_eq!(server.get("/test.php").json(), expected);
    });
}

#[test]
fn env_and_request_are_rebuilt_for_each_request() {
    let code = "reply([$_ENV['COLOUR'], getenv('COLOUR'), $_REQUEST]);
        $_ENV['COLOUR'] = $_REQUEST['left'] = 'over'; putenv('COLOUR=over');";
    let builder = running(code)
        .env("COLOUR", "red")
        .ini("variables_order = EGPCS")
        .ini("request_order = GPC");
    for server in builder.classic_and_resident() {
        let first = server.request("/test.php?a=query&b=query&c=query");
        assert_eq!(
            first
                .body("b=body&c=body")
                .header("Cookie: c=cookie")
                .send()
                .json(),
            json!(["red", "red", {"a": "query", "b": "body", "c": "cookie"}])
        );
        assert_eq!(server.get("/test.php").json(), json!(["red", "red", []]));
    }
}

#[test]
fn reserved_cookies_never_reach_php() {
    let code = "reply([$_COOKIE, $_SERVER['HTTP_COOKIE'] ?? '', getallheaders()['Cookie'] ?? '']);";
    running(code).in_every_mode(|server| {
        let seen = |cookies: &str| {
            let request = server.request("/test.php");
            request.header(&format!("Cookie: {cookies}")).send().json()
        };
        let kept = "a=__oxp_1; b__oxp_=2";
        assert_eq!(
            seen("__oxp_x=1; a=__oxp_1; __oxp_y=2; b__oxp_=2"),
            json!([{"a": "__oxp_1", "b__oxp_": "2"}, kept, kept])
        );
        assert_eq!(seen("__oxp_x=1"), json!([[], "", ""]));
    });
}

#[test]
fn filter_functions_see_the_current_request_only() {
    let code =
        "reply([filter_input(INPUT_GET, 'q', FILTER_VALIDATE_INT), filter_input_array(INPUT_POST),
        filter_has_var(INPUT_COOKIE, 'c'), filter_input(INPUT_SERVER, 'REQUEST_METHOD'),
        filter_input(INPUT_ENV, 'COLOUR')]);";
    let builder = running(code)
        .env("COLOUR", "red")
        .ini("variables_order = EGPCS");
    builder.in_every_routing(|server| {
        let full = server
            .request("/test.php?q=1")
            .body("p=2")
            .header("Cookie: c=3");
        assert_eq!(
            full.send().json(),
            json!([1, {"p": "2"}, true, "POST", "red"])
        );
        assert_eq!(
            server.get("/test.php").json(),
            json!([null, null, false, "GET", "red"])
        );
    });
}
