//! The requests that each worker holds, so that no question about one worker visits all flights.

use std::time::Duration;

use shm_proto::request::Request;

use super::{Flight, Flights, Stage, lane};
use crate::pool::now;

/// Names one living worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pool) struct Seat {
    pub(in crate::pool) generation: u64,
    pub(in crate::pool) index: usize,
}

#[derive(Default)]
pub(super) struct Load {
    /// Keys, in no order. Each flight knows its place here.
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

impl Flight {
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

impl Flights {
    pub(in crate::pool) fn open_seat(&mut self, seat: Seat) {
        if let Some(lane) = lane(&mut self.lanes, seat.generation) {
            let seats = lane.loads.len().max(seat.index + 1);
            lane.loads.resize_with(seats, Load::default);
            lane.loads[seat.index].finished = 0;
        }
    }

    fn load(&self, seat: Seat) -> Option<&Load> {
        let lane = (self.lanes.iter()).find(|lane| lane.generation == seat.generation)?;
        lane.loads.get(seat.index)
    }

    pub(super) fn keys_held_by(&self, seat: Seat) -> &[usize] {
        self.load(seat).map_or(&[], |load| &load.held)
    }

    pub(super) fn seats_of(&mut self, generation: u64) -> impl Iterator<Item = Seat> + use<> {
        let seats = lane(&mut self.lanes, generation).map_or(0, |lane| lane.loads.len());
        (0..seats).map(move |index| Seat { generation, index })
    }

    pub(in crate::pool) fn held_by(&self, seat: Seat) -> usize {
        self.keys_held_by(seat).len()
    }

    pub(in crate::pool) fn finished_by(&self, seat: Seat) -> u64 {
        self.load(seat).map_or(0, |load| load.finished)
    }

    pub(in crate::pool) fn has_taken_any(&mut self, seat: Seat) -> bool {
        self.notice_pickups(now());
        self.held_by(seat) > 0 || self.finished_by(seat) > 0
    }

    /// The age of the worker's oldest request, or zero.
    pub(in crate::pool) fn oldest_held(&self, seat: Seat, now: Duration) -> Duration {
        let ages = (self.keys_held_by(seat).iter()).map(|&key| self.flights[key].age(now));
        ages.max().unwrap_or_default()
    }

    /// The worker's oldest requests.
    pub(in crate::pool) fn describe_held(&mut self, seat: Seat, limit: usize) -> Vec<Running> {
        let now = now();
        self.notice_pickups(now);
        if limit == 0 {
            return Vec::new();
        }
        let mut keys = self.keys_held_by(seat).to_vec();
        keys.sort_unstable_by_key(|&key| self.flights[key].serial);
        (keys.into_iter().take(limit))
            .filter_map(|key| self.flights[key].describe(now))
            .collect()
    }
}
