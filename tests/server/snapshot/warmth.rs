//! A preset's snapshot learns the classes that requests load, and nothing else of them.

use test_support::{Endpoint, Site, json, wait_until};

use super::one_worker;

#[test]
fn classes_are_learned_unless_their_file_does_more_than_declare() {
    let routes = r"<?php Illuminate\Support\Facades\Route::get('/', function () {
        $classes = [App\Plain::class, App\Eager::class, App\Heir::class, App\Chosen::class];
        $loaded = array_map(fn ($class) => class_exists($class, false), $classes);
        spl_autoload_register(fn () => require base_path('chosen.php'));
        array_map('class_exists', $classes);
        App\Plain::$visitors[] = request('name');
        return ['loaded' => $loaded, 'visitors' => App\Plain::$visitors, 'eager' => App\Heir::$visitor];
    });";
    let site = Site::builder()
        .app("laravel")
        .file("../routes/web.php", routes)
        .file("../app/Plain.php", "<?php namespace App; if (!class_exists(Plain::class, false)) { class Plain { static $visitors = []; } }")
        .file("../app/Eager.php", "<?php namespace App; class Eager { static $visitor; } Eager::$visitor = request('name');")
        .file("../app/Heir.php", "<?php namespace App; class Heir extends Eager {}")
        .file("../chosen.php", "<?php namespace App; class Chosen {}")
        .build();
    let server = one_worker().start_preset("laravel", &site);
    let visit = |name: &str| {
        let seen = server
            .get(&format!("/?name={name}"))
            .assert_status(200)
            .json();
        assert_eq!(
            (&seen["visitors"], &seen["eager"]),
            (&json!([name]), &json!(name))
        );
        seen["loaded"].clone()
    };
    assert_eq!(visit("first"), json!([false, false, false, false]));
    wait_until("a class to be learned", || visit("next")[0] == true);
    for name in ["ann", "bob", "cy"] {
        assert_eq!(visit(name), json!([true, false, false, false]));
    }
}
