//! What a preset's snapshot learns from requests changes no answer.

use test_support::{Endpoint, Site, json, wait_until};

use super::{fallbacks, one_worker};

const ROUTES: &str = r#"<?php Illuminate\Support\Facades\Route::get('/', function () {
    $warm = class_exists(Illuminate\Support\Pluralizer::class, false);
    $tenant = request('tenant');
    spl_autoload_register(fn ($class) => $class === 'App\Theme' && require base_path("$tenant.php"), prepend: true);
    if ($tenant === 'bob') {
        require base_path('app/Report.php');
        require base_path('functions.php');
    }
    config(['app.key' => str_repeat($tenant[0], 32)]);
    return [
        'warm' => $warm,
        'report' => (new App\Report())->on(new App\Theme()),
        'key' => app('encrypter')->getKey()[0],
        'plural' => Illuminate\Support\Str::plural('child'),
        'match' => preg_match("/^$tenant$/", 'ann'),
    ];
});"#;

const REPORT: &str = r"<?php namespace App;
    class Report {
        static array $readers = [];
        function on($theme) {
            self::$readers[] = $theme->name;
            return [self::$readers, $theme->color(), Theme::font(), strtoupper('a'), trim(' b '), helper()];
        }
    }";

const ANNS_THEME: &str = r"<?php namespace App;
    class Theme {
        public $name = 'ann';
        function color() { return 'red'; }
        static function font() { return 'serif'; }
    }
    function helper() { return 'hers'; }";

const BOBS_THEME: &str = r"<?php namespace App;
    class Theme {
        public $first = 'not the name', $name = 'bob';
        function color() { return 'blue'; }
        static function font() { return 'sans'; }
    }
    function helper() { return 'his'; }";

const BOBS_FUNCTIONS: &str = r"<?php namespace App;
    function strtoupper($text) { return 'upper'; }
    function trim($text) { return 'trimmed'; }";

#[test]
fn each_tenant_gets_its_own_classes_functions_and_services_from_a_warm_snapshot() {
    for jit in ["off", "tracing", "function"] {
        let site = Site::builder()
            .app("laravel")
            .ini("opcache.jit_buffer_size = 32M")
            .ini(&format!("opcache.jit = {jit}"))
            .file("../routes/web.php", ROUTES)
            .file("../app/Report.php", REPORT)
            .file("../ann.php", ANNS_THEME)
            .file("../bob.php", BOBS_THEME)
            .file("../functions.php", BOBS_FUNCTIONS)
            .build();
        let server = one_worker().start_preset("laravel", &site);
        let visit = |tenant: &str| {
            let response = server.get(&format!("/?tenant={tenant}"));
            response.assert_status(200).json()
        };
        // The inflector is learned together with all else that this request does.
        wait_until("the snapshot to be warm", || visit("ann")["warm"] == true);
        for _ in 0..3 {
            let report = json!([["bob"], "blue", "sans", "upper", "trimmed", "his"]);
            assert_eq!(
                visit("bob"),
                json!({"warm": true, "report": report, "key": "b", "plural": "children", "match": 0})
            );
            let report = json!([["ann"], "red", "serif", "A", "b", "hers"]);
            assert_eq!(
                visit("ann"),
                json!({"warm": true, "report": report, "key": "a", "plural": "children", "match": 1})
            );
        }
        assert_eq!(fallbacks(&server), []);
    }
}

#[test]
fn a_warm_up_that_observes_is_taken_back() {
    let provider = r"<?php namespace App\Providers;
        class AppServiceProvider extends \Illuminate\Support\ServiceProvider {
            static $nonce;
            function boot() {
                spl_autoload_register(function ($class) {
                    if ($class === 'Doctrine\Inflector\InflectorFactory' || $class === 'Doctrine\Inflector\Inflector') {
                        self::$nonce ??= bin2hex(random_bytes(8));
                    }
                }, prepend: true);
            }
        }";
    let routes = r"<?php Illuminate\Support\Facades\Route::get('/', fn () =>
        [Illuminate\Support\Str::plural('child'), App\Providers\AppServiceProvider::$nonce]);";
    let site = Site::builder()
        .app("laravel")
        .file("../app/Providers/AppServiceProvider.php", provider)
        .file("../routes/web.php", routes)
        .build();
    let server = one_worker().start_preset("laravel", &site);
    let nonce = |_| {
        let answer = server.get("/").assert_status(200).json();
        assert_eq!(answer[0], "children");
        answer[1].as_str().unwrap().to_owned()
    };
    let nonces: std::collections::HashSet<_> = (0..8).map(nonce).collect();
    assert_eq!(nonces.len(), 8);
    let workers = server.internal().get("/__workers").json();
    assert_eq!(workers[0]["snapshot"]["holds"], "whole_boot");
}

#[test]
fn a_class_that_waits_in_the_snapshot_gives_way_to_any_other_of_its_name() {
    let routes = r#"<?php use Illuminate\Support\{Fluent, ViewErrorBag};
    Illuminate\Support\Facades\Route::get('/', function () {
        $own = base_path('own.php');
        $loaders = Composer\Autoload\ClassLoader::getRegisteredLoaders();
        $stock = realpath(reset($loaders)->findFile(Fluent::class));
        match (request('way')) {
            'prepend' => spl_autoload_register(fn ($class) => $class === Fluent::class && require $own, prepend: true),
            'map' => reset($loaders)->addClassMap([Fluent::class => $own]),
            'alias' => Illuminate\Foundation\AliasLoader::getInstance()->alias(Fluent::class, ViewErrorBag::class),
            'require' => require $own,
            'stock' => require $stock,
            null => null,
        };
        $hits = fn () => opcache_get_status()['scripts'][$stock]['hits'] ?? 0;
        [$before, $early] = [$hits(), class_exists(Fluent::class, false)];
        return [
            'early' => $early,
            'file' => basename((new ReflectionClass(Fluent::class))->getFileName()),
            'included' => in_array($stock, get_included_files()),
            'waited' => $before > 0 && $hits() === $before,
        ];
    });"#;
    let site = Site::builder()
        .app("laravel")
        .file("../routes/web.php", routes)
        .file(
            "../own.php",
            r"<?php namespace Illuminate\Support; class Fluent {}",
        )
        .build();
    let server = one_worker().start_preset("laravel", &site);
    let visit = |query: &str| server.get(&format!("/?{query}")).assert_status(200).json();
    visit("way=stock");
    visit("way=stock");
    wait_until("the class to wait in the snapshot", || {
        visit("")["waited"] == true
    });
    for (query, early, file, included) in [
        ("", false, "Fluent.php", true),
        ("way=prepend", false, "own.php", false),
        ("way=map", false, "own.php", false),
        ("way=alias", false, "ViewErrorBag.php", false),
        ("way=require", true, "own.php", false),
        ("way=stock", true, "Fluent.php", true),
    ] {
        let expected = json!({"early": early, "file": file, "included": included, "waited": true});
        assert_eq!(visit(query), expected, "{query}");
    }
}

#[test]
fn a_class_that_depends_on_a_missing_one_or_the_include_path_is_loaded_by_each_request() {
    // Composer remembers the miss, so looking for the plug-in again touches no file.
    let provider = r"<?php namespace App\Providers;
        class AppServiceProvider extends \Illuminate\Support\ServiceProvider {
            function boot() {
                $loaders = \Composer\Autoload\ClassLoader::getRegisteredLoaders();
                reset($loaders)->addClassMap(['Mailer' => base_path('mailer.php'), 'Skin' => 'skin.php']);
                set_include_path(base_path('light') . ':' . get_include_path());
                class_exists('Plugin');
            }
        }";
    let mailer = "<?php if (class_exists('Plugin')) { class Mailer { const KIND = 'plug-in'; } }
        else { class Mailer { const KIND = 'plain'; } }";
    let routes = r"<?php Illuminate\Support\Facades\Route::get('/', function () {
        $warm = class_exists(Illuminate\Support\Pluralizer::class, false);
        if (request('plugin')) require base_path('plugin.php');
        if (request('dark')) set_include_path(base_path('dark') . ':' . get_include_path());
        Illuminate\Support\Str::plural('child');
        return ['warm' => $warm, 'kind' => Mailer::KIND, 'skin' => Skin::NAME];
    });";
    let site = Site::builder()
        .app("laravel")
        .file("../app/Providers/AppServiceProvider.php", provider)
        .file("../mailer.php", mailer)
        .file(
            "../light/skin.php",
            "<?php class Skin { const NAME = 'light'; }",
        )
        .file(
            "../dark/skin.php",
            "<?php class Skin { const NAME = 'dark'; }",
        )
        .file("../plugin.php", "<?php class Plugin {}")
        .file("../routes/web.php", routes)
        .build();
    let server = one_worker().start_preset("laravel", &site);
    let visit = |target| server.get(target).assert_status(200).json();
    wait_until("the snapshot to be warm", || visit("/")["warm"] == true);
    for _ in 0..3 {
        assert_eq!(visit("/?plugin=1")["kind"], "plug-in");
        assert_eq!(visit("/?dark=1")["skin"], "dark");
        assert_eq!(
            visit("/"),
            json!({"warm": true, "kind": "plain", "skin": "light"})
        );
    }
}
