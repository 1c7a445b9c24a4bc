//! The CPU count behind the default sizes, and the headroom warning.

use std::fs;
use std::process::Command;

use test_support::{Server, ServerBuilder, assert_table, program, run};

use super::values::with_all;

/// A server that may use only one of the CPUs that we may.
fn on_one_cpu() -> ServerBuilder {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status
        .split_once("Cpus_allowed_list:")
        .unwrap()
        .1
        .trim_start();
    let first = allowed.split(['-', ',', '\n']).next().unwrap();
    Server::builder()
        .executable(program("taskset"))
        .arg("--cpu-list")
        .arg(first)
        .arg(env!("CARGO_BIN_EXE_oxphp"))
}

#[test]
fn the_cpu_count_follows_the_affinity_mask_and_is_logged() {
    let online = run(Command::new(program("getconf")).arg("_NPROCESSORS_ONLN"));
    let online: u64 = online.trim().parse().unwrap();
    let rows = [
        (("", ""), ["1 (auto)", "1 (auto)", "8"]),
        (("3", "2"), ["3", "2", "3"]),
        (("0", "0"), ["1", "1", "1"]),
        (("0:0", "many"), ["1", "1 (auto)", "2"]),
    ];
    assert_table(rows, |(php, tokio)| {
        let log = on_one_cpu()
            .env("PHP_WORKERS", php)
            .env("TOKIO_WORKERS", tokio)
            .start()
            .log();
        let line = log.expect("INFO", "CPU count for default sizing");
        assert_eq!(line.fields["cpus"], 1);
        assert_eq!(line.fields["host_cpus"], online);
        assert_eq!(
            line.fields["cpu_source"],
            if online > 1 { "affinity" } else { "host" }
        );
        assert!(line.fields["php_workers"].is_string() && line.fields["tokio_workers"].is_string());
        ["php_workers", "tokio_workers", "php_workers_max"].map(|name| line.field(name))
    });
}

#[test]
fn start_up_warns_when_the_queue_could_take_every_connection() {
    let cases: [(&str, &str, &[&str]); 5] = [
        ("7", "1000", &["7", "896", "500", "1000"]),
        ("7", "1799", &["7", "896", "1799"]),
        ("7", "1800", &[]),
        ("7:39", "1800", &[]),
        ("39", "", &["39", "4992", "10000"]),
    ];
    for (workers, connections, values) in cases {
        let settings = [("PHP_WORKERS", workers), ("MAX_CONNECTIONS", connections)];
        let log = with_all(Server::builder(), settings).start().log();
        let warnings = log.lines.iter().filter(|line| line.level == "WARN");
        let text: String = warnings.map(|line| line.fields.to_string()).collect();
        assert_eq!(text.is_empty(), values.is_empty(), "{settings:?}: {log}");
        let numbers: Vec<&str> = text
            .split(|letter: char| !letter.is_ascii_digit())
            .collect();
        assert!(
            values.iter().all(|value| numbers.contains(value)),
            "{settings:?}: {text}"
        );
    }
}
