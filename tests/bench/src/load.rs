//! One timed run of a load generator against one server.

use std::fs;
use std::process::Command;
use std::time::Duration;

use test_support::{Protocol, Value, program, run, wait_until};

use crate::contender::Entrant;
use crate::stage::Stage;

/// The figures of a run in which every request succeeded. Times are in microseconds.
#[derive(Clone, Copy)]
pub struct Sample {
    pub per_second: f64,
    pub cpu_each: f64,
    pub p50: f64,
    pub p99: f64,
    /// In bytes. `None` if a process hides its memory map from us.
    pub pss: Option<f64>,
}

/// What a load generator reports.
struct Tally {
    requests: f64,
    failures: f64,
    seconds: f64,
    p50: f64,
    p99: f64,
}

/// `None` if any request failed, which voids the run.
pub fn measure(stage: &Stage, entrant: &Entrant, seconds: u32) -> Option<Sample> {
    let url = entrant.server.url(stage.target);
    let cpu_before = cpu_time(entrant);
    let tally = match stage.workload.protocol {
        Protocol::Http1 => wrk(stage, &url, seconds),
        Protocol::Http2 => h2load(stage, &url, seconds),
        Protocol::Http3 => h3load(stage, entrant, seconds),
    };
    let cpu = cpu_time(entrant).saturating_sub(cpu_before);
    let pss: Option<u64> = entrant
        .processes()
        .iter()
        .map(|process| process.pss())
        .sum();
    wait_until_idle(entrant);

    if tally.failures > 0.0 || tally.requests == 0.0 {
        let (
            name,
            Tally {
                failures, requests, ..
            },
        ) = (entrant.contender.name(), tally);
        eprintln!("  void run of {name}: {failures} failures, {requests} answers");
        return None;
    }
    Some(Sample {
        per_second: tally.requests / tally.seconds,
        cpu_each: cpu.as_secs_f64() * 1e6 / tally.requests,
        p50: tally.p50,
        p99: tally.p99,
        pss: pss.map(|bytes| bytes as f64),
    })
}

fn cpu_time(entrant: &Entrant) -> Duration {
    entrant
        .processes()
        .iter()
        .map(|process| process.cpu_time())
        .sum()
}

/// Requests abandoned at the end of a run must not take CPU from the next server's.
fn wait_until_idle(entrant: &Entrant) {
    wait_until("the server to fall idle", || {
        let before = cpu_time(entrant);
        std::thread::sleep(Duration::from_millis(50));
        cpu_time(entrant) == before
    });
}

/// A generator shares the machine with the server, and gets a quarter of it.
fn generator_threads(stage: &Stage) -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    (cpus / 4).clamp(1, stage.workload.connections)
}

/// A generator with the options that wrk and h2load share.
fn generator(name: &str, stage: &Stage, seconds: u32) -> Command {
    let (threads, connections) = (generator_threads(stage), stage.workload.connections);
    let mut command = Command::new(program(name));
    command.args([format!("-t{threads}"), format!("-c{connections}")]);
    command.arg(format!("--duration={seconds}"));
    command.args(stage.headers().flat_map(|line| ["-H", line]));
    command
}

fn wrk(stage: &Stage, url: &str, seconds: u32) -> Tally {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/wrk.lua");
    read_report(&run(generator("wrk", stage, seconds)
        .args(["--timeout", "30s", "--script", script, url, "--"])
        .args(&stage.upload)))
}

fn h3load(stage: &Stage, entrant: &Entrant, seconds: u32) -> Tally {
    // This program is in target/debug, and `make bench` has built that one with optimisation.
    let program = std::env::current_exe()
        .unwrap()
        .with_file_name("../release/h3load");
    let counts = [
        generator_threads(stage),
        stage.workload.connections,
        seconds as usize,
    ];
    read_report(&run(Command::new(program)
        .args(counts.map(|it| it.to_string()))
        .args([&entrant.server.addr().to_string(), stage.target])))
}

fn read_report(output: &str) -> Tally {
    let report: Value = output
        .lines()
        .last()
        .unwrap()
        .parse()
        .expect("the generator ends with JSON");
    let figure = |name: &str| report[name].as_f64().unwrap();
    Tally {
        requests: figure("requests"),
        failures: figure("failures"),
        seconds: figure("micros") / 1e6,
        p50: figure("p50"),
        p99: figure("p99"),
    }
}

fn h2load(stage: &Stage, url: &str, seconds: u32) -> Tally {
    // Its summary has no percentiles, so they come from its log, to which it appends.
    let log = stage.site.write("../h2load.log", "");
    let mut command = generator("h2load", stage, seconds);
    if let Some(file) = &stage.upload {
        command.arg("--data").arg(file);
    }
    let summary = run(command.arg("--log-file").arg(&log).arg(url));
    let failed = summary
        .split_once(" failed,")
        .and_then(|(before, _)| before.rsplit(' ').next());
    let mut failures: f64 = failed.expect("h2load counts failures").parse().unwrap();

    let mut latencies: Vec<u32> = Vec::new();
    for line in fs::read_to_string(log).unwrap().lines() {
        match line.split('\t').collect::<Vec<_>>()[..] {
            [_start, status, micros, ..] if status.starts_with('2') => {
                latencies.push(micros.parse().unwrap());
            }
            _ => failures += 1.0,
        }
    }
    latencies.sort_unstable();
    let percentile = |share: usize| {
        latencies
            .get(latencies.len() * share / 100)
            .map_or(0.0, |&micros| micros.into())
    };
    Tally {
        requests: latencies.len() as f64,
        failures,
        seconds: seconds.into(),
        p50: percentile(50),
        p99: percentile(99),
    }
}
