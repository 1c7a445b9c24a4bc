//! The cost of a worker's latest snapshot restores, for the supervisor's metrics. Reporting one
//! wakes nobody. A reader that lags too far loses the oldest.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::os::Segment;

const KEPT: u64 = if cfg!(loom) { 1 } else { 1024 };

/// The count so far, then the samples.
pub(crate) const WORDS: usize = 1 + KEPT as usize;

#[derive(Debug, Clone, Copy)]
pub struct Restore {
    pub micros: u32,
    pub pages: u32,
}

fn sample_word(first_word: usize, number: u64) -> usize {
    first_word + 1 + (number % KEPT) as usize
}

pub(crate) fn write(memory: &Segment, first_word: usize, restore: Restore) {
    let count = memory.word(first_word).load(Relaxed);
    let sample = u64::from(restore.micros) << 32 | u64::from(restore.pages);
    (memory.word(sample_word(first_word, count))).store(sample, Relaxed);
    // Pairs with the acquire in `read`.
    (memory.word(first_word)).store(count.wrapping_add(1), Release);
}

pub(crate) fn read<'a>(
    memory: &'a Segment,
    first_word: usize,
    seen: &mut u64,
) -> impl Iterator<Item = Restore> + use<'a> {
    let count = memory.word(first_word).load(Acquire);
    let first = std::mem::replace(seen, count).max(count.saturating_sub(KEPT));
    (first..count).map(move |number| {
        let sample = memory.word(sample_word(first_word, number)).load(Relaxed);
        Restore {
            micros: (sample >> 32) as u32,
            pages: sample as u32,
        }
    })
}
