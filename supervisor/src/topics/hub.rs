//! One site's topics: how connections join and leave them, and what orders do to them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use shm_proto::realtime::TopicOrder;

use super::channels::Channels;
use super::history::History;
use super::inbox::{Deliverer, TopicInbox};
use super::message::{Closing, Message};
use super::news::News;
use super::outbox::SiteOutbox;
use super::pacer::Pacer;
use super::table::{TopicMember, Topics};
use crate::config::RealtimeSettings;
use crate::disk::Budget;
use crate::telemetry::metrics::Metrics;

pub struct Hub {
    /// A message is handed out under this lock, so all its subscribers see one order.
    pub(super) topics: Mutex<Topics>,
    /// `None` for a server that is alone.
    outbox: Option<SiteOutbox>,
    /// One for each open connection.
    pub(super) places: Budget,
    /// For the large messages that clients are in the middle of sending.
    pub message_memory: Budget,
    pacer: Arc<Pacer>,
}

/// A whole replay must leave room in the backlog, or the next message would close its stream.
fn replay_bytes(settings: &RealtimeSettings) -> usize {
    (settings.event_stream_replay_bytes).min(settings.realtime_max_backlog_bytes / 2)
}

impl Hub {
    pub(super) fn new(
        [places, message_memory]: [Budget; 2],
        outbox: Option<SiteOutbox>,
        settings: &RealtimeSettings,
        metrics: &'static Metrics,
    ) -> Arc<Self> {
        let backlog_bytes = settings.realtime_max_backlog_bytes;
        let topics = Topics {
            members: HashMap::new(),
            subscribers: HashMap::new(),
            channels: Channels {
                outbox: outbox.clone(),
                ..Channels::default()
            },
            app: settings.broadcast_app().map(Arc::new),
            history: History::new(),
            delivery: Deliverer {
                backlog_bytes,
                metrics,
            },
            max_message_bytes: settings.realtime_max_message_bytes,
            replay_bytes: replay_bytes(settings),
            is_shut_down: false,
        };
        Arc::new(Self {
            topics: topics.into(),
            outbox,
            places,
            message_memory,
            pacer: Arc::default(),
        })
    }

    pub(super) fn configure(&self, settings: &RealtimeSettings, metrics: &'static Metrics) {
        let topics = &mut *self.topics.lock();
        topics.delivery.backlog_bytes = settings.realtime_max_backlog_bytes;
        topics.delivery.metrics = metrics;
        topics.max_message_bytes = settings.realtime_max_message_bytes;
        topics.replay_bytes = replay_bytes(settings);
        let app = settings.broadcast_app().map(Arc::new);
        // A secret is changed because it has leaked, and any subscription may then be forged.
        if app != topics.app {
            topics.app = app;
            (topics.channels).dismiss(None, Closing::NEW_CREDENTIALS, topics.delivery);
        }
    }

    /// Does nothing on a server that is alone.
    pub fn tell_others(&self, news: &News) {
        self.outbox.iter().for_each(|it| it.tell(news));
    }

    pub fn metrics(&self) -> &'static Metrics {
        self.topics.lock().delivery.metrics
    }

    pub fn has_room(&self) -> bool {
        self.places.lease().try_grow(1)
    }

    /// Closes every connection, and any that opens later.
    pub(super) fn shut_down(&self) {
        let topics = &mut *self.topics.lock();
        topics.is_shut_down = true;
        (topics.members.values()).for_each(|it| it.inbox.close(Closing::GOING_AWAY));
        (topics.channels).dismiss(None, Closing::GOING_AWAY, topics.delivery);
    }

    /// Returns the new member's inbox, and whether its replay has everything since `resume_after`.
    /// `None` if the id is taken.
    pub(super) fn join(
        &self,
        connection: Arc<str>,
        names: &[&str],
        resume_after: Option<u64>,
    ) -> Option<(Arc<TopicInbox>, bool)> {
        let topics = &mut *self.topics.lock();
        if topics.members.contains_key(&connection) {
            return None;
        }
        let inbox = TopicInbox::new(self.pacer.clone());
        let member = TopicMember {
            inbox: inbox.clone(),
            topics: HashSet::new(),
        };
        topics.members.insert(connection.clone(), member);
        topics.subscribe(&connection, names);
        let is_whole = resume_after.is_none_or(|id| {
            let ((missed, is_whole), own) =
                (topics.history.after(id), &topics.members[&connection]);
            let missed = missed.filter(|it| own.topics.contains(&*it.topic));
            missed.for_each(|it| _ = inbox.push(it, usize::MAX));
            is_whole
        });
        if topics.is_shut_down {
            inbox.close(Closing::GOING_AWAY);
        }
        Some((inbox, is_whole))
    }

    pub(super) fn leave(&self, connection: &str) {
        let mut topics = self.topics.lock();
        let member = topics.members.remove(connection);
        for topic in member.iter().flat_map(|it| &it.topics) {
            topics.unsubscribe(connection, topic);
        }
    }

    pub(super) fn position(&self) -> u64 {
        self.topics.lock().history.position()
    }

    /// Returns the number of connections that it has reached. An order for one that has closed does
    /// nothing, and so does `Open`, which needs a request.
    pub fn obey(&self, order: &TopicOrder) -> usize {
        self.carry_out(order, None, None)
    }

    /// `foreign_id` comes with another server's order. One of our own is passed on, unless it is
    /// for a connection that is here.
    pub(super) fn carry_out(
        &self,
        order: &TopicOrder,
        except: Option<&str>,
        foreign_id: Option<u64>,
    ) -> usize {
        let (target, data) = match *order {
            TopicOrder::Open { .. } => return 0,
            TopicOrder::Publish { topic, data, .. } => (topic, Bytes::copy_from_slice(data)),
            TopicOrder::Subscribe { connection, .. }
            | TopicOrder::Unsubscribe { connection, .. }
            | TopicOrder::Disconnect { connection, .. } => (connection, Bytes::new()),
        };
        let mut topics = self.topics.lock();
        let id = match foreign_id {
            Some(id) => topics.history.adopt_id(id),
            None => topics.history.next_id(),
        };
        // Under the lock, so that the others see this server's orders in its own order.
        if let (Some(outbox), None) = (&self.outbox, foreign_id)
            && !topics.members.contains_key(target)
        {
            let order = order.clone();
            outbox.tell(&News::Order { order, id, except });
        }
        match order {
            TopicOrder::Open { .. } => {}
            &TopicOrder::Publish { is_binary, .. } => {
                let published = &topics.delivery.metrics.realtime_published_total;
                published.inc_by(foreign_id.is_none().into());
                let message = Message {
                    id,
                    topic: target.into(),
                    data,
                    is_binary,
                    as_event: Default::default(),
                };
                return topics.deliver(message.into(), except);
            }
            TopicOrder::Subscribe { topics: names, .. } => topics.subscribe(target, names),
            TopicOrder::Unsubscribe { topics: names, .. } => {
                (names.iter()).for_each(|name| topics.unsubscribe(target, name));
            }
            &TopicOrder::Disconnect { code, reason, .. } => {
                if let Some(member) = topics.members.get(target) {
                    let reason = reason.to_owned().into();
                    member.inbox.close(Closing { code, reason });
                }
            }
        }
        1
    }
}
