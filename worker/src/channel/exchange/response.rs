//! Gathers the script's output into frames, and says when its client lags too far behind.

use php_sapi::{Failure, Flow, Head};
use shm_proto::frame::{
    MAX_CHUNK, MAX_HEAD, MAX_HINTS, MAX_HINTS_HEAD, Progress, Status, WINDOW, cost,
};
use shm_proto::queue::{Claimer, Ticket};
use shm_proto::wire::put;

use super::Transport;
use crate::channel::head;

/// It can be sent at once, without a grant.
const MAX_HELD: usize = WINDOW as usize - MAX_CHUNK;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    NoHead,
    Open,
    Answered,
    /// The head is unusable, or the script was interrupted while output waited for the client.
    Broken,
}

#[derive(Default)]
struct ResponseState {
    stage: Stage,
    status: u16,
    failure: Option<Failure>,
    sent_bytes: u64,
    /// The total cost of the chunks sent.
    spent: u64,
    flushed: bool,
    /// How often the script has asked for early hints.
    hints: u8,
    /// No frame has been sent, and none will be for the size alone, up to `MAX_HELD`.
    is_held: bool,
}

/// A response has used up its window, and can send more only after a grant.
#[derive(Clone, Copy)]
pub(crate) struct Blocked {
    ticket: Ticket,
    spent: u64,
}

impl Blocked {
    pub(crate) fn is_granted(self, queue: &Claimer) -> bool {
        self.spent < WINDOW || self.spent < queue.feedback(self.ticket).granted + WINDOW
    }
}

#[derive(Default)]
pub(super) struct Response {
    state: ResponseState,
    /// Both stay here until the next frame.
    head: Vec<u8>,
    body: Vec<u8>,
}

impl Response {
    pub(super) fn reset(&mut self) {
        self.state = ResponseState::default();
    }

    pub(super) fn is_answered(&self) -> bool {
        self.state.stage == Stage::Answered
    }

    /// Whether its head has left, or never will.
    pub(super) fn has_begun(&self) -> bool {
        let state = &self.state;
        state.sent_bytes > 0
            || state.flushed
            || matches!(state.stage, Stage::Answered | Stage::Broken)
    }

    pub(super) fn has_flushed(&self) -> bool {
        self.state.flushed
    }

    pub(super) fn set_head(&mut self, head: Head) -> Result<(), String> {
        if self.state.stage != Stage::NoHead {
            return Ok(());
        }
        let encoded = match self.state.hints {
            0 => head::encode(head, &mut self.head),
            _ => {
                let lines = &mut head::without_repeats(head.lines).into_iter();
                head::encode(Head { lines, ..head }, &mut self.head)
            }
        };
        self.state.status = encoded.inspect_err(|_| self.refuse(500))?;
        self.state.stage = Stage::Open;
        Ok(())
    }

    /// `is_wanted` is false for a client that cannot take them. An error is a limit that was passed.
    pub(super) fn hint(
        &mut self,
        link: &mut Transport,
        ticket: Ticket,
        lines: &[Vec<u8>],
        is_wanted: bool,
    ) -> Result<(), String> {
        if self.state.stage != Stage::NoHead || self.state.hints > MAX_HINTS {
            return Ok(());
        }
        self.state.hints += 1;
        if self.state.hints > MAX_HINTS {
            return Err(format!(
                "headers_send() sends no more than {MAX_HINTS} early hints for one request"
            ));
        }
        let head = head::encode_hints(&head::without_repeats(lines.iter().map(Vec::as_slice)));
        if head.len() > MAX_HINTS_HEAD {
            return Err(format!(
                "Early hints of more than {MAX_HINTS_HEAD} bytes are not sent"
            ));
        }
        if is_wanted {
            (link.sender).send_output(
                ticket,
                Progress::Hints,
                Status::Code(103),
                &head,
                [b"", b""],
            );
        }
        Ok(())
    }

    /// Keeps the head open to `add_headers`, until the script flushes or has written too much.
    pub(super) fn hold(&mut self) {
        self.state.is_held = true;
    }

    pub(super) fn add_headers(&mut self, headers: &[(&str, String)]) {
        let mut added = Vec::new();
        for (name, value) in headers {
            put(&mut added, name.as_bytes());
            put(&mut added, value.as_bytes());
        }
        let fits = self.head.len() + added.len() <= MAX_HEAD;
        if self.state.is_held && self.state.stage == Stage::Open && fits {
            self.head.extend(added);
        }
    }

    pub(super) fn open_without_head(&mut self, status: u16) {
        (self.state.stage, self.state.status) = (Stage::Open, status);
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        if self.state.failure != Some(Failure::Timeout) {
            self.state.failure = Some(failure);
        }
    }

    /// Has the supervisor answer with an error of its own, or cut the response if it has begun.
    pub(super) fn refuse(&mut self, status: u16) {
        self.head.clear();
        self.body.clear();
        (self.state.stage, self.state.status) = (Stage::Broken, status);
    }

    pub(super) fn break_off(&mut self) {
        self.refuse(self.state.status);
    }

    fn check_window(&self, link: &Transport, ticket: Ticket) -> Result<(), Blocked> {
        let blocked = Blocked {
            ticket,
            spent: self.state.spent,
        };
        blocked.is_granted(&link.queue).then_some(()).ok_or(blocked)
    }

    /// Advances `data` past what it has taken.
    pub(super) fn write(
        &mut self,
        link: &mut Transport,
        ticket: Ticket,
        data: &mut &[u8],
    ) -> Result<Flow, Blocked> {
        let mut flow = Flow::Continue;
        if self.state.is_held && self.state.stage == Stage::Open {
            if self.body.len() + data.len() <= MAX_HELD {
                self.body.extend_from_slice(data);
                return Ok(flow);
            }
            self.release(link, ticket);
        }
        while self.state.stage == Stage::Open {
            let Some((piece, rest)) = data.split_at_checked(MAX_CHUNK - self.body.len()) else {
                self.body.extend_from_slice(data);
                break;
            };
            self.check_window(link, ticket)?;
            self.send(link, ticket, Progress::More, piece);
            *data = rest;
            // A response that is still being buffered runs to its end, whoever listens.
            if self.state.flushed || self.state.sent_bytes >= link.streaming_threshold {
                flow = client_flow(link, ticket);
            }
        }
        Ok(flow)
    }

    pub(super) fn flush(&mut self, link: &mut Transport, ticket: Ticket) -> Result<Flow, Blocked> {
        match self.state.stage {
            Stage::Open if !self.body.is_empty() || !self.state.flushed => {
                self.check_window(link, ticket)?;
                self.state.flushed = true;
                self.send(link, ticket, Progress::Flush, b"");
            }
            Stage::Open | Stage::NoHead => {}
            Stage::Answered | Stage::Broken => return Ok(Flow::Continue),
        }
        Ok(client_flow(link, ticket))
    }

    pub(super) fn answer(&mut self, link: &mut Transport, ticket: Ticket) {
        if self.state.stage == Stage::Open {
            self.send(link, ticket, Progress::Answered, b"");
        }
        if self.state.stage != Stage::Broken {
            self.state.stage = Stage::Answered;
        }
    }

    pub(super) fn end(&mut self, link: &mut Transport, ticket: Ticket) {
        let progress = match self.state.stage {
            Stage::Broken | Stage::NoHead => Progress::Broken,
            _ => Progress::Done,
        };
        self.send(link, ticket, progress, b"");
    }

    /// Leaves no more in the body than fits one frame.
    fn release(&mut self, link: &mut Transport, ticket: Ticket) {
        self.state.is_held = false;
        if self.body.len() > MAX_CHUNK {
            let body = std::mem::take(&mut self.body);
            (body.chunks(MAX_CHUNK)).for_each(|it| self.send(link, ticket, Progress::More, it));
        }
    }

    /// Sends what is held, followed by `more`. The last chunk may overdraw the window: waiting for
    /// it would only keep the worker busy.
    fn send(&mut self, link: &mut Transport, ticket: Ticket, progress: Progress, more: &[u8]) {
        self.release(link, ticket);
        let state = &mut self.state;
        let len = self.body.len() + more.len();
        let status = match state.failure {
            Some(Failure::Timeout) => Status::TimedOut,
            Some(Failure::Fatal) if state.status == 200 => Status::Failed(500),
            Some(_) => Status::Failed(state.status),
            None => Status::Code(state.status),
        };
        (link.sender).send_output(ticket, progress, status, &self.head, [&self.body, more]);
        state.sent_bytes += len as u64;
        state.spent += cost(len);
        self.head.clear();
        self.body.clear();
    }
}

fn client_flow(link: &Transport, ticket: Ticket) -> Flow {
    match link.queue.feedback(ticket).client_gone {
        true => Flow::ClientGone,
        false => Flow::Continue,
    }
}
