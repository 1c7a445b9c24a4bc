//! Each site's own environment, php.ini values, version of PHP, caches and directories.

use std::fs;

use serde_json::json;
use test_support::{Endpoint, Server};

use super::{Neighbours, php, request};
use crate::privileges::Installation;

#[test]
fn a_site_sees_its_own_variables_and_neither_anothers_nor_the_servers() {
    let mut sites = Neighbours::new();
    sites.builder = sites
        .builder
        .env("DB_PASSWORD", "of the server")
        .env("TZ", "UTC");
    sites.shop += "env = { KEY = 'of the shop' }";
    let Some(server) = sites.start() else { return };
    let seen = "return [getenv('KEY'), getenv('DB_PASSWORD'), getenv('TZ')];";
    assert_eq!(
        php(&server, "shop", seen),
        json!(["of the shop", false, "UTC"])
    );
    assert_eq!(php(&server, "blog", seen), json!([false, false, "UTC"]));
    for process in server.supervisor().tree() {
        let pid = process.pid;
        let code = format!(
            "return @file_get_contents('/proc/{pid}/environ') . file_get_contents('/proc/{pid}/cmdline');"
        );
        assert!(!php(&server, "blog", &code).to_string().contains("of the"));
    }
}

#[test]
fn ini_values_hold_for_one_site_as_written_and_for_the_scripts_that_it_starts() {
    let mut sites = Neighbours::new();
    sites.shop += r#"
        [site.ini]
        memory_limit = "77M"
        user_agent = 'a"b ${HOME};c\'
        error_reporting = "E_ERROR | E_WARNING"
        session.cookie_samesite = "None"
        allow_url_fopen = false
        max_execution_time = 7"#;
    let Some(server) = sites.start() else { return };
    let code = "return array_map('ini_get', ['memory_limit', 'user_agent', 'error_reporting',
        'session.cookie_samesite', 'allow_url_fopen', 'max_execution_time']);";
    let expected = json!(["77M", r#"a"b ${HOME};c\"#, "3", "None", "", "7"]);
    assert_eq!(php(&server, "shop", code), expected);
    assert_ne!(php(&server, "blog", code)[0], "77M");
    let child = r#"return shell_exec(PHP_BINARY
        . " -r 'echo ini_get(\"memory_limit\"), \" \", ini_get(\"max_execution_time\");'");"#;
    assert_eq!(php(&server, "shop", child), "77M 0");
}

#[test]
fn opcache_apcu_and_shared_state_are_each_sites_own() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.with_internal();
    let Some(server) = sites.start() else { return };
    let counter = "OxPHP\\Shared\\Registry::counter('visits', fn () => new OxPHP\\Shared\\Counter)";
    php(
        &server,
        "shop",
        &format!("apcu_store('key', 'value'); {counter}->add(5);"),
    );
    let seen = format!(
        "return [apcu_fetch('key'), {counter}->get(),
            array_map(fn ($it) => basename(dirname($it, 2)), array_keys(opcache_get_status()['scripts']))];"
    );
    assert_eq!(php(&server, "shop", &seen), json!(["value", 5, ["shop"]]));
    assert_eq!(php(&server, "blog", &seen), json!([false, 0, ["blog"]]));
    // Any site can reach the internal listener.
    let preview = server.internal().get("/__ox_shared/preview?site=shop&id=1");
    preview.assert_status(403);
}

#[test]
fn sessions_uploads_and_temporary_files_are_closed_to_the_other_site() {
    let sites = Neighbours::new();
    sites.write(
        "shop/public/upload.php",
        "<?php echo dirname($_FILES['a']['tmp_name']);",
    );
    let Some(server) = sites.start() else { return };
    let session = "session_id('abc'); session_start();";
    let code = format!(
        "{session} $_SESSION['user'] = 'ann';
         return [session_save_path(), dirname(tempnam(sys_get_temp_dir(), 'a')), getenv('TMPDIR')];"
    );
    let folders = php(&server, "shop", &code);
    let read = format!("{session} return $_SESSION;");
    assert_eq!(php(&server, "shop", &read), json!({ "user": "ann" }));
    assert_eq!(php(&server, "blog", &read), json!([]));
    let upload =
        request(&server, "shop", "/upload.php").upload("a", &sites.path("shop/public/a.txt"));
    assert_eq!(upload.send().text(), folders[1]);
    for folder in folders.as_array().unwrap() {
        let can = format!("return [is_readable({folder}), is_writable({folder})];");
        assert_eq!(php(&server, "shop", &can), json!([true, true]));
        assert_eq!(php(&server, "blog", &can), json!([false, false]));
    }
}

#[test]
fn a_state_directory_that_a_site_could_change_or_not_enter_is_refused() {
    let sites = Neighbours::new();
    let Some(server) = sites.start() else { return };
    drop(server);
    for (mode, complaint) in [(0o777, "another user can change"), (0o700, "chmod go+x")] {
        sites.set_mode("state", mode);
        (sites.builder.fail_to_start_on(&sites.site)).expect("ERROR", complaint);
    }
}

#[test]
fn php_picks_the_worker_of_that_version_and_a_missing_one_is_named() {
    let installation = Installation::new();
    let worker = installation.worker();
    installation.set_mode(0o755);
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.executable(worker.with_file_name("oxphp"));
    (sites.shop, sites.blog) = ("php = '9.9'".into(), String::new());
    sites.save();
    let log = sites.builder.fail_to_start_on(&sites.site);
    assert!(
        log.expect("ERROR", "oxphp-worker-9.9")
            .contains("oxphp.toml:7")
    );

    fs::hard_link(&worker, worker.with_file_name("oxphp-worker-9.9")).unwrap();
    let server = sites.builder.start_on(&sites.site);
    let own = "basename(readlink(\"/proc/self/exe\"))";
    let code = format!("return [{own}, shell_exec(PHP_BINARY . ' -r \\'echo {own};\\'')];");
    assert_eq!(
        php(&server, "shop", &code),
        json!(vec!["oxphp-worker-9.9"; 2])
    );
    assert_eq!(php(&server, "blog", &code), json!(vec!["oxphp-worker"; 2]));
}

/// `tests/check-php-versions` builds the two workers, and runs this.
#[test]
#[ignore = "needs workers for two versions of PHP"]
fn two_versions_of_php_serve_side_by_side() {
    let versions = std::env::var("OXPHP_TEST_VERSIONS").unwrap();
    let (older, newer) = versions.split_once(' ').unwrap();
    assert_ne!(older, newer);
    let mut sites = Neighbours::new();
    let process = r#"process = [{ command = "-r 'echo \"running on \", PHP_VERSION, \"\\n\"; sleep(600);'" }]"#;
    sites.shop += &format!("php = '{older}'\n{process}");
    sites.blog += &format!("php = '{newer}'\n{process}");
    let server: Server = sites.start().expect("this needs root");
    let code = "return [PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION, opcache_get_status()['opcache_enabled']];";
    for _ in 0..2 {
        for (site, version) in [("shop", older), ("blog", newer)] {
            assert_eq!(php(&server, site, code), json!([version, true]));
            let line = server.wait_for_log(&format!("running on {version}."));
            assert_eq!(line.field("site"), site);
        }
        server.reload();
    }
}

#[test]
fn a_background_process_has_its_sites_keys_for_tasks_shared_state_and_hooks() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.env("ASYNC_MAX_FIBERS", "7");
    sites.shop += "process = [{ command = 'job' }]
        async_workers = 1
        async_bootstrap = 'shop/tasks.php'
        runtime_hooks = ['sleep', 'streams']
        shared_max_entries = 5
        env = { SHARED_MAX_ENTRIES = 6 }";
    sites.write("shop/tasks.php", "<?php function answer() { return 42; }");
    sites.write(
        "shop/job",
        r#"<?php echo implode('|', ['seen', oxphp_async_await(oxphp_async(fn () => answer())),
            ...array_map('getenv', ['ASYNC_MAX_FIBERS', 'RUNTIME_HOOKS', 'SHARED_MAX_ENTRIES'])]), "\n";
            sleep(600);"#,
    );
    let Some(server) = sites.start() else { return };
    let seen = server.wait_for_log("seen|").message;
    assert_eq!(seen, "seen|42|7|sleep,streams|6");
}
