//! A worker's end of a channel.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::*;
use crate::frame::{Header, MAX_CHUNK, Progress, Status};
use crate::notice::Notice;
use crate::os::{Bell, Listener, Segment, monotonic_nanos};
use crate::queue::{Claimer, Ticket};
use crate::restores::Restore;
use crate::ring::Producer;
use crate::wake::{SleepFlag, published};

/// How far a worker has got in its ring and in the queue. A snapshot restore must not undo that.
#[derive(Clone, Copy)]
pub struct Positions {
    ring: Producer,
    cursor: u64,
}

pub struct Sender {
    memory: Segment,
    ring: Producer,
    listener: Listener,
    supervisor: Bell,
    /// The next frame is published only with the one after it.
    holds_next: bool,
}

impl Sender {
    pub fn open([memory, bell, supervisor]: ChannelHandles) -> io::Result<Self> {
        let memory = Segment::open(memory, WORDS, RING.capacity + BODY_WINDOW, true)?;
        Ok(Self {
            memory,
            ring: Producer::new(RING),
            listener: Listener::open(bell)?,
            supervisor: Bell::open(supervisor),
            holds_next: false,
        })
    }

    /// For a wait of the caller's own in `doze`. It must be watched for edges, and never read.
    #[cfg(not(loom))]
    pub fn bell(&self) -> std::os::fd::BorrowedFd<'_> {
        self.listener.bell()
    }

    /// Tells the supervisor which request runs, and when its time is up.
    pub fn set_running(
        &self,
        ticket: Option<Ticket>,
        deadline: Option<u64>,
        cpu: Option<CpuLimit>,
    ) {
        (self.memory.word(RUNNING)).store(ticket.map_or(0, |ticket| ticket.0 + 1), Relaxed);
        (self.memory.word(DEADLINE)).store(deadline.unwrap_or(0), Relaxed);
        (self.memory.word(CPU_LIMIT)).store(cpu.map_or(0, |limit| limit.0.get()), Relaxed);
    }

    pub fn has_spent(&self, limit: CpuLimit) -> bool {
        self.memory.word(CPU_SPENT).load(Relaxed) == limit.0.get()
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
            let stays_awake = intake == Intake::Idle && queue.expects_more();
            if !(stays_awake && is_lowered_soon(&idle)) {
                sleep();
            }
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
    /// `at_once` has that output wait for the spans, so that the supervisor is woken only once.
    pub fn announce_spans(&mut self, ticket: Ticket, at_once: bool) {
        self.holds_next = at_once;
        self.stage(Header::spans_follow(ticket), &[]);
    }

    /// Call it after that output. Too many bytes are sent as none.
    pub fn send_spans(&mut self, encoded: &[u8]) {
        let encoded = match encoded.len() {
            ..=crate::spans::MAX_ENCODED => encoded,
            _ => &[],
        };
        self.send_in_pieces(Header::spans, encoded);
    }

    pub fn send_topic_order(&mut self, ticket: Option<Ticket>, encoded: &[u8]) {
        let ticket = ticket.unwrap_or(Ticket(0));
        self.send_in_pieces(|last| Header::topic_order(ticket, last), encoded);
    }

    /// `header` is told whether its piece is the last.
    fn send_in_pieces(&mut self, header: impl Fn(bool) -> Header, mut rest: &[u8]) {
        while let Some(piece) = rest.split_off(..MAX_CHUNK) {
            self.stage(header(false), &[piece]);
        }
        self.send(header(true), &[rest]);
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
        if !std::mem::take(&mut self.holds_next) {
            self.publish();
        }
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

/// The bell then rings for nothing, which cuts a later sleep short and does no other harm.
fn is_lowered_soon(flag: &SleepFlag) -> bool {
    const PATIENCE_NANOS: u64 = 100_000;
    let until = monotonic_nanos() + PATIENCE_NANOS;
    while flag.stamp() != 0 {
        if monotonic_nanos() >= until {
            return false;
        }
        std::thread::yield_now();
    }
    true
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
