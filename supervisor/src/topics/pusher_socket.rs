//! What the Pusher protocol does to a hub: one socket's part, and the HTTP API's.

use std::sync::Arc;

use serde::Serialize;
use shm_proto::realtime::TopicOrder;

use super::channel::Occupancy;
use super::hub::Hub;
use super::message::Closing;
use super::news::News;
use super::pusher_event::{PusherEvent, protocol_event};
use super::roster::PresentUser;
use super::subscription::Subscription;
use crate::config::BroadcastApp;

/// It leaves its channels when it is dropped.
pub struct PusherSocket {
    pub id: Arc<str>,
    /// Its id is known to nobody, and it has no topics.
    pub subscription: Subscription,
}

impl PusherSocket {
    /// Returns the application, if `key` is the site's. A change of that closes the socket.
    pub fn admit(&self, key: &str) -> Option<Arc<BroadcastApp>> {
        let mut topics = self.subscription.hub().topics.lock();
        let app = topics.app.clone().filter(|it| it.key == key)?;
        (topics.channels).open(self.id.clone(), self.subscription.inbox.clone());
        Some(app)
    }

    /// It needs no limit, since a client is not read until it has taken its answers.
    pub fn reply(&self, event: &str, channel: Option<&str>, data: &impl Serialize) {
        let message = protocol_event(event, channel, data);
        self.subscription.inbox.push(&message, usize::MAX);
    }

    /// After the replies that wait.
    pub fn close(&self, closing: Closing) {
        self.subscription.inbox.close(closing);
    }

    /// `user` is for a presence channel. The error is for the client.
    pub fn join(&self, channel: &str, user: Option<PresentUser>) -> Result<(), &'static str> {
        let topics = &mut *self.subscription.hub().topics.lock();
        (topics.channels).join(&self.id, channel, user, topics.delivery)
    }

    pub fn leave(&self, channel: &str) {
        let topics = &mut *self.subscription.hub().topics.lock();
        topics.channels.leave(&self.id, channel, topics.delivery);
    }

    pub fn sign_in(&self, user: Arc<str>) {
        let mut topics = self.subscription.hub().topics.lock();
        if let Some(subscriber) = topics.channels.sockets.get_mut(&self.id) {
            subscriber.user = Some(user);
        }
    }

    /// `None` unless it has joined. For a presence channel, it then holds the user's id.
    pub fn membership(&self, channel: &str) -> Option<Option<Arc<str>>> {
        let topics = self.subscription.hub().topics.lock();
        let subscriber = topics.channels.sockets.get(&self.id)?;
        subscriber.channels.get(channel).cloned()
    }
}

impl Drop for PusherSocket {
    fn drop(&mut self) {
        let topics = &mut *self.subscription.hub().topics.lock();
        topics.channels.close(&self.id, topics.delivery);
    }
}

impl Hub {
    pub fn broadcast_app(&self) -> Option<Arc<BroadcastApp>> {
        self.topics.lock().app.clone()
    }

    /// Publishes the event to its channel's topic, but not to the Pusher socket `except`.
    pub fn broadcast(&self, event: &PusherEvent, except: Option<&str>) {
        let order = TopicOrder::Publish {
            topic: event.channel.unwrap_or_default(),
            data: &event.encode(),
            is_binary: false,
        };
        self.carry_out(&order, except, None);
    }

    /// Closes the Pusher sockets that have signed in as this user, or are present as it.
    pub fn terminate(&self, user: &str) {
        let topics = &mut *self.topics.lock();
        (topics.channels).dismiss(Some(user), Closing::TERMINATED, topics.delivery);
        self.tell_others(&News::Terminate { user });
    }

    pub fn occupancy(&self, channel: &str) -> Occupancy {
        let topics = self.topics.lock();
        let channel = topics.channels.by_name.get(channel);
        channel.map(|it| it.occupancy()).unwrap_or_default()
    }

    pub fn occupied_channels(&self, prefix: &str) -> Vec<(Arc<str>, Occupancy)> {
        let topics = self.topics.lock();
        let channels = (topics.channels.by_name.iter()).filter(|it| it.0.starts_with(prefix));
        (channels.map(|(name, it)| (name.clone(), it.occupancy()))).collect()
    }

    pub fn users_of(&self, channel: &str) -> Vec<Arc<str>> {
        let topics = self.topics.lock();
        let channel = topics.channels.by_name.get(channel).into_iter();
        channel.flat_map(|it| it.roster.ids()).cloned().collect()
    }
}
