//! What real Laravel applications do while they boot.

use std::fs;
use std::process::Command;

use test_support::{MariaDb, Redis, Response, Server, Site, SiteBuilder, json, program, run};

use crate::twins::{Stand, Twins, get, post};

const PROVIDER: &str = "../app/Providers/AppServiceProvider.php";
const REQUEST: &str = r"the request, through its Illuminate\Http\Request object";

/// `boot` leaves a closure in `$page`, which answers `/page` and all below it.
fn provider(boot: &str) -> String {
    format!(
        r"<?php namespace App\Providers;
        use Illuminate\Support\Facades\{{Cache, DB, Log, Route}};
        class AppServiceProvider extends \Illuminate\Support\ServiceProvider {{
            function boot() {{
                {boot}
                Route::any('/page/{{rest?}}', $page ?? fn () => 'nothing');
            }}
        }}"
    )
}

/// With the list of providers cached, which the first boot would otherwise write.
fn site() -> SiteBuilder {
    (Site::builder()
        .app("laravel")
        .prepare(&["artisan", "--version"]))
    .ini("opcache.revalidate_freq = 0")
}

/// The snapshot must stand at the first line of `boot`.
#[track_caller]
fn install(twins: &Twins, boot: &str, stopped_by: &str) {
    twins.install(PROVIDER, &provider(boot));
    Stand::at(&PROVIDER[2..], boot.lines().next().unwrap(), stopped_by).check(&twins.ours);
}

fn add_to_env(site: &Site, line: &str) {
    let lines = fs::read_to_string(site.dir().join(".env")).unwrap();
    site.edit("../.env", &format!("{lines}{line}\n"));
}

fn sqlite(site: &Site, file: &str, statement: &str) -> String {
    let code = "echo (new PDO('sqlite:' . $argv[1]))->query($argv[2])->fetchColumn();";
    run(Command::new(program("php"))
        .args(["-r", code, file, statement])
        .current_dir(site.dir()))
}

#[test]
fn a_provider_that_looks_at_the_request_sees_each_one() {
    let tenants = "foreach (['a', 'b'] as $name) copy('database.sqlite', \"$name.test.sqlite\");";
    let twins = Twins::start("laravel", &site().prepare(&["-r", tenants]));

    let tenancy = "$file = base_path(request()->getHost() . '.sqlite');
        is_file($file) && config(['database.connections.sqlite.database' => $file]);
        $page = fn () => [DB::table('notes')->insert(['text' => request()->getHost()])];";
    install(&twins, tenancy, REQUEST);
    twins.resume(
        &["a.test", "central.test", "b.test", "a.test"].map(|host| get("/page").host(host)),
    );
    let notes = "SELECT count(*) || ' ' || group_concat(DISTINCT text) FROM notes";
    assert_eq!(
        ["a.test.sqlite", "b.test.sqlite", "database.sqlite"].map(|file| sqlite(
            twins.site(),
            file,
            notes
        )),
        ["4 a.test", "2 b.test", "2 central.test"]
    );

    let languages =
        "Route::prefix($language = request()->segment(1))->get('/hello', fn () => $language);";
    install(&twins, languages, REQUEST);
    assert_eq!(
        twins.texts(&[get("/nl/hello"), get("/de/hello")]),
        ["nl", "de"]
    );

    // As Telescope decides whether to record.
    let recording = "$records = !$this->app->runningInConsole() && !$this->app['request']->is('page/telescope*');
        $page = fn () => [$records];";
    install(&twins, recording, REQUEST);
    assert_eq!(
        twins.texts(&[get("/page/telescope"), get("/page/shop")]),
        ["[false]", "[true]"]
    );

    twins.site().write(
        "../config/links.php",
        "<?php return ['home' => url('/home')];",
    );
    twins.install(
        PROVIDER,
        &provider("$page = fn () => config('links.home');"),
    );
    Stand::at("/config/links.php", "url(", REQUEST).reach(&twins.ours, "/page");
    assert_eq!(
        twins.texts(&["a.test", "b.test"].map(|host| get("/page").host(host))),
        ["http://a.test/home", "http://b.test/home"]
    );
}

#[test]
fn times_ids_and_nonces_that_a_provider_takes_belong_to_one_request() {
    let twins = Twins::start("laravel", &site());
    let page = [get("/page")];

    // As Sentry and Nightwatch time the boot, and begin a trace.
    for (start, stopped_by) in [
        ("LARAVEL_START", "a clock, through LARAVEL_START"),
        (
            "$_SERVER['REQUEST_TIME_FLOAT']",
            "the request, through $_SERVER['REQUEST_TIME_FLOAT']",
        ),
    ] {
        let boot = format!(
            "$start = {start};
            $page = fn ($rest = null) => $rest ? md5(pack('d', $start)) : [$start >= $_SERVER['REQUEST_TIME_FLOAT'], $start < microtime(true)];"
        );
        install(&twins, &boot, stopped_by);
        assert_eq!(twins.texts(&page), ["[true,true]"]);
        twins.assert_never_repeats(&get("/page/trace"));
    }

    let uid = r"Log::getLogger()->pushProcessor($uid = new \Monolog\Processor\UidProcessor(16));
        $page = fn () => $uid->getUid();";
    install(&twins, uid, "randomness, through random_bytes()");
    twins.assert_never_repeats(&page[0]);

    // Vite came with Laravel 9.
    let nonce = r"$nonce = class_exists(\Illuminate\Foundation\Vite::class) ? \Illuminate\Support\Facades\Vite::useCspNonce() : \Illuminate\Support\Str::random(40);
        $page = fn () => $nonce;";
    install(&twins, nonce, "randomness, through random_bytes()");
    twins.assert_never_repeats(&page[0]);
}

#[test]
fn a_provider_that_uses_a_connection_has_it_anew_in_each_request() {
    let (mariadb, redis, site) = (MariaDb::start(), Redis::start(), site().build());
    mariadb.sql("CREATE DATABASE shop; CREATE TABLE shop.prices AS SELECT 10 AS cents");
    add_to_env(&site, &format!("DB_SOCKET={}", mariadb.socket().display()));
    add_to_env(&site, &format!("REDIS_PORT={}", redis.addr.port()));
    let twins = Twins::start_with(Server::builder(), "laravel", &site);
    let twice = [get("/page"), get("/page")];

    let price = "$price = DB::connection('shop')->table('prices')->value('cents');
        $page = fn () => \"$price\";";
    install(&twins, price, "");
    assert_eq!(twins.texts(&twice), ["10"; 2]);
    mariadb.sql("UPDATE shop.prices SET cents = 12");
    assert_eq!(twins.texts(&twice), ["12"; 2]);

    let zone = "DB::connection('shop')->statement(\"SET time_zone = '+05:45'\");
        $page = fn () => DB::connection('shop')->selectOne('SELECT @@time_zone AS zone')->zone;";
    install(&twins, zone, "");
    assert_eq!(twins.texts(&twice), ["+05:45"; 2]);

    let cache = "$theme = Cache::store('redis')->get('theme', 'plain');
        $page = fn () => [$theme, Cache::store('redis')->flush(), Cache::store('redis')->forever('theme', 'plain')];";
    redis.command(&["SET", "queue", "jobs"]);
    install(&twins, cache, "the outside, through Redis::");
    assert_eq!(twins.texts(&twice), [r#"["plain",true,true]"#; 2]);
    assert_eq!(redis.command(&["KEYS", "*"]).trim(), "queue");
    assert_eq!(redis.command(&["-n", "1", "DBSIZE"]).trim(), "1");
}

#[test]
fn a_guard_before_the_framework_turns_strangers_away() {
    let guard = "if (($_SERVER['PHP_AUTH_PW'] ?? '') !== 'secret') { header('WWW-Authenticate: Basic'); http_response_code(401); exit('Who?'); }";
    let stopped_by = "the request, through $_SERVER['PHP_AUTH_PW']";
    // With 0, PHP-FPM would keep the old `.user.ini` for the rest of the second.
    let site = site()
        .ini("user_ini.cache_ttl = -1")
        .file("../guard.php", format!("<?php {guard}"));
    let twins = Twins::start("laravel", &site);
    let check = |file| {
        Stand::at(file, guard, stopped_by).check(&twins.ours);
        let stranger = get("/api/greet/you");
        let member = stranger
            .clone()
            .header("Authorization: Basic YW5uOnNlY3JldA==");
        let responses = twins.resume(&[stranger.clone(), member, stranger]);
        assert_eq!(
            responses.iter().map(|it| it.status).collect::<Vec<_>>(),
            [401, 200, 401]
        );
    };

    let stock = fs::read_to_string(twins.site().root().join("index.php")).unwrap();
    twins.install(
        "index.php",
        &stock.replace("define(", &format!("{guard}\ndefine(")),
    );
    check("/public/index.php");

    twins.site().edit("index.php", &stock);
    let prepended = twins.site().dir().join("guard.php");
    twins.install(
        ".user.ini",
        &format!("auto_prepend_file = {}", prepended.display()),
    );
    check("/guard.php");
}

#[test]
fn a_provider_that_reads_its_settings_keeps_the_whole_boot_in_the_snapshot() {
    let boot = r"$settings = [env('APP_NAME'), getenv('APP_ENV'), $_SERVER['APP_URL'], $_ENV['APP_ENV'], $_SERVER['SCRIPT_NAME'], config('app.name')];
        $_SERVER['THEME'] = 'dark';
        $early = request();
        $kernel = $this->app[\Illuminate\Contracts\Http\Kernel::class];
        $page = fn (\Illuminate\Http\Request $request) => [
            'settings' => [$settings, $_SERVER['THEME'], $_SERVER['APP_NAME']],
            'leaks' => array_values(array_intersect($request->server->keys(), ['APP_NAME', 'APP_KEY', 'THEME'])),
            'request' => [$early === $request, $early->fullUrl(), $early->method(), $early->all(), $early->header('X-Tag')],
            'timely' => LARAVEL_START >= $_SERVER['REQUEST_TIME_FLOAT'] && (!method_exists($kernel, 'requestStartedAt')
                || $kernel->requestStartedAt()->format('U.u') >= $_SERVER['REQUEST_TIME_FLOAT']),
        ];";
    let twins = Twins::start("laravel", &site().file(PROVIDER, provider(boot)));
    Stand::WHOLE_BOOT.check(&twins.ours);
    (twins.ours.log()).expect("INFO", "The snapshot holds the whole boot");
    let visits = [
        get("/page?a=1").header("X-Tag: red"),
        post("/page/one", "application/json", r#"{"b": 2}"#).host("other.test"),
        post(
            "/page",
            "application/x-www-form-urlencoded",
            "_method=DELETE&c=+3+",
        ),
        post("/page", "application/x-www-form-urlencoded", "d=4").method("PUT"),
    ];
    for page in twins.resume(&visits).iter().map(Response::json) {
        assert_eq!(
            [&page["leaks"], &page["timely"]],
            [&json!([]), &json!(true)]
        );
    }
}

#[test]
fn a_plain_application_keeps_its_whole_boot_when_optimised_and_with_development_settings() {
    let development = "variables_order = EGPCS\nzend.exception_ignore_args = Off";
    for site in [
        site().prepare(&["artisan", "optimize"]),
        site().ini(development),
    ] {
        let twins = Twins::start("laravel", &site);
        Stand::WHOLE_BOOT.check(&twins.ours);
        let visits = [
            "/api/greet/you?language=nl",
            "/api/reviews",
            "/api/greet/me",
        ];
        assert!(
            twins
                .resume(&visits.map(get))
                .iter()
                .all(|it| it.status == 200)
        );
    }
}

#[test]
fn an_application_that_captures_its_request_in_its_own_way_does_so_once() {
    let front = r"<?php require __DIR__ . '/../vendor/autoload.php';
        class Counted extends Illuminate\Http\Request {
            static $captures = 0;
            static function capture() { self::$captures++; return parent::capture(); }
        }
        $request = Counted::capture();
        echo $request->query('name'), Counted::$captures;";
    let twins = Twins::start("laravel", &site().file("index.php", front));
    assert_eq!(
        twins.texts(&[get("/?name=ann"), get("/?name=bob")]),
        ["ann1", "bob1"]
    );
}
