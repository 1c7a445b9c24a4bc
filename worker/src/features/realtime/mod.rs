//! PHP's side of WebSockets and event streams. The supervisor holds the connections and the topics.

mod event;
mod opening;

mod arguments;
mod route;

use php_sapi::extension::{Call, Declarations, RUNTIME_EXCEPTION, Result, VALUE_ERROR};
use shm_proto::realtime::TopicOrder;

use crate::channel::with_exchange;
use crate::config;
use arguments::{text, topics};

fn give(order: &TopicOrder) -> Result<()> {
    let server = config::server();
    // On the command line, only the server knows the limit.
    let limit = server.map_or(usize::MAX, |boot| boot.max_message_bytes);
    order.check(limit).map_err(|it| VALUE_ERROR.throw(it))?;
    match server.and_then(|_| with_exchange(|exchange| exchange.order(order))) {
        Some(()) => Ok(()),
        None => route::send(order)?.map_err(|it| RUNTIME_EXCEPTION.throw(it)),
    }
}

fn publish(call: &Call) -> Result<()> {
    give(&TopicOrder::Publish {
        topic: text(call.arg(0), "A topic")?,
        data: call.arg(1),
        is_binary: call.arg(2),
    })
}

fn connection(call: &Call) -> Result<&str> {
    text(call.arg(0), "A connection's id")
}

fn subscribe(call: &Call) -> Result<()> {
    let (connection, topics) = (connection(call)?, topics(call.rest())?);
    give(&TopicOrder::Subscribe { connection, topics })
}

fn unsubscribe(call: &Call) -> Result<()> {
    let (connection, topics) = (connection(call)?, topics(call.rest())?);
    give(&TopicOrder::Unsubscribe { connection, topics })
}

fn disconnect(call: &Call) -> Result<()> {
    give(&TopicOrder::Disconnect {
        connection: connection(call)?,
        // The check refuses 0.
        code: call.arg::<i64>(1).try_into().unwrap_or(0),
        reason: text(call.arg(2), "The reason")?,
    })
}

pub(crate) fn declare(api: &Declarations) {
    event::declare(api);
    opening::declare(api);
    api.function(
        "oxphp_publish(string $topic, string $data, bool $binary = false): void",
        publish,
    );
    api.function(
        "oxphp_subscribe(string $connection, string ...$topics): void",
        subscribe,
    );
    api.function(
        "oxphp_unsubscribe(string $connection, string ...$topics): void",
        unsubscribe,
    );
    api.function(
        "oxphp_disconnect(string $connection, int $code = 1000, string $reason = ''): void",
        disconnect,
    );
}
