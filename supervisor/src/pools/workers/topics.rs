//! What a worker orders of its site's topics.

use std::sync::Arc;

use shm_proto::Violation;
use shm_proto::queue::Ticket;
use shm_proto::realtime::TopicOrder;

use crate::pools::dispatcher::Pass;
use crate::pools::request_table::WorkerKey;
use crate::topics::{Opened, Subscription};

/// It takes effect before any later frame, so a script can publish to the connection that it has
/// just accepted. Returns the number of connections that it has reached.
pub(super) fn obey(
    pass: &Pass,
    worker: WorkerKey,
    ticket: Ticket,
    encoded: &[u8],
) -> Result<usize, Violation> {
    let (hub, limit) = (&pass.pool.hub, pass.pool.boot.max_message_bytes);
    let order = TopicOrder::decode(encoded, limit)
        .map_err(|_| Violation::Sequence("an order for the topics is malformed"))?;
    let TopicOrder::Open {
        connection,
        topics,
        context,
        protocol,
        resume_after,
    } = order
    else {
        return Ok(hub.obey(&order));
    };
    let id = Arc::<str>::from(connection);
    let opened = Opened {
        subscription: Subscription::open(hub, id.clone(), &topics, resume_after),
        id,
        context: context.into(),
        protocol: protocol.map(Into::into),
    };
    pass.table().hand_over(worker, ticket, opened).map(|()| 1)
}
