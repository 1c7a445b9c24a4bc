//! `OxPHP\WebSocket\Event`: the message or the close for which a script runs.

use php_sapi::extension::{Call, Class, Declarations, Result, Value};
use shm_proto::realtime::{SocketEvent, SocketRequest};
use shm_proto::request::Request;

use crate::channel::with_exchange;

static EVENT: Class = Class::named(r"OxPHP\WebSocket\Event");

fn current(_: &Call) -> Result<Option<Value>> {
    let encoded = with_exchange(|it| it.has_client().then(|| it.encoded())).flatten();
    let encoded = encoded.unwrap_or_default();
    let head = Request::decode(&encoded).unwrap_or_default().head;
    let Some(SocketRequest::Event {
        kind,
        connection,
        context,
    }) = SocketRequest::decode(head.socket)
    else {
        return Ok(None);
    };
    let mut data = vec![0; head.body_len as usize];
    with_exchange(|exchange| exchange.read_body(0, &mut data));
    let (name, is_binary, code) = match kind {
        SocketEvent::Message { is_binary } => ("message", is_binary, 0),
        SocketEvent::Close { code } => ("close", false, code),
    };
    let event = EVENT.instantiate()?;
    event.init_property("type", name)?;
    event.init_property("data", data)?;
    event.init_property("binary", is_binary)?;
    event.init_property("connection", connection)?;
    event.init_property("context", context)?;
    event.init_property("code", i64::from(code))?;
    Ok(Some(event))
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&EVENT).is_final())
        .readonly_string("type")
        .readonly_string("data")
        .readonly_bool("binary")
        .readonly_string("connection")
        .readonly_string("context")
        .readonly_int("code")
        .declare();
    api.function(r"oxphp_websocket_event(): ?OxPHP\WebSocket\Event", current);
}
