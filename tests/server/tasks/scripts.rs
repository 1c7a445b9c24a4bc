//! Tasks under `oxphp run`.

use std::process::{Command, Stdio};

use test_support::{Process, Signal, Site, wait_until};

use super::{assert_rows, pool, script};
use crate::command_line::Ended;

fn oxphp(site: &Site, arguments: &[&str]) -> Command {
    let mut command = pool().command(site);
    command.current_dir(site.root()).args(arguments);
    command
}

#[test]
fn the_tables_hold_for_a_script() {
    for table in ["closures.php", "values.php", "awaits.php"] {
        let site = pool().ini("memory_limit=256M").build_site();
        assert_rows(&Ended::of(&mut oxphp(&site, &[table])).text());
    }
}

#[test]
fn a_script_ends_after_its_tasks_which_share_its_options() {
    let code = "echo run(fn () => ini_get('precision'));
        oxphp_async(function () { oxphp_sleep(0.1); mark('done', getmypid()); throw new Exception('unseen'); });
        exit(3);";
    let source = format!("#!/usr/bin/env oxphp\n{}", script(code));
    let site = pool().file("a.php", source).build_site();
    let mut command = oxphp(&site, &["-d", "precision=5", "a.php"]);
    let output = site.dir().join("output");
    let file = std::fs::File::create(&output).unwrap();
    // A file, since a pipe would be held open by any process that is left.
    let status = (command.stdout(file.try_clone().unwrap()).stderr(file)).status();
    assert_eq!(status.unwrap().code(), Some(3));
    assert!(
        !std::path::Path::new("/proc")
            .join(site.mark("done").unwrap())
            .exists()
    );
    let output = std::fs::read_to_string(output).unwrap();
    assert!(
        output.starts_with('5') && output.contains("[Exception] unseen"),
        "{output}"
    );
}

#[test]
fn a_killed_script_takes_its_pool_with_it() {
    let site = (pool().file("a.php", script("oxphp_async_await(gated('never'));"))).build_site();
    let mut child = oxphp(&site, &["a.php"])
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    let process = Process::with_pid(site.wait_for_arrival("never"));
    Process::with_pid(child.id() as i32).signal(Signal::SIGKILL);
    child.wait().unwrap();
    wait_until("the async process to end", || !process.is_running());
}

#[test]
fn a_fork_and_code_without_a_file_get_clear_errors() {
    let code = "require 'lib/rows.php';
        echo attempt(fn () => run(fn () => 1)), ';';
        pcntl_fork() ? pcntl_wait($status) : print(attempt(fn () => oxphp_async_await(1)));";
    let site = pool().build_site();
    let output = Ended::of(&mut oxphp(&site, &["-r", code])).text();
    assert!(
        output.contains("not written in a file") && output.ends_with("in a forked process"),
        "{output}"
    );
}
