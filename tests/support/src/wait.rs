//! Waiting on conditions instead of sleeping.

use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long, so it suits a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// Polls until `probe` gives a value, or gives up after `limit`.
pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() > limit {
            return found;
        }
        // A probe may read all of /proc or the whole log, on the CPUs that the server needs.
        std::thread::sleep((start.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

/// Polls until `probe` gives a value. `what` completes "timed out waiting for ...".
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(PATIENCE, probe) {
        Some(found) => found,
        None => panic!("timed out waiting for {what}"),
    }
}

/// Polls until `condition` holds. `what` completes "timed out waiting for ...".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
