//! The JSON in which Pusher clients get their events, and the names of their channels.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::message::Message;

pub const MAX_NAME_BYTES: usize = 200;
pub const MAX_USER_ID_BYTES: usize = 128;
/// Of what the application signs about a user.
pub const MAX_USER_BYTES: usize = 8 * 1024;

#[derive(Serialize)]
pub struct PusherEvent<'a> {
    pub event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<&'a str>,
}

impl PusherEvent<'_> {
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// One of the protocol's own events. Their data is JSON within a string, but for the errors'.
pub(super) fn protocol_event(
    event: &str,
    channel: Option<&str>,
    data: &impl Serialize,
) -> Arc<Message> {
    let data = match event.ends_with("error") {
        true => to_raw_value(data),
        false => serde_json::to_string(data).and_then(|it| to_raw_value(&it)),
    };
    let event = PusherEvent {
        event,
        channel,
        data: data.as_deref().ok(),
        user_id: None,
    };
    Arc::new(Message {
        id: 0,
        topic: "".into(),
        data: event.encode().into(),
        is_binary: false,
        as_event: Default::default(),
    })
}

/// serde would also fill a struct from an array.
pub fn from_json_object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, String> {
    match json.trim_ascii_start() {
        [b'{', ..] => serde_json::from_slice(json).map_err(|it| it.to_string()),
        _ => Err("expected a JSON object".into()),
    }
}

/// Anyone may subscribe to a public channel, so Pusher clients get only what is meant for them.
pub(super) fn is_for_pusher(message: &Message) -> bool {
    #[derive(Deserialize)]
    struct Addressed<'a> {
        #[serde(borrow, rename = "event")]
        _event: Cow<'a, str>,
        #[serde(borrow)]
        channel: Cow<'a, str>,
    }
    !message.is_binary
        && from_json_object(&message.data).is_ok_and(|it: Addressed| *it.channel == *message.topic)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChannelKind<'a> {
    Public,
    /// An encrypted one too, since only the application and its clients have the keys.
    Private,
    Presence,
    /// For the sockets that have signed in with this id.
    OfUser(&'a str),
}

impl<'a> ChannelKind<'a> {
    /// `None` for a name that no channel may have.
    pub fn of(name: &'a str) -> Option<Self> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-=@,.;".contains(&byte);
        Some(match name.strip_prefix("#server-to-user-") {
            _ if !(1..=MAX_NAME_BYTES).contains(&name.len()) => return None,
            Some(user) => Self::OfUser(user),
            None if !name.bytes().all(is_allowed) => return None,
            None if name.starts_with("private-") => Self::Private,
            None if name.starts_with("presence-") => Self::Presence,
            None => Self::Public,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn fuzz_only_an_event_that_names_its_topic_is_for_pusher() {
        let pieces = [
            r#"{"event":"e","channel":"a"}"#,
            r#"{"event":"e","#,
            r#"{"data":{"channel":"a"},"#,
            r#""channel":"a"}"#,
            r#""channel":"b"}"#,
            r#""channel":"a","#,
            r#""event":1}"#,
            r#"["e","a"]"#,
            " ",
        ];
        fuzz::check(3000, &pieces, |input| {
            let is_accepted = is_for_pusher(&Message {
                id: 1,
                topic: "a".into(),
                data: input.to_vec().into(),
                is_binary: false,
                as_event: Default::default(),
            });
            // What is skipped may be too deep or too large for a `Value`.
            if is_accepted && let Ok(json) = serde_json::from_slice::<Value>(input) {
                assert!(json["event"].is_string() && json["channel"] == "a");
            }
            is_accepted
        });
    }
}
