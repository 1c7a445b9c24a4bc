//! A site's last messages, for an event stream that reconnects with `Last-Event-ID`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::message::Message;

const MAX_AGE: Duration = Duration::from_secs(300);

/// In microseconds, how far another server's message may be from our time, by its way or its clock.
const MAX_SKEW: u64 = 5_000_000;

pub(super) struct History {
    messages: VecDeque<Arc<Message>>,
    weight: usize,
    /// The highest id that has been given out.
    clock: u64,
    /// Messages up to this id may be missing.
    horizon: u64,
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

impl History {
    pub(super) fn new() -> Self {
        Self {
            messages: VecDeque::new(),
            weight: 0,
            clock: now(),
            horizon: now(),
        }
    }

    /// Ids are times, so that one still says what a client lacks after a restart.
    pub(super) fn next_id(&mut self) -> u64 {
        self.clock = now().max(self.clock + 1);
        self.clock
    }

    /// Another server's id stays, unless it is so far ahead that it would age all other messages.
    pub(super) fn adopt_id(&mut self, id: u64) -> u64 {
        if id > now() + MAX_AGE.as_micros() as u64 / 2 {
            return self.next_id();
        }
        self.clock = self.clock.max(id);
        id
    }

    /// An id that lies after every message so far, and before every later one. That of the last
    /// message is best, since another server's next one can have an earlier time than the present.
    pub(super) fn position(&self) -> u64 {
        let last = self.messages.back().map(|it| it.id);
        (last.filter(|&id| id >= self.horizon))
            .unwrap_or_else(|| self.horizon.max(now().saturating_sub(MAX_SKEW)))
    }

    pub(super) fn note_gap(&mut self) {
        self.horizon = self.next_id();
    }

    pub(super) fn record(&mut self, message: Arc<Message>, limit: usize) {
        self.weight += message.weight();
        self.messages.push_back(message);
        self.trim(limit);
    }

    fn trim(&mut self, limit: usize) {
        let oldest = self.clock.saturating_sub(MAX_AGE.as_micros() as u64);
        while let Some(first) = self.messages.front()
            && (self.weight > limit || first.id < oldest)
        {
            self.weight -= first.weight();
            self.horizon = self.horizon.max(first.id);
            self.messages.pop_front();
        }
    }

    /// What has been published since `id`, and whether that is all of it.
    pub(super) fn after(&mut self, id: u64) -> (impl Iterator<Item = &Arc<Message>>, bool) {
        self.next_id();
        self.trim(usize::MAX);
        // Several servers' messages do not arrive in the order of their times.
        let place = self.messages.iter().position(|it| it.id == id);
        let later = self.messages.iter().skip(place.map_or(0, |it| it + 1));
        let later = later.filter(move |it| place.is_some() || it.id > id);
        (later, id >= self.horizon)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(history: &mut History, id: u64) {
        let message = Message {
            id: history.adopt_id(id),
            topic: "a".into(),
            data: Default::default(),
            is_binary: false,
            as_event: Default::default(),
        };
        history.record(message.into(), usize::MAX);
    }

    #[test]
    fn a_replay_starts_at_a_known_id_and_else_at_its_time() {
        let mut history = History::new();
        let start = history.next_id();
        for offset in [30, 10, 40] {
            add(&mut history, start + offset);
        }
        let position = history.position();
        add(&mut history, start + 20);
        let mut after = |id| Vec::from_iter(history.after(id).0.map(|it| it.id - start));
        assert_eq!(after(start + 30), [10, 40, 20]);
        assert_eq!(after(start + 10), [40, 20]);
        assert_eq!(after(start + 25), [30, 40]);
        assert_eq!(after(position), [20]);

        add(&mut history, u64::MAX);
        assert_eq!(history.after(start).0.count(), 5);
        history.note_gap();
        assert!(!history.after(position).1);
        assert!(history.after(history.position()).1);
    }
}
