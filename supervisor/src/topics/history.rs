//! A site's last messages, for an event stream that reconnects with `Last-Event-ID`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::message::Message;

const MAX_AGE: Duration = Duration::from_secs(300);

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
        let later = self.messages.iter().filter(move |it| it.id > id);
        (later, id >= self.horizon)
    }
}
