//! A pipe of bytes from one process to one other.
//!
//! Positions count bytes since the start and never wrap. Each side keeps its own position in
//! private memory and only mirrors it, so the peer cannot move it.

use std::sync::atomic::Ordering::{Acquire, Release};

use crate::Violation;
use crate::os::Segment;

/// Where a ring lies in its segment. Its bytes start at offset 0.
#[derive(Clone, Copy)]
pub(crate) struct RingLayout {
    pub(crate) written_word: usize,
    pub(crate) read_word: usize,
    pub(crate) capacity: usize,
}

impl RingLayout {
    /// The offset of `position`, and how many of `len` bytes fit before the ring's end.
    fn locate(&self, position: u64, len: usize) -> (usize, usize) {
        let offset = (position % self.capacity as u64) as usize;
        (offset, len.min(self.capacity - offset))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Producer {
    layout: RingLayout,
    written: u64,
    /// The consumer's position when last seen, which spares a cache miss on most writes.
    seen_read: u64,
}

impl Producer {
    pub(crate) fn new(layout: RingLayout) -> Self {
        Self {
            layout,
            written: 0,
            seen_read: 0,
        }
    }

    fn known_room(&self) -> usize {
        let used = self.written.wrapping_sub(self.seen_read) as usize;
        // Ending the worker is better than waiting for room that will never come.
        (self.layout.capacity.checked_sub(used)).expect("the ring has been overwritten")
    }

    pub(crate) fn room(&mut self, memory: &Segment) -> usize {
        // Pairs with the release in `Consumer::take`.
        self.seen_read = memory.word(self.layout.read_word).load(Acquire);
        self.known_room()
    }

    /// Copies as much as fits and returns the rest. Nothing shows before `publish`.
    pub(crate) fn stage<'a>(&mut self, memory: &Segment, data: &'a [u8]) -> &'a [u8] {
        let room = match self.known_room() {
            room if room >= data.len() => room,
            _ => self.room(memory),
        };
        let (fits, rest) = data.split_at(data.len().min(room));
        let (offset, before_end) = self.layout.locate(self.written, fits.len());
        memory.write(offset, &fits[..before_end]);
        memory.write(0, &fits[before_end..]);
        self.written += fits.len() as u64;
        rest
    }

    pub(crate) fn publish(&self, memory: &Segment) {
        // Pairs with the acquire in `Consumer::refresh`.
        (memory.word(self.layout.written_word)).store(self.written, Release);
    }
}

pub(crate) struct Consumer {
    layout: RingLayout,
    read: u64,
    available: usize,
}

impl Consumer {
    pub(crate) fn new(layout: RingLayout) -> Self {
        Self {
            layout,
            read: 0,
            available: 0,
        }
    }

    /// Learns of newly published bytes, and returns whether there is anything to take.
    pub(crate) fn refresh(&mut self, memory: &Segment) -> Result<bool, Violation> {
        let written = memory.word(self.layout.written_word).load(Acquire);
        let available = written.wrapping_sub(self.read);
        if available > self.layout.capacity as u64 {
            return Err(Violation::RingPosition(written));
        }
        self.available = available as usize;
        Ok(available > 0)
    }

    /// Grows `to` towards `len` bytes from what `refresh` found. Returns whether it got there.
    pub(crate) fn take(&mut self, memory: &Segment, to: &mut Vec<u8>, len: usize) -> bool {
        let count = (len - to.len()).min(self.available);
        if count > 0 {
            let (offset, before_end) = self.layout.locate(self.read, count);
            memory.append(offset, before_end, to);
            memory.append(0, count - before_end, to);
            self.read += count as u64;
            self.available -= count;
            memory.word(self.layout.read_word).store(self.read, Release);
        }
        to.len() == len
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn ring(capacity: usize) -> (Segment, Producer, Consumer) {
        let layout = RingLayout {
            written_word: 0,
            read_word: 1,
            capacity,
        };
        let (memory, _) = Segment::create(2, capacity, true).unwrap();
        (memory, Producer::new(layout), Consumer::new(layout))
    }

    #[test]
    fn any_interleaving_delivers_the_published_bytes_in_order() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let capacity = rng.usize(1..200);
            let (memory, mut producer, mut consumer) = ring(capacity);
            let (mut staged, mut published, mut received) = (Vec::new(), 0, Vec::new());
            for _ in 0..500 {
                match rng.u8(0..3) {
                    0 => {
                        let data: Vec<u8> = (0..rng.usize(0..300)).map(|_| rng.u8(..)).collect();
                        let accepted = data.len() - producer.stage(&memory, &data).len();
                        let room = capacity - (staged.len() - received.len());
                        assert_eq!(accepted, data.len().min(room), "seed {seed}");
                        staged.extend_from_slice(&data[..accepted]);
                    }
                    1 => {
                        producer.publish(&memory);
                        published = staged.len();
                    }
                    _ => {
                        let wanted = received.len() + rng.usize(0..300);
                        consumer.refresh(&memory).unwrap();
                        consumer.take(&memory, &mut received, wanted);
                        assert_eq!(received, staged[..wanted.min(published)], "seed {seed}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_position_beyond_the_capacity_or_behind_the_reader_is_refused() {
        let (memory, mut producer, mut consumer) = ring(16);
        producer.stage(&memory, b"12345678");
        producer.publish(&memory);
        consumer.refresh(&memory).unwrap();
        assert!(consumer.take(&memory, &mut Vec::new(), 8));
        for position in [7, 25, u64::MAX] {
            memory.word(0).store(position, Release);
            let refused = Err(Violation::RingPosition(position));
            assert_eq!(consumer.refresh(&memory), refused);
        }
    }
}
