//! The server as the first process of a container.

use std::fs;

use test_support::{Endpoint, Process, Signal, is_root, program, wait_until};

use crate::scenes::{assert_serves, running};

/// Zombies included, which [`Process::children`] leaves out.
fn count_children(parent: Process) -> usize {
    let line = format!("\nPPid:\t{}\n", parent.pid);
    (fs::read_dir("/proc").unwrap())
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("status")).ok())
        .filter(|status| status.contains(&line))
        .count()
}

#[test]
fn server_as_pid_1_reaps_orphans_and_obeys_sigterm() {
    let code = "for ($i = 0; $i < 100; $i++) exec('(sleep 0.1; exit 3) > /dev/null 2>&1 &');";
    let mut builder = running(code).executable(program("unshare"));
    if !is_root() {
        builder = builder.arg("--user").arg("--map-current-user");
    }
    let mut server = (builder.arg("--pid").arg("--fork").arg("--kill-child"))
        .arg(env!("CARGO_BIN_EXE_oxphp"))
        .start();
    // The fixture takes `unshare` for the supervisor.
    let init = server.supervisor().children()[0];
    let processes = init.tree();

    server.get("/test.php").assert_status(200);
    wait_until("every orphan to be reaped", || {
        let children: usize = processes.iter().copied().map(count_children).sum();
        children == processes.len() - 1
    });
    assert_eq!(init.tree(), processes);
    assert_eq!(server.metric("oxphp_workers_spawned_total"), 1);
    assert_serves(&server);

    init.signal(Signal::SIGTERM);
    assert_eq!(server.wait_for_exit().code(), Some(0));
}
