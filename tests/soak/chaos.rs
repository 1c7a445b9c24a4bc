//! Kills and reloads, with a record of who was killed when.

use std::ops::Range;
use std::time::Instant;

use fastrand::Rng;
use test_support::{Process, Signal, wait_for, wait_until};

use crate::journal::Taker;
use crate::stage::Stage;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blow {
    Worker,
    Prototype,
    Reload,
    /// A reload, and then the death of a worker that is finishing its requests.
    OldWorker,
    OldPrototype,
}

/// One round of a storm.
pub const BLOWS: [Blow; 8] = [
    Blow::Worker,
    Blow::Worker,
    Blow::Worker,
    Blow::Worker,
    Blow::Prototype,
    Blow::Reload,
    Blow::OldWorker,
    Blow::OldPrototype,
];

pub struct Death {
    pub pid: i32,
    /// From before the signal until the process was seen to be gone.
    pub time: Range<Instant>,
    /// Its prototype, if that is the one that was killed.
    pub prototype: Option<i32>,
}

impl Death {
    /// A pool that is growing may have had more workers than were listed before the kill.
    pub fn has_ended(&self, taker: Taker) -> bool {
        self.pid == taker.pid || self.prototype == Some(taker.prototype)
    }
}

#[derive(Default)]
pub struct Chaos {
    pub deaths: Vec<Death>,
    pub workers: usize,
    pub prototypes: usize,
    pub reloads: usize,
}

impl Chaos {
    pub fn strike(&mut self, stage: &Stage, blow: Blow, rng: &mut Rng) {
        // One that has taken a request has booted. Killing any other would count as a failed
        // start, at which the server may refuse what is queued.
        let (prototype, workers, busy) = wait_for("a process to take a request", || {
            let (pools, pid) = (stage.whole_pools(), stage.journal.latest_pid()?);
            pools.into_iter().find_map(|(prototype, workers)| {
                let busy = *workers.iter().find(|worker| worker.pid == pid)?;
                Some((prototype, workers, busy))
            })
        });
        if matches!(blow, Blow::Reload | Blow::OldWorker | Blow::OldPrototype) {
            // Half of the time, a server with several sites reloads only one.
            let several = Some(&stage.tenants).filter(|all| all.len() > 1 && rng.bool());
            match several.and_then(|all| rng.choice(all)) {
                Some(tenant) => stage.reload_only(tenant),
                None => stage.server.reload(),
            }
            self.reloads += 1;
        }
        match blow {
            Blow::Worker | Blow::OldWorker if busy.is_running() => {
                self.kill(busy, &[busy]);
                self.workers += 1;
            }
            Blow::Prototype | Blow::OldPrototype if prototype.is_running() => {
                self.kill(prototype, &workers);
                self.prototypes += 1;
            }
            _ => {}
        }
    }

    fn kill(&mut self, target: Process, victims: &[Process]) {
        let start = Instant::now();
        target.signal(Signal::SIGKILL);
        wait_until("the killed to die", || {
            !victims.iter().any(|victim| victim.is_running())
        });
        self.deaths.extend(victims.iter().map(|victim| Death {
            pid: victim.pid,
            time: start..Instant::now(),
            prototype: (*victim != target).then_some(target.pid),
        }));
    }
}
