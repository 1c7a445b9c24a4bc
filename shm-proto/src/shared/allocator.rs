//! A buddy allocator. The arena starts empty, and doubles when it has no block to give.
//!
//! A block's first word is its order, with a bit for being free. A free block has its links next.

use nix::fcntl::{FallocateFlags, fallocate};

use super::heap::PAGE_WORDS;
use super::heap::header::{ARENA_ORDER, ARENA_PEAK, ARENA_USED, FREE_BLOCKS};
use super::{Address, Refusal, Result, Transaction};

const MIN_ORDER: u64 = 2;
pub(super) const FREE: u64 = 1 << 8;
pub(super) const NEXT: u64 = 1;
const PREVIOUS: u64 = 2;

/// Freed memory goes back to the system once there is this much, in blocks of this order and up.
const TRIM_WORDS: u64 = 1 << 19;
const TRIM_ORDER: u64 = 12;

impl Transaction<'_> {
    /// The words hold anything, and may be filled without the journal.
    pub(super) fn allocate(&mut self, words: u64) -> Result<Address> {
        assert!(
            !self.has_freed,
            "a rollback could not restore a reused block"
        );
        let wanted = u64::from((words + 1).next_power_of_two().ilog2()).max(MIN_ORDER);
        let mut order = loop {
            match (wanted..=self.get(ARENA_ORDER)).find(|order| self.get(FREE_BLOCKS + order) != 0)
            {
                Some(order) => break order,
                None => self.grow()?,
            }
        };
        let block = self.get(FREE_BLOCKS + order);
        self.unlink(block, order);
        while order > wanted {
            order -= 1;
            self.link(block + (1 << order), order);
        }
        self.set(block, order);
        let used = self.add(ARENA_USED, 1 << order);
        if used > self.get(ARENA_PEAK) {
            self.put(ARENA_PEAK, used);
        }
        Ok(block + 1)
    }

    pub(super) fn allocate_zeroed(&mut self, words: u64) -> Result<Address> {
        let record = self.allocate(words)?;
        (record..record + words).for_each(|at| self.put(at, 0));
        Ok(record)
    }

    pub(super) fn free(&mut self, record: Address) {
        let order = self.get(record - 1);
        assert!(order < FREE, "a block is freed twice");
        self.has_freed = true;
        self.add(ARENA_USED, -(1 << order));
        self.merge(record - 1, order);
    }

    fn grow(&mut self) -> Result<()> {
        match self.get(ARENA_ORDER) {
            0 => {
                self.set(ARENA_ORDER, MIN_ORDER);
                self.link(self.layout.arena, MIN_ORDER);
            }
            order if order < self.layout.max_order => {
                self.set(ARENA_ORDER, order + 1);
                self.merge(self.layout.arena + (1 << order), order);
            }
            _ => return Err(Refusal::Bytes(self.settings.max_bytes)),
        }
        Ok(())
    }

    fn merge(&mut self, mut block: Address, mut order: u64) {
        let arena = self.layout.arena;
        while order < self.get(ARENA_ORDER) {
            let buddy = arena + ((block - arena) ^ (1 << order));
            if self.get(buddy) != order | FREE {
                break;
            }
            self.unlink(buddy, order);
            (block, order) = (block.min(buddy), order + 1);
        }
        self.link(block, order);
    }

    fn link(&mut self, block: Address, order: u64) {
        let next = self.get(FREE_BLOCKS + order);
        self.set(block, order | FREE);
        self.set(block + NEXT, next);
        self.set(block + PREVIOUS, 0);
        if next != 0 {
            self.set(next + PREVIOUS, block);
        }
        self.set(FREE_BLOCKS + order, block);
    }

    /// Journals the block's own three words too, since its next user may overwrite them.
    fn unlink(&mut self, block: Address, order: u64) {
        let (next, previous) = (self.get(block + NEXT), self.get(block + PREVIOUS));
        (block..=block + PREVIOUS).for_each(|at| self.set(at, 0));
        match previous {
            0 => self.set(FREE_BLOCKS + order, next),
            _ => self.set(previous + NEXT, next),
        }
        if next != 0 {
            self.set(next + PREVIOUS, previous);
        }
    }

    /// Gives the pages of large free blocks back to the system.
    pub(super) fn trim(&mut self) {
        self.commit();
        if self.get(ARENA_PEAK) < self.get(ARENA_USED) + TRIM_WORDS {
            return;
        }
        for order in TRIM_ORDER..=self.get(ARENA_ORDER) {
            let mut block = self.get(FREE_BLOCKS + order);
            while block != 0 {
                let (start, len) = (block + PAGE_WORDS, (1 << order) - PAGE_WORDS);
                let mode =
                    FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
                // If it fails, the pages only stay.
                let _ = fallocate(&self.file, mode, 8 * start as i64, 8 * len as i64);
                block = self.get(block + NEXT);
            }
        }
        self.put(ARENA_PEAK, self.get(ARENA_USED));
    }
}
