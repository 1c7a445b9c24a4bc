//! A preset's boot that fails does so in each request, as under PHP-FPM, until it is mended.

use std::process::Command;

use test_support::{Site, assert_all, program, run};

use super::fallbacks;
use crate::twins::{AFTER_BOOT, Stand, Twins, get, small_site};

#[test]
fn a_broken_boot_fails_each_request_and_recovers_once_mended() {
    let rows = [
        (
            "throw new Exception('broken');",
            "an error: Uncaught Exception: broken",
        ),
        ("function (", "an error: "),
        ("function strlen() {}", "an error: Cannot redeclare"),
        ("require __DIR__ . '/missing.php';", ""),
        (
            "ini_set('memory_limit', '8M'); $seen = str_repeat('x', 16 << 20);",
            "an error: Allowed memory size",
        ),
    ];
    assert_all(rows, (), |(broken, stopped_by)| {
        let note = "register_shutdown_function(fn () => print(' for ' . $_SERVER['REQUEST_URI']));";
        let site = small_site(&format!("{note} $seen = require __DIR__ . '/part.php';"))
            .file("../part.php", format!("<?php {broken}"))
            .ini("display_errors = 1\nhtml_errors = 0\nlog_errors = 0");
        let twins = Twins::start("laravel", &site);
        let stand = match stopped_by {
            // The warning comes first.
            "" => Stand::at("/part.php", broken, "the output, through the message"),
            _ => Stand::nowhere(stopped_by),
        };
        stand.check(&twins.ours);
        // Broken from the start, and then while a snapshot stands.
        for _ in 0..2 {
            for target in ["/a", "/b"] {
                // With errors displayed, PHP-FPM's status is 200. Ours is 500 in every mode.
                let page = twins.agree(|server| get(target).send(server).text());
                assert!(page.contains(" error") && page.ends_with(target), "{page}");
            }
            twins.site().edit("../part.php", "<?php return 1;");
            assert_eq!(twins.answer(&get("/c")).text(), "1 for /c");
            AFTER_BOOT.reach(&twins.ours, "/");
            twins.site().edit("../part.php", &format!("<?php {broken}"));
        }
        assert_eq!(fallbacks(&twins.ours), []);
    });
}

#[test]
fn laravel_recovers_once_the_table_that_its_boot_needs_is_there() {
    let routes = r"<?php $count = Illuminate\Support\Facades\DB::table('settings')->count();
        Illuminate\Support\Facades\Route::get('/', fn () => [$count]);";
    let site = Site::builder()
        .app("laravel")
        .prepare(&["artisan", "--version"])
        .file("../routes/web.php", "<?php")
        .ini("opcache.revalidate_freq = 0\nerror_log = /dev/null");
    let twins = Twins::start("laravel", &site);
    let visit = get("/").header("Accept: application/json");
    twins.site().edit("../routes/web.php", routes);
    twins.answer(&visit).assert_status(500);
    Stand::at("/routes/web.php", "settings", "").reach(&twins.ours, "/");
    assert_eq!(twins.resume(std::slice::from_ref(&visit))[0].status, 500);

    let migration = "(new PDO('sqlite:database.sqlite'))->exec('CREATE TABLE settings (name)');";
    run(Command::new(program("php"))
        .args(["-r", migration])
        .current_dir(twins.site().dir()));
    assert_eq!(twins.texts(&[visit]), ["[0]"]);
}
