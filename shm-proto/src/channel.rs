//! The memory that one worker shares with the supervisor, and with nobody else.
//!
//! It holds the worker's frame ring, the window through which large request bodies arrive, its
//! deadline, and the flags by which each side says that it sleeps.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Violation;
use crate::frame::{Frame, HEADER_LEN, Header, MAX_CHUNK, Progress, Status};
use crate::notice::Notice;
use crate::os::{Bell, Handle, Listener, Segment, monotonic_nanos};
use crate::queue::{Claimer, MAX_SLOTS, Ticket};
use crate::restores::{self, Restore};
use crate::ring::{Consumer, Layout, Producer};
use crate::wake::{SleepFlag, published};

/// The most request body bytes that one `ReadBody` brings.
pub const BODY_WINDOW: usize = if cfg!(loom) { 8 } else { 512 * 1024 };

// Words. Those written at different times lie on different cache lines.
const RING: Layout = Layout {
    written_word: 0,
    read_word: 8,
    capacity: if cfg!(loom) { 32 } else { 256 * 1024 },
};
const SUPERVISOR_ASLEEP: usize = 16;
/// The worker sleeps until there is a request. The stamp is an [`Intake`].
const WORKER_IDLE: usize = 24;
/// The worker sleeps until there is ring space, a grant or body data.
const WORKER_BLOCKED: usize = 25;
/// 0 while a `ReadBody` is unanswered, then the byte count plus one.
const BODY_FILLED: usize = 26;
/// The worker must take no further request. `RECYCLED` says that another takes its place.
const RETIRE: usize = 27;
const RECYCLED: u64 = 2;
/// Some request of this worker has been cancelled, as its feedback says.
const ALERT: usize = 28;
const DEADLINE: usize = 32;
/// The ticket, plus one, of the running request.
const RUNNING: usize = 33;
/// The PHP heap's size at the end of the last request.
const MEMORY: usize = 34;
const RESTORES: usize = 40;
const WORDS: usize = RESTORES + restores::WORDS;

/// Whether a worker that goes to sleep would take a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intake {
    Idle,
    /// Beside this many that are parked.
    Beside(usize),
    Closed,
}

/// Stamps above this are the time since which a worker has been idle. Those up to it rank the
/// workers that hold requests, so that the idle are woken first and then the least loaded.
const LOADED: u64 = MAX_SLOTS as u64 + 1;

/// What a worker needs to open its end: the memory, its own bell and the supervisor's.
pub type Handles = [Handle; 3];

/// The supervisor's end.
pub struct Receiver {
    remote: Remote,
    ring: Consumer,
    header_bytes: Vec<u8>,
    /// A frame whose payload has not all arrived.
    partial: Option<(Header, Vec<u8>)>,
    took_bytes: bool,
    restores_seen: u64,
}

/// The part of the supervisor's end that other threads may use.
#[derive(Clone)]
pub struct Remote(Arc<(Segment, Bell)>);

impl Remote {
    fn memory(&self) -> &Segment {
        &self.0.0
    }

    fn flag(&self, word: usize) -> SleepFlag<'_> {
        SleepFlag(self.memory().word(word))
    }

    fn wake(&self, word: usize) -> bool {
        let slept = self.flag(word).lower();
        if slept {
            self.0.1.ring();
        }
        slept
    }

    /// Call after changing anything that the worker may be waiting for.
    pub fn unblock(&self) {
        published();
        self.wake(WORKER_BLOCKED);
    }

    /// Answers a `ReadBody` with up to [`BODY_WINDOW`] bytes. No bytes mean failure.
    pub fn fill_body_window(&self, data: &[u8]) {
        self.memory().write(RING.capacity, data);
        self.publish_body_window(data.len());
    }

    /// The same with one copy less, unless the page cache lacks some of that part of the file.
    #[cfg(not(loom))]
    pub fn fill_body_window_if_cached(
        &self,
        file: &std::fs::File,
        offset: u64,
        len: usize,
    ) -> bool {
        let filled = (self.memory()).write_from_page_cache(RING.capacity, len, file, offset);
        if filled {
            self.publish_body_window(len);
        }
        filled
    }

    fn publish_body_window(&self, len: usize) {
        // Pairs with the acquire in `Sender::fetch_body`.
        (self.memory().word(BODY_FILLED)).store(len as u64 + 1, Release);
        self.unblock();
    }
}

impl Receiver {
    pub fn create(supervisor: &Bell) -> io::Result<(Self, Handles)> {
        let (memory, handle) = Segment::create(WORDS, RING.capacity + BODY_WINDOW, true)?;
        let bell = Bell::new()?;
        let handles = [handle, bell.share()?, supervisor.share()?];
        let receiver = Self {
            remote: Remote(Arc::new((memory, bell))),
            ring: Consumer::new(RING),
            header_bytes: Vec::with_capacity(HEADER_LEN),
            partial: None,
            took_bytes: false,
            restores_seen: 0,
        };
        Ok((receiver, handles))
    }

    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    /// Starts a round of `next` calls over what has arrived so far, and returns whether there is
    /// any. A round is bounded by the ring's size, however fast the worker writes.
    pub fn refresh(&mut self) -> Result<bool, Violation> {
        self.took_bytes = self.ring.refresh(self.remote.memory())?;
        Ok(self.took_bytes)
    }

    /// The round's next whole frame, copied out of shared memory.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, Violation> {
        let memory = self.remote.memory();
        if self.partial.is_none() && self.ring.take(memory, &mut self.header_bytes, HEADER_LEN) {
            let header = Header::decode(&self.header_bytes)?;
            self.header_bytes.clear();
            self.partial = Some((header, Vec::with_capacity(header.payload_len)));
        }
        let whole = (self.partial)
            .take_if(|(header, payload)| self.ring.take(memory, payload, header.payload_len));
        if whole.is_none() && std::mem::take(&mut self.took_bytes) {
            self.remote.unblock();
        }
        (whole.map(|(header, payload)| header.into_frame(payload))).transpose()
    }

    /// Asks for the bell on the next frame. Sleep only if a `refresh` after this finds nothing.
    pub fn request_bell(&self) {
        let flag = self.remote.flag(SUPERVISOR_ASLEEP);
        // A flag that is still up was fenced when it was raised.
        if flag.stamp() == 0 {
            flag.raise(1);
        }
    }

    /// When the running request's time is up, on the [`monotonic_nanos`] clock.
    pub fn deadline(&self) -> Option<u64> {
        time(self.remote.memory(), DEADLINE)
    }

    /// The request to which `deadline` belongs. The worker's other requests are parked.
    pub fn running(&self) -> Option<Ticket> {
        let word = self.remote.memory().word(RUNNING).load(Relaxed);
        word.checked_sub(1).map(Ticket)
    }

    /// Since when the worker has had no request at all.
    pub fn idle_since(&self) -> Option<u64> {
        time(self.remote.memory(), WORKER_IDLE).filter(|&stamp| stamp > LOADED)
    }

    /// Whether the worker sleeps, and would wake up for a request.
    pub fn accepts_requests(&self) -> bool {
        self.remote.flag(WORKER_IDLE).stamp() != 0
    }

    /// A resident worker's PHP heap at the end of its last request; 0 before any.
    pub fn memory(&self) -> u64 {
        self.remote.memory().word(MEMORY).load(Relaxed)
    }

    /// The restores that the worker has reported since the last call.
    pub fn take_restores(&mut self) -> impl Iterator<Item = Restore> {
        restores::read(self.remote.memory(), RESTORES, &mut self.restores_seen)
    }

    /// Has the worker exit once it has no request.
    pub fn retire(&self) {
        self.raise(RETIRE, 1);
    }

    /// As `retire`, for a worker that is being replaced.
    pub fn recycle(&self) {
        self.raise(RETIRE, RECYCLED);
    }

    /// Has the worker look for requests whose feedback says that they are cancelled. One that
    /// runs a script needs an interrupt as well.
    pub fn alert(&self) {
        self.raise(ALERT, 1);
    }

    fn raise(&self, word: usize, value: u64) {
        // Pairs with the acquire in `Sender::take_alert`.
        self.remote.memory().word(word).store(value, Release);
        self.remote.0.1.ring();
    }
}

fn time(memory: &Segment, word: usize) -> Option<u64> {
    Some(memory.word(word).load(Relaxed)).filter(|&nanos| nanos != 0)
}

/// Wakes up to `count` idle workers, the most recently idle first: its caches are the warmest.
pub fn wake_idle<'a>(workers: impl Iterator<Item = &'a Receiver> + Clone, count: usize) {
    if count == 0 {
        return;
    }
    published();
    let mut woken = 0;
    // Bounded, because a faulty worker could raise its flag for ever.
    for _ in 0..workers.clone().count() * 2 {
        let idle = (workers.clone().map(Receiver::remote))
            .map(|worker| (worker.flag(WORKER_IDLE).stamp(), worker))
            .max_by_key(|(stamp, _)| *stamp);
        match idle {
            Some((1.., worker)) if woken < count => woken += usize::from(worker.wake(WORKER_IDLE)),
            _ => break,
        }
    }
}

/// How far a worker has got in its ring and in the queue. A snapshot restore must not undo that.
#[derive(Clone, Copy)]
pub struct Positions {
    ring: Producer,
    cursor: u64,
}

/// A worker's end.
pub struct Sender {
    memory: Segment,
    ring: Producer,
    listener: Listener,
    supervisor: Bell,
}

impl Sender {
    pub fn open([memory, bell, supervisor]: Handles) -> io::Result<Self> {
        let memory = Segment::open(memory, WORDS, RING.capacity + BODY_WINDOW, true)?;
        Ok(Self {
            memory,
            ring: Producer::new(RING),
            listener: Listener::open(bell)?,
            supervisor: Bell::open(supervisor),
        })
    }

    /// For a wait of the caller's own in `doze`. It must be watched for edges, and never read.
    #[cfg(not(loom))]
    pub fn bell(&self) -> std::os::fd::BorrowedFd<'_> {
        self.listener.bell()
    }

    /// Tells the supervisor which request runs, and when its time is up.
    pub fn set_running(&self, ticket: Option<Ticket>, deadline: Option<u64>) {
        (self.memory.word(RUNNING)).store(ticket.map_or(0, |ticket| ticket.0 + 1), Relaxed);
        (self.memory.word(DEADLINE)).store(deadline.unwrap_or(0), Relaxed);
    }

    pub fn set_memory(&self, bytes: u64) {
        self.memory.word(MEMORY).store(bytes, Relaxed);
    }

    pub fn positions(&self, queue: &Claimer) -> Positions {
        Positions {
            ring: self.ring,
            cursor: queue.cursor,
        }
    }

    pub fn resume_at(&mut self, queue: &mut Claimer, positions: Positions) {
        (self.ring, queue.cursor) = (positions.ring, positions.cursor);
    }

    pub fn report_restore(&self, restore: Restore) {
        restores::write(&self.memory, RESTORES, restore);
    }

    pub fn is_retired(&self) -> bool {
        self.memory.word(RETIRE).load(Relaxed) != 0
    }

    pub fn is_recycled(&self) -> bool {
        self.memory.word(RETIRE).load(Relaxed) == RECYCLED
    }

    /// Whether `Receiver::alert` has been called since the last time.
    pub fn take_alert(&self) -> bool {
        let alert = self.memory.word(ALERT);
        alert.load(Relaxed) != 0 && alert.swap(0, Acquire) != 0
    }

    /// Takes the oldest request on offer for `worker`, if there is one.
    pub fn take_request(
        &self,
        queue: &mut Claimer,
        worker: usize,
        into: &mut Vec<u8>,
    ) -> Option<Ticket> {
        let ticket = queue.take(worker, into)?;
        if queue.must_report_pickup() {
            self.wake_supervisor();
        }
        Some(ticket)
    }

    /// Takes the next request for `worker`, sleeping while there is none. `None` once retired.
    pub fn next_request(
        &self,
        queue: &mut Claimer,
        worker: usize,
        into: &mut Vec<u8>,
    ) -> Option<Ticket> {
        while !self.is_retired() {
            if let Some(ticket) = self.take_request(queue, worker, into) {
                return Some(ticket);
            }
            self.doze(queue, Intake::Idle, None, || self.listener.wait());
        }
        None
    }

    /// Calls `sleep`, unless a request is on offer or `unblocked` says yes. The bell rings when
    /// either may have changed. A worker with an open intake must try to take a request next.
    pub fn doze(
        &self,
        queue: &mut Claimer,
        intake: Intake,
        unblocked: Option<&dyn Fn(&Claimer) -> bool>,
        sleep: impl FnOnce(),
    ) {
        let [idle, blocked] =
            [WORKER_IDLE, WORKER_BLOCKED].map(|word| SleepFlag(self.memory.word(word)));
        match intake {
            Intake::Idle => idle.raise(monotonic_nanos().max(LOADED + 1)),
            Intake::Beside(parked) => idle.raise(LOADED.saturating_sub(parked as u64).max(1)),
            Intake::Closed => {}
        }
        if unblocked.is_some() {
            blocked.raise(1);
        }
        // Only peek while the flag is up. Taking a request now would let the supervisor spend
        // a wake-up on this busy worker, and leave the next request waiting behind it.
        let offered = intake != Intake::Closed && queue.peek();
        if !offered && !unblocked.is_some_and(|unblocked| unblocked(queue)) {
            sleep();
        }
        idle.lower();
        blocked.lower();
        // Orders lowering the flag before the next look at the queue.
        published();
    }

    /// Sleeps until `ready`, which is asked again after each `Remote::unblock` and each signal.
    pub fn block_until(&self, ready: impl FnMut() -> bool) {
        block_until(&self.memory, &self.listener, ready);
    }

    /// `body` is a chunk in two pieces, so that the caller need not join them first.
    pub fn send_output(
        &mut self,
        ticket: Ticket,
        progress: Progress,
        status: Status,
        head: &[u8],
        body: [&[u8]; 2],
    ) {
        let header = Header::output(ticket, progress, status, head.len());
        self.send(header, &[head, body[0], body[1]]);
    }

    pub fn send_notice(&mut self, notice: &Notice) {
        self.send(Header::notice(), &[&notice.encode()]);
    }

    /// Call it just before the request's last output, with which it is published.
    pub fn announce_spans(&mut self, ticket: Ticket) {
        self.stage(Header::spans_follow(ticket), &[]);
    }

    /// Call it after that output. Too many bytes are sent as none.
    pub fn send_spans(&mut self, encoded: &[u8]) {
        let mut rest = match encoded.len() {
            ..=crate::spans::MAX_ENCODED => encoded,
            _ => &[],
        };
        while let Some(piece) = rest.split_off(..MAX_CHUNK) {
            self.stage(Header::spans(false), &[piece]);
        }
        self.send(Header::spans(true), &[rest]);
    }

    /// Has the supervisor fill the body window from `offset` on. Returns the byte count.
    pub fn fetch_body(&mut self, ticket: Ticket, offset: u64) -> usize {
        self.memory.word(BODY_FILLED).store(0, Relaxed);
        self.send(Header::read_body(ticket), &[&offset.to_ne_bytes()]);
        let filled = self.memory.word(BODY_FILLED);
        self.block_until(|| filled.load(Acquire) != 0);
        filled.load(Acquire) as usize - 1
    }

    pub fn read_body_window(&self, offset: usize, into: &mut [u8]) {
        self.memory.read(RING.capacity + offset, into);
    }

    fn send(&mut self, header: Header, payload: &[&[u8]]) {
        self.stage(header, payload);
        self.publish();
    }

    fn stage(&mut self, mut header: Header, payload: &[&[u8]]) {
        header.payload_len = payload.iter().map(|part| part.len()).sum();
        for &(mut part) in [&&header.encode()[..]].into_iter().chain(payload) {
            while !part.is_empty() {
                part = self.ring.stage(&self.memory, part);
                if !part.is_empty() {
                    self.publish();
                    block_until(&self.memory, &self.listener, || {
                        self.ring.room(&self.memory) > 0
                    });
                }
            }
        }
    }

    fn publish(&self) {
        self.ring.publish(&self.memory);
        published();
        self.wake_supervisor();
    }

    fn wake_supervisor(&self) {
        if SleepFlag(self.memory.word(SUPERVISOR_ASLEEP)).lower() {
            self.supervisor.ring();
        }
    }
}

fn block_until(memory: &Segment, listener: &Listener, mut ready: impl FnMut() -> bool) {
    let flag = SleepFlag(memory.word(WORKER_BLOCKED));
    while !ready() {
        flag.raise(1);
        if !ready() {
            listener.wait();
        }
        flag.lower();
    }
}
