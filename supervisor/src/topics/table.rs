//! Who subscribes to each of a site's topics, and the handing out of a message.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use shm_proto::realtime::{MAX_TOPICS, is_connection_id};

use super::channels::Channels;
use super::history::History;
use super::inbox::{Deliverer, Subscribers, TopicInbox, remove_subscriber};
use super::message::{Closing, Message};
use super::pusher_event::is_for_pusher;
use crate::config::BroadcastApp;
use crate::telemetry::metrics::Dropped;

pub(super) struct TopicMember {
    pub(super) inbox: Arc<TopicInbox>,
    pub(super) topics: HashSet<Arc<str>>,
}

pub(super) struct Topics {
    pub(super) members: HashMap<Arc<str>, TopicMember>,
    pub(super) subscribers: HashMap<Arc<str>, Subscribers>,
    pub(super) channels: Channels,
    pub(super) app: Option<Arc<BroadcastApp>>,
    pub(super) history: History,
    pub(super) delivery: Deliverer,
    pub(super) max_message_bytes: usize,
    pub(super) replay_bytes: usize,
    pub(super) is_shut_down: bool,
}

impl Topics {
    pub(super) fn subscribe(&mut self, connection: &str, topics: &[&str]) {
        let Some(id) = (self.members.get_key_value(connection)).map(|(id, _)| id.clone()) else {
            return;
        };
        let member = self.members.get_mut(connection).expect("found above");
        for &topic in topics {
            if member.topics.len() == MAX_TOPICS && !member.topics.contains(topic) {
                self.delivery.metrics.dropped(Dropped::TooManyTopics);
                return member.inbox.close(Closing::TOO_MANY_TOPICS);
            }
            let known = self.subscribers.get_key_value(topic);
            let topic = known.map_or_else(|| topic.into(), |(name, _)| name.clone());
            member.topics.insert(topic.clone());
            (self.subscribers.entry(topic).or_default()).insert(id.clone(), member.inbox.clone());
        }
    }

    pub(super) fn unsubscribe(&mut self, connection: &str, topic: &str) {
        if let Some(member) = self.members.get_mut(connection) {
            member.topics.remove(topic);
        }
        let Some(subscribers) = self.subscribers.get_mut(topic) else {
            return;
        };
        remove_subscriber(subscribers, connection);
        if subscribers.is_empty() {
            self.subscribers.remove(topic);
        }
    }

    /// Returns the number of recipients.
    pub(super) fn deliver(&mut self, message: Arc<Message>, except: Option<&str>) -> usize {
        let (by, topic) = (self.delivery, &*message.topic);
        let push = |inbox: &Arc<TopicInbox>| by.push(inbox, &message);
        // Nobody else gets what is meant for one connection, not even by subscribing to its id.
        let count = if is_connection_id(topic) {
            let member = self.members.get(topic).into_iter();
            member.map(|it| push(&it.inbox)).count()
        } else {
            let subscribers = self.subscribers.get(topic).into_iter();
            let channel = (self.channels.by_name.get(topic))
                .filter(|it| !it.sockets.is_empty() && is_for_pusher(&message));
            let count = subscribers.flat_map(Subscribers::values).map(push).count()
                + channel.map_or(0, |it| it.send(&message, except, by));
            self.history.record(message, self.replay_bytes);
            count
        };
        by.metrics.realtime_deliveries_total.inc_by(count as u64);
        count
    }
}
