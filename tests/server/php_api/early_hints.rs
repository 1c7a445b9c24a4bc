//! `headers_send()` and 103 Early Hints.

use test_support::{
    Endpoint, Protocol, Response, Server, ServerBuilder, Site, SiteBuilder, wait_until,
};

const STYLE: &str = "</a.css>; rel=preload; as=style";
const SCRIPT: &str = "</b.js>; rel=preload; as=script";

const HINTING: &str = "require_once 'helpers.php';
header('Link: </a.css>; rel=preload; as=style');
setcookie('visitor', $_GET['gate']);
$result = headers_send(103);
wait_at_gate($_GET['gate']);
header('Link: </b.js>; rel=preload; as=script', false);
headers_send(103);
header('Link: </a.css>; rel=preload; as=style', false);";

fn page() -> String {
    format!("<?php {HINTING} http_response_code(201); reply([$result, headers_sent()]);")
}

fn script(code: &str) -> ServerBuilder {
    (Server::builder().protocol(Protocol::Http2)).file("a.php", format!("<?php {code}"))
}

/// The interim responses, and the final one.
fn exchange(server: &Server, target: &str) -> (Vec<Response>, Response) {
    let mut pending = server.request(target).spawn();
    wait_until("the response has ended", || pending.is_finished());
    (pending.interim_responses(), pending.finish())
}

fn hints_come_before_the_page(server: &Server, path: &str) {
    hints_come_first_over(server, path, [Protocol::Http2; 2]);
}

fn hints_come_first_over(server: &Server, path: &str, protocols: [Protocol; 2]) {
    for (gate, protocol) in ["first", "second"].into_iter().zip(protocols) {
        let request = server.request(&format!("{path}?gate={gate}"));
        let mut pending = request.protocol(protocol).spawn();
        wait_until("hints have come", || pending.interim_responses().len() == 1);
        server.site().open_gate(gate);
        wait_until("the page has come", || pending.is_finished());
        let hints = pending.interim_responses();
        let links: Vec<_> = hints.iter().map(|it| it.header_values("link")).collect();
        assert_eq!(links, [&[STYLE][..], &[STYLE, SCRIPT]]);
        for hint in hints {
            hint.assert_status(103).assert_header("set-cookie", None);
        }
        assert_page(pending.finish(), gate);
    }
}

fn assert_page(page: Response, visitor: &str) {
    let mut links = page.header_values("link");
    links.sort();
    assert_eq!(links, [STYLE, SCRIPT]);
    let cookies = page.header_values("set-cookie");
    assert!(cookies.len() == 1 && cookies[0].starts_with(&format!("visitor={visitor}")));
    assert_eq!(page.header_values("date").len(), 1);
    assert_eq!(page.assert_status(201).text(), "[1,false]");
}

fn http1_gets_only_the_page(server: &Server, path: &str) {
    server.site().open_gate("old");
    let page = server.connect().get(&format!("{path}?gate=old"));
    assert_page(page, "old");
}

#[test]
fn hints_reach_an_http2_client_while_the_script_runs() {
    let site = Server::builder().workers(1).file("page.php", page());
    site.in_every_routing(|server| {
        hints_come_before_the_page(server, "/page.php");
        http1_gets_only_the_page(server, "/page.php");
    });
}

#[test]
fn hints_reach_an_http3_client_while_the_script_runs() {
    let site = Server::builder().with_http3().file("page.php", page());
    for server in site.classic_and_resident() {
        hints_come_first_over(&server, "/page.php", [Protocol::Http3; 2]);
    }
}

#[test]
fn hints_work_under_a_preset() {
    let action = format!("{HINTING} return new JsonResponse([$result, headers_sent()], 201);");
    let site = symfony(&action);
    let server = Server::builder()
        .snapshot()
        .start_preset("symfony", &site.build());
    hints_come_before_the_page(&server, "/hinted");
}

fn symfony(action: &str) -> SiteBuilder {
    let controller = format!(
        r"<?php namespace App;
        use Symfony\Component\HttpFoundation\{{Cookie, JsonResponse}};
        use Symfony\Component\Routing\Attribute\Route;
        class Hinted {{
            #[Route('/hinted')]
            public function __invoke(): JsonResponse {{ {action} }}
        }}"
    );
    (Site::builder().app("symfony")).file("../src/Hinted.php", controller)
}

/// The Debian suites with such a PHP have Symfony 6.3 or later.
#[cfg(php84)]
#[test]
fn symfony_sends_its_hints() {
    let site = symfony(
        "require_once 'helpers.php';
        $response = new JsonResponse([1, false], 201);
        $response->headers->set('Link', '</a.css>; rel=preload; as=style');
        $response->headers->setCookie(Cookie::create('visitor', $_GET['gate']));
        $response->sendHeaders(103);
        wait_at_gate($_GET['gate']);
        $response->headers->set('Link', '</b.js>; rel=preload; as=script', false);
        return $response->sendHeaders(103);",
    );
    let classic = Server::builder().env("ENTRY_FILE", "index.php");
    let preset = Server::builder().snapshot();
    for server in [
        classic.start_on(&site.build()),
        preset.start_preset("symfony", &site.build()),
    ] {
        hints_come_before_the_page(&server, "/hinted");
        http1_gets_only_the_page(&server, "/hinted");
    }
}

#[test]
fn a_loop_sends_only_the_first_few() {
    let code = "for ($i = 0; $i < 100000; $i++) { header(\"Link: </$i>\"); headers_send(103); }";
    let server = script(code).start();
    let (hints, page) = exchange(&server, "/a.php");
    assert_eq!(hints.len(), 8);
    page.assert_status(200).assert_header("link", "</99999>");
    server.wait_for_log_count("headers_send() sends no more than 8", 1);
}

#[test]
fn oversized_hints_are_left_out() {
    let server = script("header('Link: ' . str_repeat('a', 33000)); headers_send(103);").start();
    let (hints, page) = exchange(&server, "/a.php");
    assert!(hints.is_empty());
    assert_eq!(page.header("link").map(str::len), Some(33000));
    server.wait_for_log("Early hints of more than 32768 bytes");
}

#[test]
fn only_a_103_before_the_final_head_is_sent() {
    for code in [
        "headers_send(100); headers_send(101); headers_send(102);",
        "echo 'a'; oxphp_stream_flush(); headers_send(103);",
        "headers_send(); headers_send(103);",
        "oxphp_finish_request(); headers_send(103);",
    ] {
        let server = script(&format!("header('Link: </a>'); {code}")).start();
        let (hints, page) = exchange(&server, "/a.php");
        assert!(hints.is_empty(), "{code}");
        page.assert_status(200).assert_header("link", "</a>");
    }
}

#[test]
fn a_final_status_closes_the_head() {
    let code = "header('HTTP/1.1 410 Gone');
        try { headers_send(99); } catch (ValueError $error) { header('X-Error: ' . $error->getMessage()); }
        $results = [headers_send(404), headers_sent(), headers_send(500), http_response_code()];
        echo json_encode($results);";
    let response = script(code).start().get("/a.php").assert_status(404);
    assert_eq!(response.text(), "[0,true,0,404]");
    let error = "headers_send(): Argument #1 ($status) must be between 100 and 999";
    response.assert_header("x-error", error);
}

#[test]
fn a_failure_after_hints_is_still_a_500() {
    let code = "header('Link: </a>'); headers_send(103); posix_kill(getmypid(), 9);";
    let server = script(code).expect_crashes().start();
    let (hints, page) = exchange(&server, "/a.php");
    assert_eq!((hints.len(), page.status), (1, 500));
}

#[test]
fn hints_lack_what_rules_remove_and_what_is_meant_for_the_server() {
    let withheld = [
        "X-Secret",
        "Cache-Tag",
        "X-Accel-Redirect",
        "Content-Length",
        "Proxy-Connection",
    ];
    let set = withheld
        .map(|name| format!("header('{name}: 1');"))
        .concat();
    let code = format!("header('Link: </old>'); {set} headers_send(103); header_remove();");
    let rules = "Header unset X-Secret\nHeader edit Link old new\nHeader set X-Added 1";
    let server = script(&code).file(".htaccess", rules).start();
    let (hints, _) = exchange(&server, "/a.php");
    assert_eq!(hints[0].header("link"), Some("</new>"));
    for name in withheld.into_iter().chain(["X-Added"]) {
        assert_eq!(hints[0].header(name), None, "{name}");
    }
}

#[test]
fn a_cache_miss_has_hints_and_a_hit_does_not() {
    let code = "header('Link: </a>'); header('Cache-Control: max-age=300'); headers_send(103);";
    let server = script(code).env("PAGE_CACHE", "on").start();
    for (count, outcome) in [(1, "oxphp; fwd=miss; stored"), (0, "oxphp; hit")] {
        let (hints, page) = exchange(&server, "/a.php");
        assert_eq!(hints.len(), count);
        assert_eq!(page.header_values("link"), ["</a>"]);
        page.assert_header("cache-status", outcome);
    }
}

#[test]
fn a_client_that_leaves_after_hints_is_counted() {
    let server = (script("").file("page.php", page()).with_internal()).start();
    let pending = server.request("/page.php?gate=go").spawn();
    wait_until("hints have come", || pending.interim_responses().len() == 1);
    drop(pending);
    server.wait_for_metric("oxphp_abandoned_work_total", 1);
    server.site().open_gate("go");
}
