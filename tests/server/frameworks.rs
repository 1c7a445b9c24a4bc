//! The same guest book, written on Laravel and on Symfony.

use std::fs;
use std::process::Command;

use test_support::{CookieJar, Endpoint, Protocol, Redis, Server, Site, json, program, run};

#[test]
fn laravel_application_answers() {
    check_application("laravel");
}

#[test]
fn symfony_application_answers() {
    check_application("symfony");
}

#[test]
fn the_laravel_preset_serves_public_storage_and_no_other_link_out_of_the_root() {
    let site = (Site::builder().app("laravel"))
        .file("../storage/app/public/photo.txt", "photo")
        .file("../storage/app/private/bill.txt", "bill")
        .link("storage", "../storage/app/public")
        .link("private", "../storage/app/private")
        .build();
    let server = Server::builder().start_preset("laravel", &site);
    assert_eq!(server.get("/storage/photo.txt").text(), "photo");
    server.get("/private/bill.txt").assert_status(404);
}

#[test]
fn a_laravel_job_waits_for_the_queue_worker() {
    check_queue("laravel", "artisan queue:work --once");
}

#[test]
fn a_symfony_message_waits_for_its_consumer() {
    // The time limit only keeps a lost message from hanging the test.
    let consume = "bin/console messenger:consume queue --limit=1 --time-limit=60";
    check_queue("symfony", consume);
}

/// `consume` is the command that runs one job.
fn check_queue(name: &str, consume: &str) {
    for is_preset in [false, true] {
        let (site, redis) = (Site::builder().app(name).build(), Redis::start());
        let port = redis.addr.port().to_string();
        let builder = Server::builder().workers(1).env("REDIS_PORT", &port);
        let server = if is_preset {
            builder.snapshot().start_preset(name, &site)
        } else {
            builder.env("ENTRY_FILE", "index.php").start_on(&site)
        };
        let guests = ["Ann", "Bob", "Cy"];
        for guest in guests {
            let request = server.request(&format!("/api/thanks/{guest}"));
            request.method("POST").send().assert_status(202);
        }

        let log = site.dir().join("thanks.log");
        assert!(!log.exists(), "a job ran inside its request");
        let mut expected = String::new();
        for guest in guests {
            run(Command::new(program("php"))
                .args(consume.split(' '))
                .env("REDIS_PORT", &port)
                .current_dir(site.dir()));
            expected += &format!("Thank you, {guest}\n");
            assert_eq!(fs::read_to_string(&log).unwrap(), expected);
        }
    }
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
