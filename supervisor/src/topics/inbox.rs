//! The messages that wait for one connection. Whoever adds one never waits for the reader.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use super::message::{Closing, Message};
use crate::telemetry::metrics::{Dropped, Metrics};

/// A queue that a burst has grown beyond this is freed once it is empty.
const KEPT_CAPACITY: usize = 16;

#[derive(Default)]
struct Backlog {
    messages: VecDeque<Arc<Message>>,
    weight: usize,
    closing: Option<Closing>,
    reader: Option<Waker>,
    /// The reader has been woken, and has not found the queue empty since.
    is_woken: bool,
}

impl Backlog {
    fn wake(&mut self) {
        if !std::mem::replace(&mut self.is_woken, true) {
            self.reader.iter().for_each(Waker::wake_by_ref);
        }
    }
}

#[derive(Default)]
pub(super) struct TopicInbox(Mutex<Backlog>);

impl TopicInbox {
    /// Returns false if this has closed it. An empty one takes a message of any size.
    pub(super) fn push(&self, message: &Arc<Message>, limit: usize) -> bool {
        let mut backlog = self.0.lock();
        if backlog.closing.is_some() {
            return true;
        }
        if backlog.weight > 0 && backlog.weight + message.weight() > limit {
            (backlog.messages, backlog.weight) = (VecDeque::new(), 0);
            drop(backlog);
            self.close(Closing::TOO_SLOW);
            return false;
        }
        backlog.weight += message.weight();
        backlog.messages.push_back(message.clone());
        backlog.wake();
        true
    }

    /// What it holds can still be taken. The first reason stands.
    pub(super) fn close(&self, closing: Closing) {
        let mut backlog = self.0.lock();
        backlog.closing.get_or_insert(closing);
        // Even a reader that has left messages behind, because its client takes none.
        backlog.reader.iter().for_each(Waker::wake_by_ref);
    }

    /// Returns why it is closed, if it is. `reader` is woken by a close, and by the first message
    /// after it has found none.
    pub(super) fn take(
        &self,
        reader: &Waker,
        mut weight: usize,
        mut each: impl FnMut(&Message),
    ) -> Option<Closing> {
        let mut backlog = self.0.lock();
        while weight > 0
            && let Some(message) = backlog.messages.pop_front()
        {
            backlog.weight -= message.weight();
            weight = weight.saturating_sub(message.weight());
            each(&message);
        }
        backlog.is_woken = !backlog.messages.is_empty();
        if !backlog.is_woken && backlog.messages.capacity() > KEPT_CAPACITY {
            backlog.messages = VecDeque::new();
        }
        if !(backlog.reader.as_ref()).is_some_and(|known| known.will_wake(reader)) {
            backlog.reader = Some(reader.clone());
        }
        backlog.closing.clone()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().messages.is_empty()
    }
}

/// Puts a site's messages into inboxes, within its limit.
#[derive(Clone, Copy)]
pub(super) struct Deliverer {
    pub(super) backlog_bytes: usize,
    pub(super) metrics: &'static Metrics,
}

impl Deliverer {
    pub(super) fn push(self, inbox: &TopicInbox, message: &Arc<Message>) {
        if !inbox.push(message, self.backlog_bytes) {
            self.metrics.dropped(Dropped::TooSlow);
        }
    }
}

/// For a table that is visited whole, as a topic's subscribers are by each message.
pub(super) fn shrink<T>(table: &mut HashMap<Arc<str>, T>) {
    if table.len() < table.capacity() / 8 {
        table.shrink_to(table.len() * 2);
    }
}
