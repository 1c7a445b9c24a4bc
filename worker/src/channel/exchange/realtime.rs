//! The running request as a WebSocket's upgrade or event, and orders for the site's topics.

use shm_proto::realtime::{SocketRequest, TopicOrder};

use super::Exchange;

impl Exchange {
    pub(crate) fn socket_request(&self) -> Option<SocketRequest<'_>> {
        SocketRequest::decode(self.request().head.socket)
    }

    /// Whether an HTTP request runs.
    pub(crate) fn has_client(&self) -> bool {
        self.running.is_some() && !self.runs_tasks
    }

    /// Sends a `TopicOrder::Open`, or says why it is too late for one.
    pub(crate) fn hand_over(&mut self, order: &TopicOrder) -> Result<(), &'static str> {
        let request = self.running.as_mut().ok_or("No request is running")?;
        if request.buffers.response.has_begun() {
            return Err("The response has already begun");
        }
        if std::mem::replace(&mut request.is_handed_over, true) {
            return Err("The request has already been handed over");
        }
        self.order(order);
        Ok(())
    }

    pub(crate) fn order(&mut self, order: &TopicOrder) {
        (self.link.sender).send_topic_order(self.ticket(), &order.encode());
    }
}
