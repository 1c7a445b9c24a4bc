//! One site's topics: who subscribes to each, and what PHP's orders do to them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use shm_proto::realtime::{MAX_TOPICS, TopicOrder};

use super::history::History;
use super::inbox::Inbox;
use super::message::{Closing, Message};
use crate::config::RealtimeSettings;
use crate::disk::Budget;
use crate::telemetry::metrics::{Dropped, Metrics};

struct Member {
    inbox: Arc<Inbox>,
    topics: HashSet<Arc<str>>,
}

/// By the id of their connection.
type Subscribers = HashMap<Arc<str>, Arc<Inbox>>;

struct Topics {
    members: HashMap<Arc<str>, Member>,
    subscribers: HashMap<Arc<str>, Subscribers>,
    history: History,
    backlog_bytes: usize,
    replay_bytes: usize,
    metrics: &'static Metrics,
    is_shut_down: bool,
}

pub struct Hub {
    /// A message is handed out under this lock, so all its subscribers see one order.
    topics: Mutex<Topics>,
    /// One for each open connection.
    pub(super) places: Budget,
    /// For the large messages that clients are in the middle of sending.
    pub message_memory: Budget,
}

impl Topics {
    fn subscribe(&mut self, connection: &str, topics: &[&str]) {
        let Some(id) = (self.members.get_key_value(connection)).map(|(id, _)| id.clone()) else {
            return;
        };
        let member = self.members.get_mut(connection).expect("found above");
        for &topic in topics {
            if member.topics.len() == MAX_TOPICS && !member.topics.contains(topic) {
                self.metrics.dropped(Dropped::TooManyTopics);
                return member.inbox.close(Closing::TOO_MANY_TOPICS);
            }
            let known = self.subscribers.get_key_value(topic);
            let topic = known.map_or_else(|| topic.into(), |(name, _)| name.clone());
            member.topics.insert(topic.clone());
            (self.subscribers.entry(topic).or_default()).insert(id.clone(), member.inbox.clone());
        }
    }

    fn unsubscribe(&mut self, connection: &str, topic: &str) {
        if let Some(member) = self.members.get_mut(connection) {
            member.topics.remove(topic);
        }
        let Some(subscribers) = self.subscribers.get_mut(topic) else {
            return;
        };
        subscribers.remove(connection);
        match subscribers.len() {
            0 => _ = self.subscribers.remove(topic),
            // Each message visits the whole table.
            len if len < subscribers.capacity() / 8 => subscribers.shrink_to(len * 2),
            _ => {}
        }
    }

    /// Returns the number of recipients.
    fn deliver(&mut self, message: Arc<Message>) -> usize {
        let push = |inbox: &Arc<Inbox>| {
            if !inbox.push(&message, self.backlog_bytes) {
                self.metrics.dropped(Dropped::TooSlow);
            }
        };
        // Nobody else gets what is meant for one connection, not even by subscribing to its id.
        let count = match self.members.get(&*message.topic) {
            Some(member) => std::iter::once(&member.inbox).map(push).count(),
            None => {
                let subscribers = self.subscribers.get(&*message.topic).into_iter();
                let count = subscribers.flat_map(HashMap::values).map(push).count();
                self.history.record(message, self.replay_bytes);
                count
            }
        };
        self.metrics.realtime_published_total.inc();
        self.metrics.realtime_deliveries_total.inc_by(count as u64);
        count
    }
}

impl Hub {
    pub(super) fn new(
        [places, message_memory]: [Budget; 2],
        settings: &RealtimeSettings,
        metrics: &'static Metrics,
    ) -> Arc<Self> {
        let topics = Topics {
            members: HashMap::new(),
            subscribers: HashMap::new(),
            history: History::new(),
            backlog_bytes: settings.realtime_max_backlog_bytes,
            replay_bytes: settings.event_stream_replay_bytes,
            metrics,
            is_shut_down: false,
        };
        Arc::new(Self {
            topics: topics.into(),
            places,
            message_memory,
        })
    }

    pub(super) fn configure(&self, settings: &RealtimeSettings, metrics: &'static Metrics) {
        let mut topics = self.topics.lock();
        topics.backlog_bytes = settings.realtime_max_backlog_bytes;
        topics.replay_bytes = settings.event_stream_replay_bytes;
        topics.metrics = metrics;
    }

    pub fn metrics(&self) -> &'static Metrics {
        self.topics.lock().metrics
    }

    pub fn has_room(&self) -> bool {
        self.places.lease().try_grow(1)
    }

    /// Closes every connection, and any that opens later.
    pub(super) fn shut_down(&self) {
        let mut topics = self.topics.lock();
        topics.is_shut_down = true;
        (topics.members.values()).for_each(|it| it.inbox.close(Closing::GOING_AWAY));
    }

    /// Returns the new member's inbox, and whether its replay has everything since `resume_after`.
    /// `None` if the id is taken.
    pub(super) fn join(
        &self,
        connection: Arc<str>,
        names: &[&str],
        resume_after: Option<u64>,
    ) -> Option<(Arc<Inbox>, bool)> {
        let topics = &mut *self.topics.lock();
        if topics.members.contains_key(&connection) {
            return None;
        }
        let inbox = Arc::<Inbox>::default();
        let member = Member {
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

    /// An id that lies after every message so far, and before every later one.
    pub(super) fn next_id(&self) -> u64 {
        self.topics.lock().history.next_id()
    }

    /// Returns the number of connections that it has reached. An order for one that has closed does
    /// nothing, and so does `Open`, which needs a request.
    pub fn obey(&self, order: &TopicOrder) -> usize {
        match *order {
            TopicOrder::Open { .. } => return 0,
            TopicOrder::Publish {
                topic,
                data,
                is_binary,
            } => {
                let (topic, data) = (topic.into(), Bytes::copy_from_slice(data));
                let mut topics = self.topics.lock();
                let message = Message {
                    id: topics.history.next_id(),
                    topic,
                    data,
                    is_binary,
                    as_event: Default::default(),
                };
                return topics.deliver(message.into());
            }
            TopicOrder::Subscribe {
                connection,
                ref topics,
            } => self.topics.lock().subscribe(connection, topics),
            TopicOrder::Unsubscribe {
                connection,
                topics: ref names,
            } => {
                let mut topics = self.topics.lock();
                (names.iter()).for_each(|name| topics.unsubscribe(connection, name));
            }
            TopicOrder::Disconnect {
                connection,
                code,
                reason,
            } => {
                if let Some(member) = self.topics.lock().members.get(connection) {
                    let reason = reason.to_owned().into();
                    member.inbox.close(Closing { code, reason });
                }
            }
        }
        1
    }
}
