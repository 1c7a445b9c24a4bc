//! The supervisor's end of a channel.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::*;
use crate::Violation;
use crate::frame::{Frame, HEADER_LEN, Header};
use crate::os::{Bell, Segment};
use crate::queue::Ticket;
use crate::restores::Restore;
use crate::ring::Consumer;
use crate::wake::{SleepFlag, published};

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
    pub fn create(supervisor: &Bell) -> io::Result<(Self, ChannelHandles)> {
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

    /// When the running request's time is up, on the [`crate::monotonic_nanos`] clock.
    pub fn deadline(&self) -> Option<u64> {
        time(self.remote.memory(), DEADLINE)
    }

    pub fn cpu_limit(&self) -> Option<CpuLimit> {
        CpuLimit::from_word(self.remote.memory().word(CPU_LIMIT).load(Relaxed))
    }

    /// The signal that must follow orders this for the worker.
    pub fn declare_spent(&self, limit: CpuLimit) {
        (self.remote.memory().word(CPU_SPENT)).store(limit.0.get(), Relaxed);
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
///
/// A wake-up takes as long as a short script, so the first to wake may leave nothing for more. It
/// stops when `has_offers` says so.
pub fn wake_idle<'a>(
    workers: impl Iterator<Item = &'a Receiver> + Clone,
    count: usize,
    mut has_offers: impl FnMut() -> bool,
) {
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
            Some((1.., worker)) if woken == 0 || (woken < count && has_offers()) => {
                woken += usize::from(worker.wake(WORKER_IDLE))
            }
            _ => break,
        }
    }
}
