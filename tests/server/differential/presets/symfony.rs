//! What real Symfony applications do while they boot.

use std::fs;

use test_support::{Site, SiteBuilder, json};

use crate::twins::{Stand, Twins, get, post};

const CONTROLLER: &str = r"<?php namespace App;
    use Symfony\Component\HttpFoundation\{JsonResponse, Request};
    use Symfony\Component\Routing\Attribute\Route;
    #[\Symfony\Component\HttpKernel\Attribute\AsController]
    class Page {
        #[Route('/page')]
        function show(Request $request) {
            return new JsonResponse([
                $request->getClientIp(), $request->getUri(), $request->request->all(), $request->getContent(),
                $request->server->get('APP_SECRET'),
            ]);
        }
        #[Route('/cached/{name}')]
        function cached(string $name) {
            return (new JsonResponse(bin2hex(random_bytes(8))))->setSharedMaxAge(3600);
        }
    }";

fn site(framework: &str) -> SiteBuilder {
    Site::builder()
        .app("symfony")
        .file("../src/Page.php", CONTROLLER)
        .file(
            "../config/packages/site.yaml",
            format!("framework: {{{framework}}}"),
        )
        .prepare(&["bin/console", "cache:warmup"])
        .ini("opcache.revalidate_freq = 0")
}

#[test]
fn a_plain_application_keeps_its_whole_boot_until_a_guard_is_put_before_it() {
    let twins = Twins::start("symfony", &site(""));
    Stand::WHOLE_BOOT.check(&twins.ours);
    let form = "application/x-www-form-urlencoded";
    let visits = [
        get("/page?a=1"),
        post("/page", form, "b=2").host("other.test"),
        post("/page", form, "c=3").method("PUT"),
        get("/api/greet/you?language=nl"),
    ];
    assert!(twins.resume(&visits).iter().all(|it| it.status == 200));

    let stock = fs::read_to_string(twins.site().root().join("index.php")).unwrap();
    let guard = "if (!isset($_COOKIE['pass'])) { http_response_code(401); exit; }";
    twins.install(
        "index.php",
        &stock.replace("require_once", &format!("{guard}\nrequire_once")),
    );
    Stand::at("/public/index.php", guard, "the request, through $_COOKIE").check(&twins.ours);
    let responses = twins.resume(&[
        get("/page"),
        get("/page").header("Cookie: pass=1"),
        get("/page"),
    ]);
    assert_eq!(
        responses.iter().map(|it| it.status).collect::<Vec<_>>(),
        [401, 200, 401]
    );
}

#[test]
fn the_peer_of_each_request_is_the_trusted_proxy() {
    let settings =
        "trusted_proxies: REMOTE_ADDR, trusted_headers: [x-forwarded-for, x-forwarded-proto]";
    let twins = Twins::start("symfony", &site(settings));
    let stopped_by = "the request, through $_SERVER['REMOTE_ADDR']";
    Stand::at("/HttpFoundation/Request.php", "REMOTE_ADDR", stopped_by).check(&twins.ours);
    let proxied = get("/page")
        .header("X-Forwarded-For: 203.0.113.7")
        .header("X-Forwarded-Proto: https");
    let seen = twins
        .resume(&[proxied, get("/page")])
        .into_iter()
        .map(|it| it.json());
    assert_eq!(
        seen.map(|it| json!([it[0], it[1]])).collect::<Vec<_>>(),
        [
            json!(["203.0.113.7", "https://shop.test/page"]),
            json!(["127.0.0.1", "http://shop.test/page"])
        ]
    );
}

#[test]
fn the_http_cache_is_entered_once_in_each_request() {
    let twins = Twins::start(
        "symfony",
        &site("http_cache: {enabled: true, trace_level: short}"),
    );
    let source = "/usr/share/php/Symfony/Component/HttpKernel/HttpCache/Store.php";
    // In newer versions, the store notes the process id when it is made.
    let stand = match fs::read_to_string(source).unwrap().contains("getmypid") {
        true => Stand::at(source, "getmypid", "the process, through getmypid()"),
        false => Stand::WHOLE_BOOT,
    };
    // The first boot makes the store's folder.
    stand.reach(&twins.ours, "/page");
    let seen = twins.resuming(3, || {
        twins.agree(|server| {
            // The servers share the store.
            let port = server.addr().port();
            let pages =
                ["a", "a", "b"].map(|name| get(&format!("/cached/{name}{port}")).send(server));
            let trace =
                |page: &test_support::Response| page.header("x-symfony-cache").unwrap().to_owned();
            pages
                .each_ref()
                .map(|page| format!("{} {}", trace(page), page.body == pages[0].body))
        })
    });
    assert_eq!(seen, ["miss/store true", "fresh true", "miss/store false"]);
}
