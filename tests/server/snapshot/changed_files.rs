//! A file that a preset's boot has read shows its changes as under PHP-FPM, without a reload.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use test_support::{Endpoint, Load, Redis, Server, Site, json, wait_until};

use super::fallbacks;
use crate::twins::{AFTER_BOOT, Stand, Twins, get, small_site};

/// The very next request must give `expected`, and so must those from the new snapshot.
#[track_caller]
fn assert_shows(twins: &Twins, stand: Stand, expected: &str) {
    assert_eq!(twins.answer(&get("/")).text(), expected);
    stand.reach(&twins.ours, "/");
    assert_eq!(twins.texts(&[get("/")]), [expected]);
}

#[test]
fn laravels_env_file_configuration_and_classes_show_at_once() {
    let routes = r"<?php Illuminate\Support\Facades\Route::get('/', fn () => implode(' ', [
        config('app.name'), config('shop.currency', 'none'), App\Booted::VERSION, App\Late::VERSION,
    ]));
    class_exists(App\Booted::class);";
    let class = |name, version| {
        format!("<?php namespace App; class {name} {{ const VERSION = {version}; }}")
    };
    let site = Site::builder()
        .app("laravel")
        .ini("opcache.revalidate_freq = 0")
        .file("../routes/web.php", routes)
        .file("../app/Booted.php", class("Booted", 1))
        .file("../app/Late.php", class("Late", 1));
    let twins = Twins::start("laravel", &site);
    let (site, whole) = (twins.site(), Stand::WHOLE_BOOT);
    assert_shows(&twins, whole, "Guest book none 1 1");

    let lines = fs::read_to_string(site.dir().join(".env")).unwrap();
    site.write("../.env", lines.replace("Guest book", "Guest list"));
    assert_shows(&twins, whole, "Guest list none 1 1");
    site.write("../config/shop.php", "<?php return ['currency' => 'EUR'];");
    assert_shows(&twins, whole, "Guest list EUR 1 1");
    site.edit("../app/Booted.php", &class("Booted", 2));
    assert_shows(&twins, whole, "Guest list EUR 2 1");
    // Only requests load this one, and the snapshot has been warmed by them.
    site.edit("../app/Late.php", &class("Late", 2));
    assert_shows(&twins, whole, "Guest list EUR 2 2");
    assert_eq!(fallbacks(&twins.ours), []);
}

#[test]
fn a_flag_file_shows_when_it_appears_and_when_it_vanishes() {
    let boot = "$seen = [is_file(__DIR__ . '/flag'), file_exists('relative'), @include __DIR__ . '/local.php'];";
    let twins = Twins::start("laravel", &small_site(boot));
    assert_shows(&twins, AFTER_BOOT, "[false,false,false]");
    let flag = twins.site().write("../flag", "");
    assert_shows(&twins, AFTER_BOOT, "[true,false,false]");
    fs::remove_file(flag).unwrap();
    assert_shows(&twins, AFTER_BOOT, "[false,false,false]");
    twins.site().write("relative", "");
    assert_shows(&twins, AFTER_BOOT, "[false,true,false]");
    twins.site().edit("../local.php", "<?php return 7;");
    assert_shows(&twins, AFTER_BOOT, "[false,true,7]");
}

#[test]
fn a_listing_and_a_link_show_their_changes() {
    let boot = "$seen = [array_map('basename', glob(__DIR__ . '/parts/*.txt')), file_get_contents(__DIR__ . '/secret')];";
    let site = small_site(boot)
        .file("../parts/a.txt", "old")
        .file("../parts/b.key", "new")
        .link("../secret", "parts/a.txt");
    let twins = Twins::start("laravel", &site.ini("realpath_cache_size = 0"));
    assert_shows(&twins, AFTER_BOOT, r#"[["a.txt"],"old"]"#);
    twins.site().link("../secret", "parts/b.key");
    assert_shows(&twins, AFTER_BOOT, r#"[["a.txt"],"new"]"#);
    twins.site().write("../parts/c.txt", "");
    assert_shows(&twins, AFTER_BOOT, r#"[["a.txt","c.txt"],"new"]"#);
}

#[test]
fn an_include_shows_when_its_name_comes_to_mean_another_file() {
    let boot = "set_include_path(__DIR__ . '/own:' . __DIR__ . '/stock');
        $seen = [require __DIR__ . '/theme/name.php', require 'name.php'];";
    let site = small_site(boot)
        .file("../stock/name.php", "<?php return 'stock';")
        .file("../other/name.php", "<?php return 'other';")
        .link("../theme", "stock")
        .ini("realpath_cache_size = 0")
        .ini("opcache.revalidate_path = 1");
    let twins = Twins::start("laravel", &site);
    assert_shows(&twins, AFTER_BOOT, r#"["stock","stock"]"#);
    twins.site().link("../theme", "other");
    assert_shows(&twins, AFTER_BOOT, r#"["other","stock"]"#);
    twins.site().write("../own/name.php", "<?php return 'own';");
    assert_shows(&twins, AFTER_BOOT, r#"["other","own"]"#);
}

#[test]
fn a_file_that_becomes_a_link_shows() {
    let site = small_site("$seen = is_link(__DIR__ . '/part');")
        .file("../part", "")
        .file("../other", "");
    let twins = Twins::start("laravel", &site);
    assert_shows(&twins, AFTER_BOOT, "false");
    twins.site().link("../part", "other");
    assert_shows(&twins, AFTER_BOOT, "true");
}

/// PHP remembers the status of the last file that it has looked at.
#[test]
fn a_request_gets_the_present_size_of_a_file_that_the_boot_only_found() {
    let boot = "$seen = is_file($file = __DIR__ . '/cache') && time() ? filesize($file) : null;";
    let twins = Twins::start("laravel", &small_site(boot).file("../cache", "1"));
    Stand::at("/boot.php", "time()", "a clock, through time()").check(&twins.ours);
    assert_eq!(twins.texts(&[get("/")]), ["1"]);
    twins.site().write("../cache", "123");
    assert_eq!(twins.texts(&[get("/")]), ["3"]);
}

#[test]
fn code_shows_once_opcaches_interval_has_passed() {
    let twins = Twins::start(
        "laravel",
        &small_site("$seen = 1;").ini("opcache.revalidate_freq = 1"),
    );
    assert_shows(&twins, AFTER_BOOT, "1");
    twins.site().edit("../boot.php", "<?php $seen = 2;");
    for server in [&twins.ours as &dyn Endpoint, &twins.theirs] {
        wait_until("the edit to show", || get("/").send(server).text() == "2");
    }
    assert_shows(&twins, AFTER_BOOT, "2");
}

#[test]
fn without_timestamps_data_shows_and_code_waits_until_it_is_invalidated() {
    let boot = |version| {
        format!(
            "$seen = [{version}, file_get_contents(__DIR__ . '/data')];
            $later = fn () => match ($_GET['page'] ?? '') {{
                'invalidate' => opcache_invalidate(__FILE__, true), 'reset' => opcache_reset(), '' => $seen,
            }};"
        )
    };
    let site = small_site(&boot(1))
        .file("../data", "a")
        .ini("opcache.validate_timestamps = 0");
    let twins = Twins::start("laravel", &site);
    assert_shows(&twins, AFTER_BOOT, r#"[1,"a"]"#);
    twins
        .site()
        .edit("../boot.php", &format!("<?php {}", boot(2)));
    assert_shows(&twins, AFTER_BOOT, r#"[1,"a"]"#);
    twins.site().write("../data", "b");
    assert_shows(&twins, AFTER_BOOT, r#"[1,"b"]"#);
    assert_eq!(twins.answer(&get("/?page=invalidate")).text(), "true");
    assert_shows(&twins, AFTER_BOOT, r#"[2,"b"]"#);

    twins
        .site()
        .edit("../boot.php", &format!("<?php {}", boot(3)));
    assert_eq!(twins.answer(&get("/?page=reset")).text(), "true");
    assert_shows(&twins, AFTER_BOOT, r#"[3,"b"]"#);
}

#[test]
fn a_user_ini_file_shows_when_it_comes_changes_and_goes() {
    let site = small_site("$seen = (int) ini_get('precision');").ini("user_ini.cache_ttl = -1");
    let twins = Twins::start("laravel", &site);
    assert_shows(&twins, AFTER_BOOT, "14");
    for precision in ["10", "12"] {
        twins
            .site()
            .write(".user.ini", format!("precision = {precision}"));
        assert_shows(&twins, AFTER_BOOT, precision);
    }
    fs::remove_file(twins.site().root().join(".user.ini")).unwrap();
    assert_shows(&twins, AFTER_BOOT, "14");
}

#[test]
fn a_file_that_each_request_changes_is_never_stale() {
    let boot = "$count = (int) file_get_contents(__DIR__ . '/count');
        $later = fn () => file_put_contents(__DIR__ . '/count', $count + 1) ? $count : null;";
    let site = small_site(boot).file("../count", "0").build();
    let server = super::one_worker().start_preset("laravel", &site);
    AFTER_BOOT.check(&server);
    let mut connection = server.connect();
    for count in 0..200 {
        assert_eq!(connection.get("/").text(), count.to_string());
    }
}

#[test]
fn under_load_no_request_fails_or_misses_a_change_that_came_before_it() {
    let boot =
        "$seen = [(int) file_get_contents(__DIR__ . '/data'), require __DIR__ . '/code.php'];";
    let site = small_site(boot)
        .file("../data", "0")
        .file("../code.php", "<?php return 0;")
        .build();
    let server = Server::builder().snapshot().start_preset("laravel", &site);
    let version = AtomicUsize::new(0);
    let client = || {
        let (mut connection, version) = (server.connect(), &version);
        move |_| {
            let least = version.load(SeqCst) as u64;
            let seen = connection.get("/").assert_status(200).json();
            assert!(
                [0, 1]
                    .iter()
                    .all(|&part| seen[part].as_u64() >= Some(least)),
                "{seen} after {least}"
            );
        }
    };
    Load::run(6, client, |load| {
        for next in 1..=4 {
            AFTER_BOOT.reach(&server, "/");
            site.edit("../data", &next.to_string());
            site.edit("../code.php", &format!("<?php return {next};"));
            version.store(next, SeqCst);
            load.advance(20);
        }
    });
    assert_eq!(fallbacks(&server), []);
}

#[test]
fn a_persistent_connection_of_a_request_between_snapshots_is_not_kept_in_the_next() {
    let redis = Redis::start();
    let boot = format!(
        "$version = file_get_contents(__DIR__ . '/version');
        $later = function () use ($version) {{
            $redis = new Redis();
            $redis->pconnect('127.0.0.1', {});
            $db = new PDO('sqlite:' . __DIR__ . '/db.sqlite', options: [PDO::ATTR_PERSISTENT => true]);
            return [$version, $redis->echo('here'), $db->query('SELECT count(*) FROM sqlite_master')->fetchColumn()];
        }};",
        redis.addr.port()
    );
    let twins = Twins::start("laravel", &small_site(&boot).file("../version", "a"));
    for version in ["a", "b", "c"] {
        twins.site().write("../version", version);
        assert_shows(&twins, AFTER_BOOT, &json!([version, "here", 0]).to_string());
    }
    assert_eq!(fallbacks(&twins.ours), []);
}
