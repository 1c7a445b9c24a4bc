//! The events that the application sends through the HTTP API. A request is checked whole before
//! any of it is sent.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use shm_proto::realtime::is_connection_id;

use crate::topics::{ChannelKind, Hub, MAX_NAME_BYTES, Occupancy, PusherEvent, from_json_object};

/// Of channels for one event, and of events in one batch.
const MAX_AT_ONCE: usize = 100;

#[derive(Deserialize)]
struct Triggered<'a> {
    name: String,
    #[serde(borrow)]
    data: &'a RawValue,
    channel: Option<String>,
    #[serde(default)]
    channels: Vec<String>,
    socket_id: Option<String>,
    /// What the answer is to say about each channel.
    info: Option<String>,
}

#[derive(Deserialize)]
struct TriggeredBatch<'a> {
    #[serde(borrow)]
    batch: Vec<Triggered<'a>>,
}

impl Triggered<'_> {
    fn channels(&self) -> impl Iterator<Item = &str> {
        (self.channel.iter().chain(&self.channels)).map(String::as_str)
    }

    fn check(&self, max_channels: usize) -> Result<(), String> {
        let is_unfit = |name: &&str| ChannelKind::of(name).is_none() || is_connection_id(name);
        let is_reserved = self.name.starts_with("pusher:") || self.name.starts_with("pusher_");
        if is_reserved || !(1..=MAX_NAME_BYTES).contains(&self.name.len()) {
            Err("An event's name has 1 to 200 bytes, and does not start with pusher: or pusher_")?
        }
        if !(1..=max_channels).contains(&self.channels().count()) {
            Err(format!("An event needs 1 to {max_channels} channels"))?
        }
        if (self.socket_id.as_ref()).is_some_and(|it| it.len() > MAX_NAME_BYTES) {
            Err("socket_id is too long")?
        }
        (self.channels().find(is_unfit)).map_or(Ok(()), |name| {
            let name = shm_proto::spans::shorten(name.as_bytes(), 256);
            Err(format!("No channel can have the name {name:?}"))
        })
    }

    /// Returns what was asked about each channel.
    fn send(&self, hub: &Hub) -> Map<String, Value> {
        let mut answers = Map::new();
        for channel in self.channels() {
            let event = PusherEvent {
                event: &self.name,
                channel: Some(channel),
                data: Some(self.data),
                user_id: None,
            };
            hub.broadcast(&event, self.socket_id.as_deref());
            if let Some(info) = &self.info {
                let counts = counts(channel, hub.occupancy(channel), info);
                answers.insert(channel.into(), counts);
            }
        }
        answers
    }
}

/// Those that `info` lists. Only a presence channel has users.
pub(super) fn counts(channel: &str, occupancy: Occupancy, info: &str) -> Value {
    let count = |name| match name {
        "subscription_count" => Some((name, occupancy.sockets)),
        "user_count" if ChannelKind::of(channel)? == ChannelKind::Presence => {
            Some((name, occupancy.users))
        }
        _ => None,
    };
    info.split(',').map(str::trim).filter_map(count).collect()
}

pub(super) fn send_event(hub: &Hub, body: &[u8]) -> Result<Value, String> {
    let event: Triggered = from_json_object(body)?;
    event.check(MAX_AT_ONCE)?;
    let answers = event.send(hub);
    Ok((event.info).map_or(json!({}), |_| json!({ "channels": answers })))
}

pub(super) fn send_batch(hub: &Hub, body: &[u8]) -> Result<Value, String> {
    let TriggeredBatch { batch } = from_json_object(body)?;
    if batch.len() > MAX_AT_ONCE {
        return Err(format!("A batch has at most {MAX_AT_ONCE} events"));
    }
    batch.iter().try_for_each(|it| it.check(1))?;
    let send = |event: &Triggered| event.send(hub).into_values().next().unwrap_or(json!({}));
    let answers = Vec::from_iter(batch.iter().map(send));
    Ok(match batch.iter().any(|it| it.info.is_some()) {
        true => json!({ "batch": answers }),
        false => json!({}),
    })
}
