//! One site's Pusher sockets and their channels. A socket's id means something only here, so it can
//! be neither a topic nor a connection's id.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::channel::Channel;
use super::inbox::{Deliverer, TopicInbox, remove_subscriber};
use super::message::Closing;
use super::news::News;
use super::outbox::SiteOutbox;
use super::pusher_event::{ChannelKind, protocol_event};
use super::roster::PresentUser;
use shm_proto::realtime::MAX_TOPICS;

/// These need nobody's signature.
const MAX_PUBLIC_CHANNELS: usize = 100;

pub(super) struct Subscriber {
    inbox: Arc<TopicInbox>,
    /// Who has signed in.
    pub(super) user: Option<Arc<str>>,
    /// For a presence channel, as whom it has joined.
    pub(super) channels: HashMap<Arc<str>, Option<Arc<str>>>,
    public_channels: usize,
}

#[derive(Default)]
pub(super) struct Channels {
    pub(super) sockets: HashMap<Arc<str>, Subscriber>,
    /// Only those that are in use on some server.
    pub(super) by_name: HashMap<Arc<str>, Channel>,
    /// The channels whose number of sockets has changed, with the one that the others know.
    pub(super) untold: HashMap<Arc<str>, usize>,
    pub(super) outbox: Option<SiteOutbox>,
}

fn is_public(name: &str) -> usize {
    (ChannelKind::of(name) == Some(ChannelKind::Public)).into()
}

impl Channels {
    pub(super) fn open(&mut self, socket: Arc<str>, inbox: Arc<TopicInbox>) {
        let subscriber = Subscriber {
            inbox,
            user: None,
            channels: HashMap::new(),
            public_channels: 0,
        };
        self.sockets.insert(socket, subscriber);
    }

    /// Also confirms it to the client, ahead of the channel's next event. The error is for the client.
    pub(super) fn join(
        &mut self,
        socket: &Arc<str>,
        name: &str,
        user: Option<PresentUser>,
        by: Deliverer,
    ) -> Result<(), &'static str> {
        let subscriber = (self.sockets.get_mut(socket)).ok_or("The connection is closing")?;
        let (inbox, known) = (subscriber.inbox.clone(), self.by_name.get_key_value(name));
        if !subscriber.channels.contains_key(name) {
            if subscriber.channels.len() == MAX_TOPICS
                || subscriber.public_channels + is_public(name) > MAX_PUBLIC_CHANNELS
            {
                return Err("The connection has too many channels");
            }
            if (known.zip(user.as_ref()))
                .is_some_and(|(it, user)| !it.1.roster.has_room(user, false))
            {
                return Err("The channel has too many members");
            }
            let name = known.map_or_else(|| name.into(), |(name, _)| name.clone());
            subscriber.public_channels += is_public(&name);
            (subscriber.channels).insert(name.clone(), user.as_ref().map(|it| it.id.clone()));
            let channel = self.by_name.entry(name.clone()).or_default();
            if let Some(user) = &user {
                let announcement = channel.roster.add(&name, user.clone(), None);
                channel.announce(announcement, by);
            }
            channel.sockets.insert(socket.clone(), inbox.clone());
            let count = channel.sockets.len();
            if let Some(user) =
                (user.as_ref()).filter(|it| channel.roster.sockets_here(&it.id) == 1)
            {
                self.tell_member(&name, &user.id, Some(user.info.get()));
            }
            self.note_count(&name, count - 1, count);
        }
        let event = "pusher_internal:subscription_succeeded";
        let confirmation = match user.and(self.by_name.get(name)) {
            Some(channel) => protocol_event(event, Some(name), &channel.roster.list()),
            None => protocol_event(event, Some(name), &json!({})),
        };
        by.push(&inbox, &confirmation);
        Ok(())
    }

    pub(super) fn leave(&mut self, socket: &str, name: &str, by: Deliverer) {
        if let Some(subscriber) = self.sockets.get_mut(socket)
            && let Some((name, user)) = subscriber.channels.remove_entry(name)
        {
            subscriber.public_channels -= is_public(&name);
            self.vacate(socket, &name, user, by);
        }
    }

    pub(super) fn close(&mut self, socket: &str, by: Deliverer) {
        let subscriber = self.sockets.remove(socket);
        for (name, user) in subscriber.into_iter().flat_map(|it| it.channels) {
            self.vacate(socket, &name, user, by);
        }
    }

    /// They leave their channels at once, however long their clients take to answer the close.
    pub(super) fn dismiss(&mut self, user: Option<&str>, closing: Closing, by: Deliverer) {
        let is_meant = |it: &Subscriber| {
            let mut ids = it.channels.values().chain([&it.user]);
            user.is_none() || ids.any(|id| id.as_deref() == user)
        };
        let mut dismissed = Vec::new();
        for (socket, subscriber) in self.sockets.iter().filter(|(_, it)| is_meant(it)) {
            subscriber.inbox.close(closing.clone());
            dismissed.push(socket.clone());
        }
        dismissed.iter().for_each(|it| self.close(it, by));
    }

    fn vacate(&mut self, socket: &str, name: &Arc<str>, user: Option<Arc<str>>, by: Deliverer) {
        let Some(channel) = self.by_name.get_mut(name) else {
            return;
        };
        remove_subscriber(&mut channel.sockets, socket);
        let announcement = (user.as_ref()).and_then(|id| channel.roster.remove(name, id, None));
        channel.announce(announcement, by);
        let count = channel.sockets.len();
        if let Some(user) = user.filter(|id| channel.roster.sockets_here(id) == 0) {
            self.tell_member(name, &user, None);
        }
        self.note_count(name, count + 1, count);
        self.drop_if_empty(name);
    }

    pub(super) fn drop_if_empty(&mut self, name: &str) {
        if self.by_name.get(name).is_some_and(Channel::is_empty) {
            self.by_name.remove(name);
            if self.by_name.len() < self.by_name.capacity() / 8 {
                self.by_name.shrink_to(self.by_name.len() * 2);
            }
        }
    }

    pub(super) fn tell_member(&self, channel: &str, user: &str, info: Option<&str>) {
        if let Some(outbox) = &self.outbox {
            outbox.tell(&News::Member {
                channel,
                user,
                info,
            });
        }
    }

    /// Counts are told now and then, so that clients who come and go cannot flood the outbox.
    fn note_count(&mut self, name: &Arc<str>, before: usize, now: usize) {
        if self.outbox.is_some() && *self.untold.entry(name.clone()).or_insert(before) == now {
            self.untold.remove(name);
        }
    }
}
