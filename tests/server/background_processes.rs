//! A site's `process` entries.

use std::fs;

use test_support::{Process, Server, Signal, is_root, wait_for, wait_until};

use crate::isolation::{Neighbours, SHOP_ID};

/// Says that it runs, and at SIGTERM that it waits for the gate before it ends.
const QUEUE_WORKER: &str = r#"<?php
    pcntl_async_signals(true);
    pcntl_signal(SIGTERM, function () {
        echo "ending ", getmypid(), "\n";
        while (!file_exists('gate')) usleep(5000);
        exit;
    });
    echo "started ", getmypid(), "\n";
    while (true) sleep(1);"#;

/// Sites of the default user, so that these tests need no root.
fn with_process(entry: &str, script: &str) -> Neighbours {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.with_internal();
    (sites.shop, sites.blog) = (format!("process = [{entry}]\n"), String::new());
    sites.write("shop/job", script);
    sites
}

fn start(sites: &Neighbours) -> Server {
    sites.save();
    sites.builder.start_on(&sites.site)
}

/// The process ids in the lines that start with `word`, once there are `count` of them.
#[track_caller]
fn announced(server: &Server, word: &str, count: usize) -> Vec<i32> {
    wait_for(&format!("{count} lines with {word}"), || {
        let lines = server.log().lines.into_iter();
        let ids = lines.filter_map(|line| line.message.strip_prefix(word)?.trim().parse().ok());
        Some(ids.collect::<Vec<_>>()).filter(|ids| ids.len() >= count)
    })
}

fn metric(server: &Server, name: &str) -> u64 {
    server.metric(&format!(
        r#"oxphp_process_{name}_total{{site="shop",process="job"}}"#
    ))
}

#[test]
fn it_runs_as_the_site_in_its_release_and_logs_through_the_server() {
    let mut sites = Neighbours::new();
    sites.shop += r#"env = { KEY = "value" }
        ini = { memory_limit = "77M" }
        process = [{ command = "job 'two words'" }, { command = "cron.php" }]"#;
    sites.write(
        "shop/job",
        r#"<?php echo implode('|', ['seen', posix_getuid(), basename(getcwd()), $argv[1], PHP_SAPI,
            getenv('KEY'), ini_get('memory_limit')]), "\n"; fwrite(STDERR, "a complaint\n"); sleep(600);"#,
    );
    sites.write(
        "shop/public/cron.php",
        r#"<?php echo 'in ', basename(getcwd()), "\n"; sleep(600);"#,
    );
    let Some(server) = sites.start() else { return };
    let line = server.wait_for_log("seen|");
    assert_eq!(
        line.message,
        format!("seen|{SHOP_ID}|shop|two words|cli|value|77M")
    );
    assert_eq!(
        [
            line.level.clone(),
            line.field("site"),
            line.field("process")
        ],
        ["INFO", "shop", "job 'two words'"]
    );
    assert_eq!(server.wait_for_log("a complaint").level, "WARN");
    server.wait_for_log("in public");
}

#[test]
fn a_copy_that_dies_is_started_again_and_counted() {
    let mut sites = with_process("{ command = 'job', count = 2 }", QUEUE_WORKER);
    sites.builder = sites
        .builder
        .expect_error("A background process has failed");
    sites.write("shop/gate", "");
    let server = start(&sites);
    let first = announced(&server, "started", 2);
    assert_eq!(
        [metric(&server, "failures"), metric(&server, "restarts")],
        [0, 0]
    );
    Process::with_pid(first[0]).signal(Signal::SIGKILL);
    announced(&server, "started", 3);
    assert!(
        server
            .wait_for_log("has failed")
            .field("cause")
            .contains("SIGKILL")
    );
    // An orderly end, as after `queue:restart`, is no failure.
    Process::with_pid(first[1]).signal(Signal::SIGTERM);
    announced(&server, "started", 4);
    assert_eq!(
        [metric(&server, "failures"), metric(&server, "restarts")],
        [1, 2]
    );
}

#[test]
fn the_pause_doubles_while_it_keeps_failing() {
    let mut sites = with_process("{ command = 'absent' }", "");
    sites.builder = sites
        .builder
        .expect_error("A background process has failed");
    let server = start(&sites);
    server.wait_for_log("Could not open input file: absent");
    let pauses = wait_for("three restarts", || {
        let lines = server.log().lines.into_iter();
        let restarts = lines.filter(|line| line.contains("Restarting a background"));
        Some(Vec::from_iter(restarts.map(|it| it.field("pause_ms")))).filter(|it| it.len() >= 3)
    });
    assert_eq!(pauses[..3], ["100", "200", "400"]);
}

#[test]
fn a_reload_lets_it_finish_before_its_successor_starts_and_a_stop_waits_for_it() {
    let sites = with_process("{ command = 'job' }", QUEUE_WORKER);
    let mut server = start(&sites);
    let first = announced(&server, "started", 1);
    server.reload();
    assert_eq!(announced(&server, "ending", 1), first);
    server.reload();
    assert_eq!(announced(&server, "started", 1), first);
    sites.write("shop/gate", "");
    let second = Process::with_pid(announced(&server, "started", 2)[1]);

    fs::remove_file(sites.path("shop/gate")).unwrap();
    server.signal(Signal::SIGTERM);
    announced(&server, "ending", 2);
    server.wait_for_log("All connections drained");
    assert!(second.is_running() && server.supervisor().is_running());
    sites.write("shop/gate", "");
    assert!(server.wait_for_exit().success());
    assert_eq!(server.log().count("was killed"), 0);
}

#[test]
fn one_that_outlasts_the_drain_is_killed_with_its_children() {
    let child = r#"<?php echo "child ", exec('sleep 600 > /dev/null 2>&1 & echo $!'), "\n";"#;
    let mut sites = with_process("{ command = 'job' }", &QUEUE_WORKER.replace("<?php", child));
    sites.top = "drain_timeout_seconds = 1".into();
    let server = start(&sites);
    let processes = ["started", "child"].map(|it| Process::with_pid(announced(&server, it, 1)[0]));
    sites.shop.clear();
    sites.save();
    server.reload();
    server.wait_for_log("outlasted the drain");
    wait_until("both to end", || {
        !processes.iter().any(|it| it.is_running())
    });
}

#[test]
fn it_is_left_alone_by_a_reload_that_fails_or_is_for_another_site() {
    let mut sites = with_process("{ command = 'job' }", QUEUE_WORKER);
    sites.builder = sites.builder.expect_error("Reload failed");
    sites.write("shop/gate", "");
    let server = start(&sites);
    let process = Process::with_pid(announced(&server, "started", 1)[0]);
    let pid = server.supervisor().pid.to_string();
    test_support::run(
        Server::builder()
            .command(&sites.site)
            .args(["reload", "blog", "--pid", &pid]),
    );
    server.wait_for_log("Reload complete");
    sites.blog += "entry_file = 'absent.php'";
    sites.save();
    assert!(!server.try_reload());
    assert_eq!(server.log().count("ending "), 0);
    assert!(process.is_running());
}

#[test]
fn a_scheduled_one_never_overlaps_itself_even_across_a_reload() {
    let script = QUEUE_WORKER.replace(
        "while (true) sleep(1);",
        "while (!file_exists('gate')) usleep(5000);",
    );
    let sites = with_process("{ command = 'job', schedule = '* * * * * *' }", &script);
    let server = start(&sites);
    announced(&server, "started", 1);
    server.reload();
    wait_until("two runs to be left out", || {
        server.log().count("was left out") >= 2
    });
    assert_eq!(announced(&server, "started", 1).len(), 1);
    sites.write("shop/gate", "");
    announced(&server, "started", 3);
    assert_eq!(
        [metric(&server, "failures"), metric(&server, "restarts")],
        [0, 0]
    );
}

#[test]
fn it_dies_with_a_killed_server_of_any_user() {
    let mut sites = with_process("{ command = 'job' }", QUEUE_WORKER);
    for _ in 0..2 {
        let mut server = start(&sites);
        let process = Process::with_pid(announced(&server, "started", 1)[0]);
        server.signal(Signal::SIGKILL);
        server.wait_for_exit();
        wait_until("the process to end", || !process.is_running());
        if is_root() {
            sites.builder = sites.builder.arg("--user=root");
        }
    }
}

#[test]
fn a_mistake_in_an_entry_is_named_with_its_line() {
    for (entry, complaint) in [
        (
            "command = 'php artisan queue:work'",
            "start with the script",
        ),
        (
            "command = 'artisan schedule:run >> /dev/null 2>&1'",
            "no shell runs it",
        ),
        ("command = 'job \"a'", "a quote is not closed"),
        ("command = ''", "expected a script"),
        (
            "command = 'job', schedule = '61 * * * *'",
            "expected a schedule",
        ),
        ("command = 'job', schedule = '0 0 30 2 *'", "never comes"),
    ] {
        let sites = with_process(&format!("{{ {entry} }}"), "");
        sites.save();
        let log = sites.builder.fail_to_start_on(&sites.site);
        assert!(
            log.expect("ERROR", complaint).contains("oxphp.toml:7"),
            "{log}"
        );
    }
}
