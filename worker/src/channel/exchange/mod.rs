//! The worker's side of its requests: taking them, switching between them and ending them.

mod body;

mod io;
mod realtime;
mod response;
mod task;
mod time_limit;

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

use php_sapi::intercept::observer;
use php_sapi::{Interruption, TimeLimit};
use shm_proto::channel::{Intake, Positions, Sender};
use shm_proto::control::Boot;
use shm_proto::monotonic_nanos;
use shm_proto::notice::Notice;
use shm_proto::queue::{Claimer, Ticket};
use shm_proto::request::Request;
use shm_proto::spans::{SpanTree, TRACE_ID_VARIABLE, text};

use crate::config;

pub(crate) use response::Blocked;
use response::Response;

/// Encoding this many delays a response by less than a second wake-up of the supervisor costs.
const FEW_SPANS: usize = 32;

/// The request queue, and the ring that takes this worker's frames to the supervisor.
struct Transport {
    queue: Claimer,
    sender: Sender,
    /// Output beyond this is streamed to the client, with or without a flush.
    streaming_threshold: u64,
}

/// Memory that one request hands on to the next.
#[derive(Default)]
struct Buffers {
    /// Shared with the request's code, which reads it while the engine calls back here.
    encoded: Rc<Vec<u8>>,
    response: Response,
}

/// A request that this worker has taken and not yet ended.
pub(crate) struct InFlight {
    ticket: Ticket,
    buffers: Buffers,
    /// The part of the body that the window holds. The window serves all of a worker's requests.
    body_window: Range<u64>,
    limits: time_limit::Limits,
    cancellation_raised: bool,
    /// It has become a WebSocket or an event stream.
    is_handed_over: bool,
    /// The bytes that an async task has printed.
    discarded: u64,
    pub(crate) values_released: bool,
    /// What went wrong, if it is something that counts against a resident worker.
    pub(crate) failure: Option<String>,
    pub(crate) spans: Option<Box<dyn Recording>>,
}

/// The spans of a request, which move with it and are sent after its response.
pub(crate) trait Recording: Any {
    fn is_profiled(&self) -> bool;
    /// `None` if the supervisor does not want them.
    fn count_to_send(&self) -> Option<usize>;
    fn finish(self: Box<Self>) -> SpanTree;
}

pub(crate) struct Exchange {
    pub(crate) boot: &'static Boot,
    /// This worker's index in the queue.
    worker_index: usize,
    /// Its requests are async tasks, which have no client and no deadline.
    runs_tasks: bool,
    pub(crate) worker_id: usize,
    pub(crate) requests_taken: u64,
    link: Transport,
    /// The request whose code runs. Any others are with the scheduler.
    pub(crate) running: Option<InFlight>,
    spare: Buffers,
}

impl Exchange {
    pub(crate) fn new(
        boot: &'static Boot,
        worker_index: usize,
        worker_id: usize,
        queue: Claimer,
        sender: Sender,
    ) -> Self {
        Self {
            boot,
            worker_index,
            runs_tasks: config::is_async_process(),
            worker_id,
            requests_taken: 0,
            link: Transport {
                queue,
                sender,
                streaming_threshold: boot.response_buffer_bytes,
            },
            running: None,
            spare: Buffers::default(),
        }
    }

    /// What a snapshot restore must not undo: the positions, and the count of requests.
    pub(crate) fn progress(&self) -> (Positions, u64) {
        let positions = self.link.sender.positions(&self.link.queue);
        (positions, self.requests_taken)
    }

    pub(crate) fn resume_at(&mut self, (positions, requests_taken): (Positions, u64)) {
        self.link.sender.resume_at(&mut self.link.queue, positions);
        self.requests_taken = requests_taken;
    }

    pub(crate) fn report_ready(&mut self) {
        self.notify(&Notice::Ready {
            pid: std::process::id(),
        });
    }

    /// Waits for the next request and makes it the running one. Returns false once retired.
    pub(crate) fn begin_next(&mut self, before_waiting: impl FnOnce()) -> bool {
        let offered = (!self.link.sender.is_retired()).then(|| self.take_offered());
        self.running = offered.flatten().or_else(|| {
            before_waiting();
            self.take_by(Sender::next_request)
        });
        self.running.is_some()
    }

    /// The running request's ticket, and one that follows all that have been given out.
    pub(crate) fn place_in_queue(&self) -> Option<(Ticket, Ticket)> {
        Some((self.ticket()?, self.link.queue.upcoming()))
    }

    /// The next request, if one is on offer.
    pub(crate) fn take_offered(&mut self) -> Option<InFlight> {
        self.take_by(Sender::take_request)
    }

    /// Skips requests that are no longer worth running.
    fn take_by(
        &mut self,
        take: impl Fn(&Sender, &mut Claimer, usize, &mut Vec<u8>) -> Option<Ticket>,
    ) -> Option<InFlight> {
        loop {
            let Transport { queue, sender, .. } = &mut self.link;
            let encoded = Rc::make_mut(&mut self.spare.encoded);
            let ticket = take(sender, queue, self.worker_index, encoded)?;
            self.spare.response.reset();
            if queue.feedback(ticket).needless {
                self.spare.response.end(&mut self.link, ticket);
                continue;
            }
            self.requests_taken += 1;
            return Some(InFlight {
                ticket,
                buffers: std::mem::take(&mut self.spare),
                body_window: 0..0,
                limits: Default::default(),
                cancellation_raised: false,
                is_handed_over: false,
                discarded: 0,
                values_released: false,
                failure: None,
                spans: None,
            });
        }
    }

    /// Makes `request` the running one, and returns the one that was.
    pub(crate) fn switch_to(&mut self, mut request: Option<InFlight>) -> Option<InFlight> {
        if let Some(request) = &mut request {
            request.body_window = 0..0;
            // The supervisor must not take the time that it spent parked for a hang.
            let deadline = &mut request.limits.deadline;
            *deadline = deadline.map(|deadline| deadline.max(monotonic_nanos()));
        }
        let spans = request.as_ref().and_then(|request| request.spans.as_ref());
        observer::observe(spans.is_some_and(|spans| spans.is_profiled()));
        let previous = std::mem::replace(&mut self.running, request);
        self.publish_running();
        if self.runs_tasks {
            self.catch_up_on_cancellation();
        }
        previous
    }

    fn publish_running(&self) {
        // The supervisor signals a cancelled task for as long as it sees that one running.
        let running =
            (self.running.as_ref()).filter(|it| !(self.runs_tasks && it.cancellation_raised));
        let cpu = running.and_then(|it| it.limits.cpu);
        (self.link.sender).set_running(running.map(|it| it.ticket), self.deadline(), cpu);
    }

    /// Ends the running request. A `refusal` replaces the script's response: it is a status, or the
    /// `errno` of a script that cannot be opened. `release` runs before the client can see the end.
    pub(crate) fn end(&mut self, refusal: Option<u16>, release: impl FnOnce(Ticket)) {
        if let Some(mut request) = self.switch_to(None) {
            release(request.ticket);
            let response = &mut request.buffers.response;
            if let Some(status) = refusal {
                response.refuse(status);
            }
            match (request.spans).and_then(|spans| Some((spans.count_to_send()?, spans))) {
                None => response.end(&mut self.link, request.ticket),
                Some((count, spans)) => {
                    (self.link.sender).announce_spans(request.ticket, count <= FEW_SPANS);
                    response.end(&mut self.link, request.ticket);
                    self.link.sender.send_spans(&spans.finish().encode());
                }
            }
            self.spare = request.buffers;
        }
    }

    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.running.as_ref().map(|request| request.ticket)
    }

    pub(crate) fn deadline(&self) -> Option<u64> {
        self.running.as_ref()?.limits.deadline
    }

    pub(crate) fn restart_time_limit(&mut self, limit: TimeLimit) {
        if let Some(request) = self.running.as_mut().filter(|_| !self.runs_tasks) {
            request.limits.restart(self.boot, limit);
            self.publish_running();
        }
    }

    /// Why the running request must end now.
    pub(crate) fn interruption(&self) -> Option<Interruption> {
        let request = self.running.as_ref().filter(|_| !self.runs_tasks)?;
        if !request.cancellation_raised && self.link.queue.feedback(request.ticket).cancelled {
            return Some(Interruption::Cancelled);
        }
        let (limits, sender) = (&request.limits, &self.link.sender);
        if limits.cpu.is_some_and(|limit| sender.has_spent(limit)) {
            return Some(Interruption::Timeout);
        }
        (limits.deadline? <= monotonic_nanos()).then_some(match limits.is_servers_deadline {
            true => Interruption::Overdue,
            false => Interruption::Timeout,
        })
    }

    pub(crate) fn take_interruption(&mut self) -> Option<Interruption> {
        let interruption = self.interruption()?;
        self.running.as_mut()?.cancellation_raised |= interruption == Interruption::Cancelled;
        Some(interruption)
    }

    pub(crate) fn encoded(&self) -> Rc<Vec<u8>> {
        (self.running.as_ref()).map_or_else(Rc::default, |it| it.buffers.encoded.clone())
    }

    /// An empty one if none runs.
    pub(crate) fn request(&self) -> Request<'_> {
        (self.running.as_ref())
            .and_then(|request| Request::decode(&request.buffers.encoded).ok())
            .unwrap_or_default()
    }

    pub(crate) fn request_id(&self) -> Option<String> {
        (self.ticket()).map(|_| String::from_utf8_lossy(self.request().head.id).into_owned())
    }

    /// `None` without trace context.
    pub(crate) fn trace_id(&self) -> Option<String> {
        (self.request().variables.get(TRACE_ID_VARIABLE.as_bytes())).map(text)
    }

    pub(crate) fn notify(&mut self, notice: &Notice) {
        self.link.sender.send_notice(notice);
    }

    pub(crate) fn channel(&self) -> &Sender {
        &self.link.sender
    }

    /// Calls `sleep` so that the bell rings for a request, or for a grant to one of `blocked`.
    pub(crate) fn doze(
        &mut self,
        intake: Intake,
        blocked: impl ExactSizeIterator<Item = Blocked> + Clone,
        sleep: impl FnOnce(),
    ) {
        let granted = |queue: &Claimer| blocked.clone().any(|blocked| blocked.is_granted(queue));
        let unblocked = (blocked.len() > 0).then_some(&granted as &dyn Fn(&Claimer) -> bool);
        (self.link.sender).doze(&mut self.link.queue, intake, unblocked, sleep);
    }

    pub(crate) fn is_granted(&self, blocked: Blocked) -> bool {
        blocked.is_granted(&self.link.queue)
    }
}
