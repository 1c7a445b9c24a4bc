//! What a hook adds to the call that it stands in for.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::{fs, thread};

use test_support::{Endpoint, Server, ServerBuilder, program, run as run_program};

use super::Finding;
use crate::contest::Settings;
use crate::stage::scripts;
use crate::table::median;

/// Short batches in turn, so that both servers meet the same disturbances.
const BATCHES_A_ROUND: usize = 15;

/// Everything shares one CPU. Across two, the time to wake the other would drown the difference.
fn pin(thread: &str) {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split("Cpus_allowed_list:").nth(1).unwrap().trim();
    let first = allowed.split(|c: char| !c.is_ascii_digit()).next().unwrap();
    run_program(Command::new(program("taskset")).args(["-pc", first, thread]));
}

fn start_echo() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap();
    thread::spawn(move || {
        let own = fs::read_link("/proc/thread-self").unwrap();
        pin(own.file_name().unwrap().to_str().unwrap());
        for mut client in listener.incoming().map_while(Result::ok) {
            let mut byte = [0];
            while client
                .read_exact(&mut byte)
                .and_then(|()| client.write_all(&byte))
                .is_ok()
            {}
        }
    });
    addr
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let builder = (builder.workers(1).env("WORKER_MODE_ENABLED", "true"))
        .env("ENTRY_FILE", "hook-worker.php");
    let site = scripts().build();
    let [native, hooked] = ["0", "all"].map(|hooks| {
        let server = builder.clone().env("RUNTIME_HOOKS", hooks).start_on(&site);
        pin(&server.wait_for_workers(1)[0].pid.to_string());
        server
    });
    let micros = |server: &Server, query: &str| -> f64 {
        let answer = server.get(&format!("/?{query}")).assert_status(200);
        answer.text().parse().unwrap()
    };
    // The native time, and what the hook adds to it.
    let compare = |native_query: &str, hooked_query: &str| {
        let batches: Vec<_> = (0..settings.rounds * BATCHES_A_ROUND)
            .map(|_| (micros(&native, native_query), micros(&hooked, hooked_query)))
            .collect();
        (
            median(batches.iter().map(|(native, _)| *native)),
            median(batches.iter().map(|(native, hooked)| hooked - native)),
        )
    };
    let finding = |subject, (native, added): (f64, f64), limit: f64| Finding {
        subject,
        measured: format!("{added:+.1} µs on {native:.1} µs"),
        target: format!("≤ +{limit:.1} µs"),
        is_met: added <= limit,
    };
    let echo = start_echo();
    let trip = |parked: usize| format!("peer={echo}&parked={parked}");
    let select = compare("ready=200", "ready=200");
    vec![
        finding("round trip", compare(&trip(0), &trip(0)), 1.5),
        finding("round trip, 200 parked", compare(&trip(0), &trip(200)), 3.5),
        finding("stream_select, 200 ready", select, select.0),
    ]
}
