//! Unchanged Laravel and Symfony applications answer under a preset as they do in classic mode.

use std::collections::HashSet;
use std::fs;

use test_support::{
    CookieJar, Endpoint, Redis, Request, Response, Server, ServerBuilder, Site, SiteBuilder, json,
    wait_until,
};

use super::{fallbacks, one_worker};
use crate::twins::Stand;

/// A response, less what differs from one run to the next.
fn outline(server: &Server, response: &Response) -> String {
    let headers = [
        "content-type",
        "content-disposition",
        "cache-control",
        "location",
    ]
    .map(|name| response.header(name));
    let cookies = response.header_values("set-cookie").into_iter();
    let cookies: Vec<_> = cookies.map(|cookie| cookie.split('=').next()).collect();
    let port = server.addr().port().to_string();
    format!(
        "{} {headers:?} {cookies:?} {}",
        response.status,
        response.text()
    )
    .replace(&port, "PORT")
}

struct Visitor<'a> {
    name: &'a str,
    server: &'a Server,
    jar: CookieJar,
}

impl Visitor<'_> {
    fn request(&self, target: &str) -> Request {
        self.server.request(target).cookies(&self.jar)
    }

    fn token(&self) -> String {
        self.request("/login").send().json()["token"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    fn post(&self, target: &str, fields: &[(&str, &str)]) -> Response {
        self.request(target)
            .form(&[fields, &[("_token", &self.token())]].concat())
            .send()
    }

    fn step(&self, number: usize) -> Option<Response> {
        let Self { name, server, .. } = *self;
        let get = |target| self.request(target).send();
        let note = format!("written by {name}");
        Some(match number {
            0 => get("/notes").assert_status(401),
            1 => self.post("/login", &[("name", name), ("password", "wrong")]),
            2 => get("/notes").assert_status(401),
            3 => self.post(
                "/login",
                &[("name", name), ("password", &format!("{name}-secret"))],
            ),
            4 => self.post("/notes", &[("text", &note)]).assert_status(303),
            5 => self
                .request("/notes")
                .form(&[("text", "forged")])
                .send()
                .assert_status(419),
            6 => {
                let response = get("/notes");
                assert_eq!(response.json(), json!({"user": name, "notes": [note]}));
                response
            }
            7 => server.get("/notes").assert_status(401),
            8 => {
                let file = server.site().write(&format!("../{name}.txt"), &note);
                let request = self.request("/upload").part("_token", &self.token());
                request.upload("file", &file).send().assert_status(200)
            }
            9 => get("/download").assert_contains(&note),
            10 => get("/stream").assert_contains(&format!("{name}: {note}")),
            11 => get("/api/exhaust")
                .assert_status(500)
                .assert_contains("<html"),
            12 => get("/api/books?since=2019").assert_contains("Yearbook 2020"),
            13 | 14 => get("/welcome").assert_contains(&format!("Visit {}", number - 12)),
            _ => return None,
        })
    }
}

/// Two visitors take turns, each step of the one followed by the same step of the other.
fn transcript(server: &Server) -> Vec<String> {
    let visitors = ["alice", "bob"].map(|name| Visitor {
        name,
        server,
        jar: CookieJar::default(),
    });
    let steps = (0..).flat_map(|number| visitors.iter().map(move |visitor| visitor.step(number)));
    let outlines = steps
        .map_while(|response| Some(outline(server, &response?)))
        .collect();
    // Written after the response, and in Laravel through a buffer that the bootstrap made.
    let audit = server.site().dir().join("audit.log");
    wait_until("the audit log", || {
        fs::read_to_string(&audit).is_ok_and(|lines| lines == "alice upload\nbob upload\n")
    });
    outlines
}

fn assert_preset_equals_classic(
    builder: ServerBuilder,
    name: &str,
    site: SiteBuilder,
    stand: Stand,
) {
    let builder = builder.expect_error("Allowed memory size");
    let classic = builder
        .clone()
        .env("WORKER_SNAPSHOT", "")
        .env("ENTRY_FILE", "index.php");
    let expected = transcript(&classic.start_on(&site.build()));
    let server = builder.start_preset(name, &site.build());
    stand.reach(&server, "/api/greet/you");
    let outlines = transcript(&server);
    assert_eq!(outlines.len(), expected.len());
    for (outline, expected) in outlines.iter().zip(&expected) {
        assert_eq!(outline, expected);
    }
    assert_eq!(fallbacks(&server), []);
}

#[test]
fn two_laravel_users_get_what_classic_mode_gives_them() {
    let (builder, site) = (
        one_worker().env("BUSY_BOOT", "1"),
        Site::builder().app("laravel"),
    );
    let stand = Stand::at("/BusyServiceProvider.php", "DB::table", "");
    assert_preset_equals_classic(builder, "laravel", site, stand);
}

#[test]
fn the_same_with_laravels_configuration_and_routes_cached() {
    let site = Site::builder()
        .app("laravel")
        .prepare(&["artisan", "optimize"]);
    assert_preset_equals_classic(one_worker(), "laravel", site, Stand::WHOLE_BOOT);
}

#[test]
fn two_symfony_users_get_what_classic_mode_gives_them() {
    let site = Site::builder().app("symfony");
    assert_preset_equals_classic(one_worker(), "symfony", site, Stand::WHOLE_BOOT);
}

#[test]
fn laravel_goes_into_maintenance_and_back_without_a_reload() {
    let site = Site::builder().app("laravel").build();
    let server = one_worker().start_preset("laravel", &site);
    let artisan = |arguments: &[&str]| {
        test_support::run(
            std::process::Command::new("php")
                .arg("artisan")
                .args(arguments)
                .current_dir(site.dir()),
        )
    };
    Stand::WHOLE_BOOT.reach(&server, "/welcome");
    artisan(&["down", "--retry=7"]);
    server
        .get("/welcome")
        .assert_status(503)
        .assert_header("retry-after", "7");
    artisan(&["up"]);
    artisan(&["down", "--render=errors::503", "--status=502"]);
    server
        .get("/welcome")
        .assert_status(502)
        .assert_contains("Service Unavailable");
    artisan(&["up"]);
    server.get("/welcome").assert_status(200);
    Stand::WHOLE_BOOT.reach(&server, "/welcome");
}

#[test]
fn symfony_goes_into_maintenance_and_back_with_a_flag_file() {
    let kernel = r"<?php namespace App;
        class Kernel extends \Symfony\Component\HttpKernel\Kernel {
            use \Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
            function boot(): void {
                if (is_file($this->getProjectDir() . '/down')) {
                    http_response_code(503);
                    exit('Back soon');
                }
                parent::boot();
            }
        }";
    let site = Site::builder()
        .app("symfony")
        .file("../src/Kernel.php", kernel)
        .build();
    let server = one_worker().start_preset("symfony", &site);
    Stand::WHOLE_BOOT.reach(&server, "/lobby");
    let flag = site.write("../down", "");
    server.get("/lobby").assert_status(503);
    Stand::at(
        "/src/Kernel.php",
        "503",
        "the request, through http_response_code()",
    )
    .reach(&server, "/lobby");
    server.get("/lobby").assert_status(503);
    fs::remove_file(flag).unwrap();
    server.get("/lobby").assert_status(200);
    Stand::WHOLE_BOOT.reach(&server, "/lobby");
}

#[test]
fn a_laravel_that_uses_redis_and_the_session_while_it_boots_shares_neither() {
    let routes = r"<?php use Illuminate\Support\Facades\{Redis, Route};
        Redis::set('visits', 10);
        session()->start();
        Route::middleware('web')->get('/', fn () => [Redis::incr('visits'), csrf_token()]);";
    let site = Site::builder()
        .app("laravel")
        .file("../routes/web.php", routes)
        .build();
    let redis = Redis::start();
    let builder = one_worker().env("REDIS_PORT", redis.addr.port().to_string());
    let server = builder.start_preset("laravel", &site);
    Stand::at("/routes/web.php", "Redis::set", "the outside").reach(&server, "/");
    let [first, second] = [0, 1].map(|_| server.get("/").assert_status(200).json());
    assert_eq!([&first[0], &second[0]], [11, 11]);
    assert_ne!(first[1], second[1]);
}

#[test]
fn a_symfony_service_of_the_application_is_made_in_each_request() {
    // Also with a front script that does not use the runtime component.
    let plain = r"<?php require dirname(__DIR__) . '/vendor/autoload.php';
        (new Symfony\Component\Dotenv\Dotenv())->bootEnv(dirname(__DIR__) . '/.env');
        $kernel = new App\Kernel($_SERVER['APP_ENV'], (bool) $_SERVER['APP_DEBUG']);
        $request = Symfony\Component\HttpFoundation\Request::createFromGlobals();
        $response = $kernel->handle($request);
        $response->send();
        $kernel->terminate($request, $response);";
    for site in [Site::builder(), Site::builder().file("index.php", plain)] {
        let server = one_worker().start_preset("symfony", &site.app("symfony").build());
        Stand::WHOLE_BOOT.reach(&server, "/api/greet/you");
        let nonce = |_| {
            server
                .get("/api/greet/you")
                .header("x-nonce")
                .unwrap()
                .to_owned()
        };
        assert_eq!((0..5).map(nonce).collect::<HashSet<_>>().len(), 5);
    }
}
