//! The functions that turn a request into a WebSocket or an event stream.

use php_sapi::extension::{
    Array, Call, Declarations, LOGIC_EXCEPTION, RUNTIME_EXCEPTION, Result, VALUE_ERROR,
};
use shm_proto::realtime::{SocketRequest, TopicOrder};

use super::arguments::{text, topics};
use crate::channel::{Exchange, with_exchange};

/// From the kernel, since a snapshot restore would repeat a generator of ours.
fn new_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| RUNTIME_EXCEPTION.throw(error.to_string()))?;
    Ok(shm_proto::realtime::connection_id(bytes))
}

fn holds(condition: impl FnOnce(&Exchange) -> bool) -> bool {
    with_exchange(|exchange| exchange.has_client() && condition(exchange)) == Some(true)
}

fn open(
    call: &Call,
    context: &[u8],
    protocol: Option<&str>,
    resume_after: Option<u64>,
) -> Result<String> {
    let id = new_id()?;
    let order = TopicOrder::Open {
        connection: &id,
        topics: topics(call.arg::<&Array>(0).iter().map(|(_, topic)| topic))?,
        context,
        protocol,
        resume_after,
    };
    order.check(0).map_err(|it| VALUE_ERROR.throw(it))?;
    match with_exchange(|exchange| exchange.hand_over(&order)) {
        Some(Err(problem)) => Err(LOGIC_EXCEPTION.throw(problem)),
        _ => Ok(id),
    }
}

fn is_offered(exchange: &Exchange, protocol: &str) -> bool {
    let offered = exchange.request().headers.get(b"sec-websocket-protocol");
    let mut offered = offered.unwrap_or_default().split(|&byte| byte == b',');
    !protocol.is_empty() && offered.any(|it| it.trim_ascii() == protocol.as_bytes())
}

fn accept(call: &Call) -> Result<String> {
    if !holds(|it| it.socket_request() == Some(SocketRequest::Upgrade)) {
        return Err(LOGIC_EXCEPTION.throw("This request does not ask for a WebSocket"));
    }
    let protocol = call.arg::<Option<&[u8]>>(2);
    let protocol = protocol.map(|it| text(it, "The protocol")).transpose()?;
    if protocol.is_some_and(|protocol| !holds(|it| is_offered(it, protocol))) {
        return Err(VALUE_ERROR.throw("The client has not offered this protocol"));
    }
    open(call, call.arg(1), protocol, None)
}

fn last_event_id(exchange: &mut Exchange) -> Option<u64> {
    let id = exchange.request().headers.get(b"last-event-id")?;
    str::from_utf8(id).ok()?.parse().ok()
}

fn event_stream(call: &Call) -> Result<String> {
    if !holds(|it| it.socket_request().is_none()) {
        return Err(LOGIC_EXCEPTION.throw("Only an ordinary request can become an event stream"));
    }
    open(call, b"", None, with_exchange(last_event_id).flatten())
}

pub(super) fn declare(api: &Declarations) {
    api.function(
        "oxphp_websocket_accept(array $topics = [], string $context = '', ?string $protocol = null): string",
        accept,
    );
    api.function("oxphp_event_stream(array $topics): string", event_stream);
}
