//! One connection's membership of a hub, which ends when it is dropped.

use std::sync::Arc;
use std::task::Waker;

use super::hub::Hub;
use super::inbox::TopicInbox;
use super::message::{Closing, Message};
use crate::disk::Lease;
use crate::telemetry::metrics::Dropped;

pub struct Subscription {
    pub id: Arc<str>,
    /// Some of what it has asked to have replayed may be gone.
    pub has_gap: bool,
    hub: Arc<Hub>,
    pub(super) inbox: Arc<TopicInbox>,
    _place: Lease,
}

/// What a script has handed its request over with.
pub struct Opened {
    pub id: Arc<str>,
    /// `None` if the site has no room for another connection.
    pub subscription: Option<Subscription>,
    pub context: Box<[u8]>,
    pub protocol: Option<Box<str>>,
}

impl Subscription {
    /// `None` if the site has no room for another connection, or has one with this id.
    pub fn open(
        hub: &Arc<Hub>,
        id: Arc<str>,
        topics: &[&str],
        resume_after: Option<u64>,
    ) -> Option<Self> {
        let mut place = hub.places.lease();
        if !place.try_grow(1) {
            hub.metrics().dropped(Dropped::Overloaded);
            return None;
        }
        let (inbox, is_whole) = hub.join(id.clone(), topics, resume_after)?;
        Some(Self {
            id,
            has_gap: !is_whole,
            hub: hub.clone(),
            inbox,
            _place: place,
        })
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    /// Shows `each` the oldest messages, until they weigh `weight` together, and removes them.
    /// Returns why the connection is to close after its remaining messages, if it is.
    ///
    /// `reader` is woken by a close, and by the first message after it has left none behind.
    pub fn take(
        &self,
        reader: &Waker,
        weight: usize,
        each: impl FnMut(&Message),
    ) -> Option<Closing> {
        self.inbox.take(reader, weight, each)
    }

    /// Takes no more messages, but keeps its place until it is dropped.
    pub fn leave(&self) {
        self.hub.leave(&self.id);
    }

    /// An id from which a replay would miss nothing and repeat nothing. `None` while messages wait.
    pub fn position(&self) -> Option<u64> {
        // In this order, since a message may arrive between the two.
        Some(self.hub.position()).filter(|_| self.inbox.is_empty())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.leave();
    }
}
