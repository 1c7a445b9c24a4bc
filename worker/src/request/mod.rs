//! The worker's side of the request that it is running.

mod body;
mod head;
mod response;
mod variables;

use std::rc::Rc;

use php_sapi::{Failure, Flow, Head, Interruption, Variables};
use shm_proto::channel::Sender;
use shm_proto::control::Boot;
use shm_proto::monotonic_nanos;
use shm_proto::notice::Notice;
use shm_proto::queue::{Claimer, Ticket};
use shm_proto::request::Request;

use body::Body;
pub(crate) use head::{is_event_stream, title_case};
use response::Response;
pub(crate) use variables::{visible_cookies, visible_headers};

/// The way to the supervisor.
struct Link {
    queue: Claimer,
    sender: Sender,
    deadline: Option<u64>,
    cancelled: bool,
}

impl Link {
    fn interruption(&self, ticket: Ticket) -> Option<Interruption> {
        if !self.cancelled && self.queue.feedback(ticket).cancelled {
            return Some(Interruption::Cancelled);
        }
        (self
            .deadline
            .filter(|&deadline| deadline <= monotonic_nanos()))
        .map(|_| Interruption::Timeout)
    }
}

pub(crate) struct Exchange {
    pub(crate) boot: Boot,
    seat: usize,
    pub(crate) worker_id: usize,
    link: Link,
    /// Shared with the request loop, which reads it while the engine calls back here.
    encoded: Rc<Vec<u8>>,
    ticket: Option<Ticket>,
    body: Body,
    response: Response,
}

impl Exchange {
    pub(crate) fn new(
        boot: Boot,
        seat: usize,
        worker_id: usize,
        queue: Claimer,
        sender: Sender,
    ) -> Self {
        Self {
            response: Response::new(boot.response_buffer_bytes),
            boot,
            seat,
            worker_id,
            link: Link {
                queue,
                sender,
                deadline: None,
                cancelled: false,
            },
            encoded: Rc::default(),
            ticket: None,
            body: Body::default(),
        }
    }

    /// Waits for the next request that is worth running, and returns it encoded. `None` once retired.
    pub(crate) fn begin_next(&mut self) -> Option<Rc<Vec<u8>>> {
        loop {
            self.link.cancelled = false;
            let Link { queue, sender, .. } = &mut self.link;
            let ticket = sender.next_request(queue, self.seat, Rc::make_mut(&mut self.encoded))?;
            self.ticket = Some(ticket);
            self.body = Body::default();
            self.response.reset();
            if !queue.feedback(ticket).needless {
                return Some(self.encoded.clone());
            }
            self.end(None);
        }
    }

    /// Ends the request. A `refusal` is the status that replaces the script's response.
    pub(crate) fn end(&mut self, refusal: Option<u16>) {
        if let Some(status) = refusal {
            self.response.refuse(status);
        }
        if let Some(ticket) = self.ticket.take() {
            self.response.end(&mut self.link, ticket);
        }
    }

    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.ticket
    }

    pub(crate) fn restart_time_limit(&mut self, seconds: u64) {
        let from_now = || monotonic_nanos().saturating_add(seconds.saturating_mul(1_000_000_000));
        self.link.deadline = (self.ticket().is_some() && seconds > 0).then(from_now);
        self.link
            .sender
            .set_running(self.ticket, self.link.deadline);
    }

    pub(crate) fn interruption(&self) -> Option<Interruption> {
        self.link.interruption(self.ticket?)
    }

    pub(crate) fn take_interruption(&mut self) -> Option<Interruption> {
        let interruption = self.interruption();
        self.link.cancelled |= interruption == Some(Interruption::Cancelled);
        interruption
    }

    pub(crate) fn request(&self) -> Request<'_> {
        Request::decode(&self.encoded).unwrap_or_default()
    }

    pub(crate) fn request_id(&self) -> Option<String> {
        (self.ticket).map(|_| String::from_utf8_lossy(self.request().head.id).into_owned())
    }

    pub(crate) fn notify(&mut self, notice: &Notice) {
        self.link.sender.send_notice(notice);
    }

    pub(crate) fn variables(&self, variables: &mut Variables) {
        if self.boot.superglobals {
            variables::list(&self.request(), &self.boot, variables);
        }
    }

    pub(crate) fn read_body(&mut self, into: &mut [u8]) -> usize {
        let request = Request::decode(&self.encoded).unwrap_or_default();
        let sender = &mut self.link.sender;
        (self.ticket).map_or(0, |ticket| self.body.read(&request, sender, ticket, into))
    }

    pub(crate) fn set_head(&mut self, head: Head) -> Result<(), String> {
        self.response.set_head(head)
    }

    pub(crate) fn fail(&mut self, failure: Failure) {
        self.response.fail(failure);
    }

    pub(crate) fn write(&mut self, data: &[u8]) -> Flow {
        self.respond(|response, link, ticket| response.write(link, ticket, data))
    }

    pub(crate) fn flush(&mut self) -> Flow {
        self.respond(Response::flush)
    }

    /// Completes the response while the script goes on.
    pub(crate) fn answer(&mut self) {
        self.respond(Response::answer);
    }

    fn respond(&mut self, step: impl FnOnce(&mut Response, &mut Link, Ticket) -> Flow) -> Flow {
        let (response, link) = (&mut self.response, &mut self.link);
        (self.ticket).map_or(Flow::Continue, |ticket| step(response, link, ticket))
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.response.is_answered()
    }

    pub(crate) fn has_flushed(&self) -> bool {
        self.response.has_flushed()
    }
}
