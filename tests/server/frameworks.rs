//! The same guest book, written on Laravel and on Symfony.

use test_support::{CookieJar, Endpoint, Protocol, Server, Site, json};

#[test]
fn laravel_application_answers() {
    check_application("laravel");
}

#[test]
fn symfony_application_answers() {
    check_application("symfony");
}

fn check_application(name: &str) {
    let site = Site::builder().app(name).build();
    let classic = Server::builder().env("ENTRY_FILE", "index.php");
    let classic = Protocol::ALL
        .into_iter()
        .map(|protocol| classic.clone().protocol(protocol).start_on(&site));
    let preset = std::iter::once_with(|| Server::builder().snapshot().start_preset(name, &site));
    for server in classic.chain(preset) {
        json_route_sees_its_url(&server);
        session_and_form_belong_to_one_visitor(&server);
        unknown_route_gets_the_frameworks_page(&server);
    }
}

fn json_route_sees_its_url(server: &impl Endpoint) {
    let path = "/api/greet/Zo%C3%AB";
    let response = server
        .get(&format!("{path}?language=nl"))
        .assert_status(200);
    assert_eq!(response.header("content-type"), Some("application/json"));
    assert_eq!(
        response.json(),
        json!({"greeting": "Hello, Zoë", "language": "nl", "url": server.url(path)})
    );
}

fn session_and_form_belong_to_one_visitor(server: &impl Endpoint) {
    let jar = CookieJar::default();
    let guestbook = || server.request("/guestbook").cookies(&jar);
    let page = guestbook()
        .send()
        .assert_status(200)
        .assert_contains("Visit 1");
    let token = page.between(r#"name="_token" value=""#, "\"");

    let sign = |token, entry| {
        guestbook()
            .form(&[("_token", token), ("entry", entry)])
            .send()
    };
    sign("stale", "refused").assert_status(419);
    let signed = sign(&token, "fish & <chips>").assert_status(303);
    assert_eq!(signed.header("location"), Some(&*server.url("/guestbook")));

    let page = guestbook().send().assert_contains("Visit 2");
    assert_eq!(
        page.between("<ul>", "</ul>").trim(),
        "<li>fish &amp; &lt;chips&gt;</li>"
    );

    let stranger = server.get("/guestbook").assert_contains("Visit 1");
    assert_eq!(stranger.between("<ul>", "</ul>").trim(), "");
}

fn unknown_route_gets_the_frameworks_page(server: &impl Endpoint) {
    server
        .get("/no/such/page")
        .assert_status(404)
        .assert_contains("<html");
}
