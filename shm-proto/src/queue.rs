//! The queue from which any free worker takes the next request.
//!
//! The supervisor writes a request into a free slot and appends that slot to the order ring. Both
//! are read-only to workers. All that workers share for writing is a time stamp and a claim word per
//! slot. That word holds the request's sequence number and its state. One compare-and-swap on it takes
//! a request and records who took it; the supervisor withdraws a request the same way.
//!
//! Invariants:
//! - A sequence number is used once, so a stale view of the ring cannot claim a later request.
//! - An order entry is overwritten only after its request has stopped being claimable.
//! - A slot is reused only after `release`, so its bytes stay put while a worker holds it.

use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::os::{Handle, Segment, monotonic_nanos};
use crate::request::MAX_ENCODED;
use crate::wake::published;

const SLOT_BITS: u32 = 20;
const SLOT_MASK: u64 = (1 << SLOT_BITS) - 1;
pub const MAX_SLOTS: usize = 1 << SLOT_BITS;

/// An odd number of cache lines, so that the slots' first lines spread over the cache's sets.
const SLOT_STRIDE: usize = MAX_ENCODED + 11 * 64;

// Claim states, in a claim word's low bits. Other values are a worker's id.
const OFFERED: u64 = SLOT_MASK;
const WITHDRAWN: u64 = SLOT_MASK - 1;

// Words of the read-only segment. The order ring and one feedback word per slot follow.
const TAIL: usize = 0;
const FLOOR: usize = 1;
const REPORT_PICKUPS: usize = 2;
const EXPECT_MORE: usize = 3;
const ORDER: usize = 8;

/// In a feedback word, beside the granted total.
const CLIENT_GONE: u64 = 1 << 63;
const NEEDLESS: u64 = 1 << 62;
const CANCELLED: u64 = 1 << 61;

/// Each slot has a claim word and, beside it, the time of its last pickup.
const CLAIM_WORDS: usize = 2;

/// Names one request: its sequence number and its slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket(pub(crate) u64);

impl Ticket {
    fn new(sequence: u64, slot: usize) -> Self {
        Self(sequence << SLOT_BITS | slot as u64)
    }

    pub fn slot(self) -> usize {
        (self.0 & SLOT_MASK) as usize
    }

    fn claim_word(self, state: u64) -> u64 {
        self.0 & !SLOT_MASK | state
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Offered,
    TakenBy(usize),
    /// Withdrawn, or overwritten by a faulty worker.
    Void,
}

/// What the supervisor tells a worker about the client of a request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Feedback {
    /// The total [`crate::frame::cost`] of the chunks that no longer count against the window.
    pub granted: u64,
    pub client_gone: bool,
    /// The script need not start.
    pub needless: bool,
    /// The script must end now, because its worker is being shut down.
    pub cancelled: bool,
}

/// What another process needs to open the queue, beside the slot count.
pub type QueueHandles = [Handle; 2];

struct Memory {
    slots: usize,
    requests: Segment,
    claims: Segment,
}

/// Longer than the slots, because withdrawn requests leave gaps.
fn order_len(slots: usize) -> usize {
    (slots * 2).next_power_of_two()
}

fn request_words(slots: usize) -> usize {
    ORDER + order_len(slots) + slots
}

impl Memory {
    fn order_word(&self, sequence: u64) -> usize {
        ORDER + (sequence as usize & (order_len(self.slots) - 1))
    }

    fn feedback_word(&self, ticket: Ticket) -> usize {
        ORDER + order_len(self.slots) + ticket.slot()
    }

    /// The ticket and encoded length that the order ring lists for `sequence`.
    fn entry(&self, sequence: u64) -> (Ticket, usize) {
        let entry = self.requests.word(self.order_word(sequence)).load(Relaxed);
        let slot = (entry & SLOT_MASK) as usize;
        (Ticket::new(sequence, slot), (entry >> SLOT_BITS) as usize)
    }

    fn claim(&self, ticket: Ticket) -> Claim {
        let word = self.claims.word(ticket.slot() * CLAIM_WORDS).load(Acquire);
        match word & SLOT_MASK {
            state if word != ticket.claim_word(state) || state == WITHDRAWN => Claim::Void,
            OFFERED => Claim::Offered,
            worker => Claim::TakenBy(worker as usize),
        }
    }

    fn settle(&self, ticket: Ticket, state: u64) -> bool {
        let (offered, settled) = (ticket.claim_word(OFFERED), ticket.claim_word(state));
        let word = self.claims.word(ticket.slot() * CLAIM_WORDS);
        (word.compare_exchange(offered, settled, AcqRel, Acquire)).is_ok()
    }

    /// The first sequence number in `from..tail` that is still on offer, or `tail`.
    fn first_offered(&self, from: u64, tail: u64) -> u64 {
        (from..tail)
            .find(|&sequence| self.claim(self.entry(sequence).0) == Claim::Offered)
            .unwrap_or(tail)
    }
}

/// The supervisor's end.
pub struct Publisher {
    memory: Memory,
    /// A stack, so that light traffic keeps to the same few pages.
    free_slots: Vec<usize>,
    tail: u64,
    /// Nothing before this is on offer.
    floor: u64,
    /// Workers have been woken for everything before this.
    announced: u64,
}

impl Publisher {
    pub fn create(slots: usize) -> io::Result<(Self, QueueHandles)> {
        assert!((1..=MAX_SLOTS).contains(&slots));
        let (requests, requests_handle) =
            Segment::create(request_words(slots), slots * SLOT_STRIDE, false)?;
        let (claims, claims_handle) = Segment::create(slots * CLAIM_WORDS, 0, true)?;
        let publisher = Self {
            memory: Memory {
                slots,
                requests,
                claims,
            },
            free_slots: (0..slots).rev().collect(),
            tail: 0,
            floor: 0,
            announced: 0,
        };
        Ok((publisher, [requests_handle, claims_handle]))
    }

    /// Offers an encoded request to the workers, unless the queue is full.
    pub fn publish(&mut self, request: &[u8]) -> Option<Ticket> {
        assert!(request.len() <= MAX_ENCODED);
        let order_len = order_len(self.memory.slots) as u64;
        if self.tail - self.floor == order_len && self.tail - self.raise_floor() == order_len {
            return None;
        }
        let slot = self.free_slots.pop()?;
        let ticket = Ticket::new(self.tail, slot);
        let memory = &self.memory;
        memory.requests.write(slot * SLOT_STRIDE, request);
        // Writing only on a change keeps the cache line shared with the workers.
        let feedback = memory.requests.word(memory.feedback_word(ticket));
        if feedback.load(Relaxed) != 0 {
            feedback.store(0, Relaxed);
        }
        let entry = (request.len() as u64) << SLOT_BITS | slot as u64;
        (memory.requests.word(memory.order_word(self.tail))).store(entry, Relaxed);
        (memory.claims.word(slot * CLAIM_WORDS)).store(ticket.claim_word(OFFERED), Release);
        self.tail += 1;
        // Pairs with the acquire in `Claimer::peek`.
        memory.requests.word(TAIL).store(self.tail, Release);
        Some(ticket)
    }

    fn raise_floor(&mut self) -> u64 {
        let floor = self.memory.first_offered(self.floor, self.tail);
        if floor != self.floor {
            self.floor = floor;
            self.memory.requests.word(FLOOR).store(floor, Relaxed);
        }
        floor
    }

    /// How many workers to wake for the requests published since the last call.
    pub fn announce(&mut self) -> usize {
        if self.announced == self.tail {
            return 0;
        }
        let first = self.raise_floor().max(self.announced);
        self.announced = self.tail;
        (self.tail - first) as usize
    }

    pub fn has_offers(&mut self) -> bool {
        self.raise_floor() < self.tail
    }

    /// Has a worker that runs out of requests stay awake for a moment. It is only advice.
    pub fn expect_more(&self, is_expected: bool) {
        let word = self.memory.requests.word(EXPECT_MORE);
        if word.load(Relaxed) != u64::from(is_expected) {
            word.store(is_expected.into(), Relaxed);
        }
    }

    /// Makes `announce` count every request on offer, for when a woken worker has died.
    pub fn forget_announcements(&mut self) {
        self.announced = 0;
    }

    pub fn claim(&self, ticket: Ticket) -> Claim {
        self.memory.claim(ticket)
    }

    /// When a taken request was taken, as its worker says. Just after the pickup it is still older.
    pub fn pickup_time(&self, ticket: Ticket) -> u64 {
        self.memory
            .claims
            .word(ticket.slot() * CLAIM_WORDS + 1)
            .load(Relaxed)
    }

    /// Has workers wake the supervisor when they take a request, which frees a place in the queue.
    /// A `claim` after this sees every pickup that will not be reported.
    pub fn report_pickups(&self, wanted: bool) {
        let word = self.memory.requests.word(REPORT_PICKUPS);
        if word.load(Relaxed) != u64::from(wanted) {
            word.store(wanted.into(), Relaxed);
            published();
        }
    }

    /// Takes a request back. If this returns `true`, no worker has it or ever will.
    pub fn withdraw(&self, ticket: Ticket) -> bool {
        self.memory.settle(ticket, WITHDRAWN)
    }

    pub fn set_feedback(&self, ticket: Ticket, feedback: Feedback) {
        let word = feedback.granted
            | (u64::from(feedback.client_gone) * CLIENT_GONE)
            | (u64::from(feedback.needless) * NEEDLESS)
            | (u64::from(feedback.cancelled) * CANCELLED);
        let index = self.memory.feedback_word(ticket);
        self.memory.requests.word(index).store(word, Release);
    }

    /// Frees the slot of a request that is no longer on offer, and that no worker still reads.
    pub fn release(&mut self, ticket: Ticket) {
        self.free_slots.push(ticket.slot());
    }
}

/// A worker's end.
pub struct Claimer {
    memory: Memory,
    /// Private, so that no other worker can make this one skip a request.
    pub(crate) cursor: u64,
}

impl Claimer {
    pub fn open([requests, claims]: QueueHandles, slots: usize) -> io::Result<Self> {
        let memory = Memory {
            slots,
            requests: Segment::open(requests, request_words(slots), slots * SLOT_STRIDE, false)?,
            claims: Segment::open(claims, slots * CLAIM_WORDS, 0, true)?,
        };
        Ok(Self { memory, cursor: 0 })
    }

    /// Whether a request is on offer.
    pub fn peek(&mut self) -> bool {
        let tail = self.memory.requests.word(TAIL).load(Acquire);
        let floor = self.memory.requests.word(FLOOR).load(Relaxed);
        self.cursor = self.memory.first_offered(self.cursor.max(floor), tail);
        self.cursor < tail
    }

    /// Follows every ticket that has been published.
    pub fn upcoming(&self) -> Ticket {
        Ticket::new(self.memory.requests.word(TAIL).load(Acquire), 0)
    }

    /// Takes the oldest request on offer for `worker`, and copies it to `request`.
    pub fn take(&mut self, worker: usize, request: &mut Vec<u8>) -> Option<Ticket> {
        assert!((worker as u64) < WITHDRAWN);
        while self.peek() {
            let (ticket, len) = self.memory.entry(self.cursor);
            self.cursor += 1;
            if self.memory.settle(ticket, worker as u64) {
                let pickup_time = self.memory.claims.word(ticket.slot() * CLAIM_WORDS + 1);
                pickup_time.store(monotonic_nanos(), Relaxed);
                request.clear();
                (self.memory.requests).append(ticket.slot() * SLOT_STRIDE, len, request);
                return Some(ticket);
            }
        }
        None
    }

    pub(crate) fn expects_more(&self) -> bool {
        self.memory.requests.word(EXPECT_MORE).load(Relaxed) != 0
    }

    /// Call after `take`.
    pub(crate) fn must_report_pickup(&self) -> bool {
        published(); // Pairs with `Publisher::report_pickups`.
        self.memory.requests.word(REPORT_PICKUPS).load(Relaxed) != 0
    }

    pub fn feedback(&self, ticket: Ticket) -> Feedback {
        let index = self.memory.feedback_word(ticket);
        let word = self.memory.requests.word(index).load(Acquire);
        Feedback {
            granted: word & !(CLIENT_GONE | NEEDLESS | CANCELLED),
            cancelled: word & CANCELLED != 0,
            needless: word & NEEDLESS != 0,
            client_gone: word & CLIENT_GONE != 0,
        }
    }
}
