//! What a Pusher client may ask for. A refusal leaves its connection open.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::signatures::is_authorised;
use crate::config::{BroadcastApp, RealtimeSettings};
use crate::realtime::rate::PerSecond;
use crate::topics::{
    ChannelKind, MAX_NAME_BYTES, MAX_USER_BYTES, MAX_USER_ID_BYTES, PresentUser, PusherEvent,
    PusherSocket, from_json_object,
};

/// No script sees a client event, so these keep one member from swamping the others.
const MAX_EVENT_BYTES: usize = 32 * 1024;
const MAX_EVENTS_A_SECOND: u32 = 100;

const UNAUTHORISED: u16 = 4009;
const EVENT_REFUSED: u16 = 4301;

#[derive(Deserialize)]
struct ClientMessage<'a> {
    event: String,
    channel: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

/// The data of `pusher:subscribe`, `pusher:unsubscribe` and `pusher:signin`.
#[derive(Deserialize)]
struct Claim {
    #[serde(default)]
    channel: String,
    auth: Option<String>,
    channel_data: Option<String>,
    user_data: Option<String>,
}

/// The protocol's code, if it has one for this, and the text.
type Objection = (Option<u16>, &'static str);

const MALFORMED: Objection = (None, "The message is not an event of the protocol");

pub(super) struct PusherClient<'a> {
    socket: &'a PusherSocket,
    app: Arc<BroadcastApp>,
    signed_in: Option<PresentUser>,
    max_event_bytes: usize,
    client_events: PerSecond,
}

/// `id_field` differs between a presence channel and a sign-in.
fn parse_user(signed: &str, id_field: &str) -> Result<PresentUser, &'static str> {
    type Fields<'a> = std::collections::HashMap<String, &'a RawValue>;
    if signed.len() > MAX_USER_BYTES {
        return Err("The user's data has over 8 KiB");
    }
    let fields: Fields = from_json_object(signed.as_bytes()).unwrap_or_default();
    let id = match fields
        .get(id_field)
        .map(|it| serde_json::from_str(it.get()))
    {
        Some(Ok(Value::String(id))) => id,
        Some(Ok(Value::Number(id))) => id.to_string(),
        _ => String::new(),
    };
    if !(1..=MAX_USER_ID_BYTES).contains(&id.len()) {
        return Err("The user's data needs an id of 1 to 128 bytes");
    }
    let info = fields.get("user_info").copied().unwrap_or(RawValue::NULL);
    Ok(PresentUser {
        id: id.into(),
        info: info.to_owned(),
    })
}

impl<'a> PusherClient<'a> {
    pub(super) fn new(
        socket: &'a PusherSocket,
        app: Arc<BroadcastApp>,
        settings: &RealtimeSettings,
    ) -> Self {
        Self {
            socket,
            app,
            signed_in: None,
            max_event_bytes: MAX_EVENT_BYTES.min(settings.realtime_max_message_bytes),
            client_events: PerSecond::new(),
        }
    }

    pub(super) fn handle(&mut self, message: &[u8]) {
        if let Err((code, message)) = self.try_to_handle(message) {
            let error = json!({ "code": code, "message": message });
            self.socket.reply("pusher:error", None, &error);
        }
    }

    fn try_to_handle(&mut self, bytes: &[u8]) -> Result<(), Objection> {
        let message: ClientMessage = from_json_object(bytes).map_err(|_| MALFORMED)?;
        let claim = || {
            // Some clients send it as JSON within a string.
            let data = message.data.ok_or(MALFORMED)?.get();
            let inner = serde_json::from_str::<String>(data);
            from_json_object::<Claim>(inner.as_deref().unwrap_or(data).as_bytes())
                .map_err(|_| MALFORMED)
        };
        match message.event.as_str() {
            "pusher:ping" => self.socket.reply("pusher:pong", None, &json!({})),
            "pusher:pong" => {}
            "pusher:subscribe" => self.subscribe(&claim()?)?,
            "pusher:unsubscribe" => self.socket.leave(&claim()?.channel),
            "pusher:signin" => (self.sign_in(claim()?)).map_err(|it| (Some(UNAUTHORISED), it))?,
            event if event.starts_with("client-") => {
                (self.pass_on(&message, bytes.len())).map_err(|it| (Some(EVENT_REFUSED), it))?;
            }
            _ => return Err(MALFORMED),
        }
        Ok(())
    }

    fn is_signed(&self, text: &str, claim: &Claim) -> bool {
        let text = format!("{}:{text}", self.socket.id);
        (claim.auth.as_ref()).is_some_and(|auth| is_authorised(&self.app, &text, auth))
    }

    fn subscribe(&self, claim: &Claim) -> Result<(), Objection> {
        let channel = &claim.channel;
        let kind = ChannelKind::of(channel).ok_or((None, "No channel can have this name"))?;
        let (kind, status, error) = match self.authorise(kind, claim) {
            Err(error) => ("AuthError", 401, error),
            Ok(user) => match self.socket.join(channel, user) {
                Err(error) => ("LimitReached", 429, error),
                Ok(()) => return Ok(()),
            },
        };
        let error = json!({ "type": kind, "status": status, "error": error });
        (self.socket).reply("pusher:subscription_error", Some(channel), &error);
        Ok(())
    }

    /// Returns the user, for a presence channel.
    fn authorise(
        &self,
        kind: ChannelKind,
        claim: &Claim,
    ) -> Result<Option<PresentUser>, &'static str> {
        let data = claim.channel_data.as_deref().filter(|it| !it.is_empty());
        let signed = || Vec::from_iter([&*claim.channel].into_iter().chain(data)).join(":");
        match (kind, data, &self.signed_in) {
            (ChannelKind::Public, ..) => Ok(None),
            (ChannelKind::OfUser(id), _, Some(user)) if *user.id == *id => Ok(None),
            (ChannelKind::OfUser(_), ..) => Err("The connection has not signed in as this user"),
            _ if !self.is_signed(&signed(), claim) => Err("The signature is wrong"),
            (ChannelKind::Private, ..) => Ok(None),
            (ChannelKind::Presence, Some(data), _) => parse_user(data, "user_id").map(Some),
            (ChannelKind::Presence, None, Some(user)) => Ok(Some(user.clone())),
            (ChannelKind::Presence, None, None) => Err("channel_data is missing"),
        }
    }

    fn sign_in(&mut self, claim: Claim) -> Result<(), &'static str> {
        let data = claim.user_data.as_deref().unwrap_or_default();
        if !self.is_signed(&format!(":user::{data}"), &claim) {
            return Err("The signature is wrong");
        }
        let user = parse_user(data, "id")?;
        // It would keep the first user's events, and escape the termination of their connections.
        if self.signed_in.as_ref().is_some_and(|it| it.id != user.id) {
            return Err("The connection has signed in as another user");
        }
        self.socket.sign_in(user.id.clone());
        self.signed_in = Some(user);
        (self.socket).reply("pusher:signin_success", None, &json!({ "user_data": data }));
        Ok(())
    }

    fn pass_on(&mut self, message: &ClientMessage, len: usize) -> Result<(), &'static str> {
        let channel = message.channel.as_deref().unwrap_or_default();
        let user = match ChannelKind::of(channel) {
            Some(ChannelKind::Private | ChannelKind::Presence) => self.socket.membership(channel),
            _ => None,
        };
        let user = user.ok_or("Client events need a private or presence channel that is joined")?;
        if len > self.max_event_bytes || message.event.len() > MAX_NAME_BYTES {
            return Err("The client event is too big");
        }
        if self.client_events.count() > MAX_EVENTS_A_SECOND {
            return Err("There are too many client events in this second");
        }
        let event = PusherEvent {
            event: &message.event,
            channel: Some(channel),
            data: message.data,
            user_id: user.as_deref(),
        };
        (self.socket.subscription.hub()).broadcast(&event, Some(&self.socket.id));
        Ok(())
    }
}
