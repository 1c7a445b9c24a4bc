//! The messages that wait for one connection. Whoever adds one never waits for the reader.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::message::{Closing, Message};
use super::pacer::{AT_ONCE, Pacer};
use crate::telemetry::metrics::{Dropped, Metrics};

/// With this much to send, a reader gains nothing by waiting for more.
const FULL_WRITE: usize = 32 * 1024;

/// A queue that a burst has grown beyond this shrinks once it is empty.
const KEPT_CAPACITY: usize = 16;

#[derive(Default)]
struct Backlog {
    messages: VecDeque<Arc<Message>>,
    weight: usize,
    closing: Option<Closing>,
    reader: Option<Waker>,
    notice: ReaderNotice,
}

/// What the reader has been told since it last found the queue empty.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ReaderNotice {
    #[default]
    Nothing,
    Paced,
    Woken,
}

pub(super) struct TopicInbox(Mutex<Backlog>, Arc<Pacer>);

impl TopicInbox {
    pub(super) fn new(pacer: Arc<Pacer>) -> Arc<Self> {
        Arc::new(Self(Mutex::default(), pacer))
    }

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
        // Each inbox that it has reached so far holds a reference.
        let can_wait = Arc::strong_count(message) > AT_ONCE && backlog.weight < FULL_WRITE;
        backlog.notice = match (backlog.notice, &backlog.reader) {
            (ReaderNotice::Woken, _) | (_, None) => ReaderNotice::Woken,
            (ReaderNotice::Paced, _) if can_wait => ReaderNotice::Paced,
            (ReaderNotice::Nothing, Some(reader)) if can_wait => {
                self.1.wake_later(reader.clone());
                ReaderNotice::Paced
            }
            (_, Some(reader)) => {
                reader.wake_by_ref();
                ReaderNotice::Woken
            }
        };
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
        backlog.notice = ReaderNotice::Woken;
        if backlog.messages.is_empty() {
            backlog.notice = ReaderNotice::Nothing;
            backlog.messages.shrink_to(KEPT_CAPACITY);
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

/// By the id of their connection, and mostly in the order of their coming. That is also their order
/// in memory, ours and the kernel's, which makes a broadcast faster.
pub(super) type Subscribers = IndexMap<Arc<str>, Arc<TopicInbox>>;

pub(super) fn remove_subscriber(subscribers: &mut Subscribers, connection: &str) {
    subscribers.swap_remove(connection);
    if subscribers.len() < subscribers.capacity() / 8 {
        subscribers.shrink_to(subscribers.len() * 2);
    }
}
