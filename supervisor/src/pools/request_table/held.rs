//! The requests that each worker holds, so that no question about one worker visits all entries.

use std::time::Duration;

use shm_proto::request::Request;

use super::{RequestTable, Stage, Tracked, lane};
use crate::pools::now;

/// Names one living worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pools) struct WorkerKey {
    pub(in crate::pools) generation: u64,
    pub(in crate::pools) index: usize,
}

#[derive(Default)]
pub(super) struct Load {
    /// Keys, in no order. Each entry knows its place here.
    pub(super) held: Vec<usize>,
    pub(super) finished: u64,
}

/// What operators see of a request in a worker.
pub struct Running {
    pub age: Duration,
    pub id: String,
    pub method: String,
    /// Without the query, which may hold secrets.
    pub path: String,
}

impl Tracked {
    pub(super) fn age(&self, now: Duration) -> Duration {
        match self.stage {
            Stage::Running { since, .. } => now.saturating_sub(since),
            _ => Duration::ZERO,
        }
    }

    pub(super) fn describe(&self, now: Duration) -> Option<Running> {
        let request = Request::decode(&self.request.encoded).ok()?;
        let [id, method, path] = [request.head.id, request.head.method, request.path()]
            .map(|text| String::from_utf8_lossy(text).into_owned());
        Some(Running {
            age: self.age(now),
            id,
            method,
            path,
        })
    }
}

impl RequestTable {
    pub(in crate::pools) fn add_worker(&mut self, owner: WorkerKey) {
        if let Some(lane) = lane(&mut self.lanes, owner.generation) {
            let owners = lane.loads.len().max(owner.index + 1);
            lane.loads.resize_with(owners, Load::default);
            lane.loads[owner.index].finished = 0;
        }
    }

    fn load(&self, owner: WorkerKey) -> Option<&Load> {
        let lane = (self.lanes.iter()).find(|lane| lane.generation == owner.generation)?;
        lane.loads.get(owner.index)
    }

    pub(super) fn keys_held_by(&self, owner: WorkerKey) -> &[usize] {
        self.load(owner).map_or(&[], |load| &load.held)
    }

    pub(super) fn workers_of(
        &mut self,
        generation: u64,
    ) -> impl Iterator<Item = WorkerKey> + use<> {
        let owners = lane(&mut self.lanes, generation).map_or(0, |lane| lane.loads.len());
        (0..owners).map(move |index| WorkerKey { generation, index })
    }

    pub(in crate::pools) fn held_by(&self, owner: WorkerKey) -> usize {
        self.keys_held_by(owner).len()
    }

    pub(in crate::pools) fn finished_by(&self, owner: WorkerKey) -> u64 {
        self.load(owner).map_or(0, |load| load.finished)
    }

    pub(in crate::pools) fn has_taken_any(&mut self, owner: WorkerKey) -> bool {
        self.notice_pickups(now());
        self.held_by(owner) > 0 || self.finished_by(owner) > 0
    }

    /// The age of the worker's oldest request, or zero.
    pub(in crate::pools) fn oldest_held(&self, owner: WorkerKey, now: Duration) -> Duration {
        let ages = (self.keys_held_by(owner).iter()).map(|&key| self.entries[key].age(now));
        ages.max().unwrap_or_default()
    }

    /// The worker's oldest requests.
    pub(in crate::pools) fn describe_held(
        &mut self,
        owner: WorkerKey,
        limit: usize,
    ) -> Vec<Running> {
        let now = now();
        self.notice_pickups(now);
        if limit == 0 {
            return Vec::new();
        }
        let mut keys = self.keys_held_by(owner).to_vec();
        keys.sort_unstable_by_key(|&key| self.entries[key].serial);
        (keys.into_iter().take(limit))
            .filter_map(|key| self.entries[key].describe(now))
            .collect()
    }
}
