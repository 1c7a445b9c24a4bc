//! Which pages have been purged. A purge notes its moment and visits no page, so it takes the same
//! time for any number of them. Each page is checked against these notes before it is used.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Tags share a fixed table, so any number of them take the same memory. When two have the same
/// place, a purge of one costs the other's pages a miss.
const TAG_PLACES: u64 = 1 << 16;
/// Apart from the tags', since any visitor's `POST` purges its target.
const TARGET_PLACES: u64 = 1 << 13;

/// What can be purged: the site, a tag, or the pages at one target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subject(u32);

impl Subject {
    pub(super) const SITE: Self = Self(0);
}

/// How many purges there had been.
#[derive(Clone, Copy)]
pub(super) struct Moment(u64);

pub(super) struct Purges {
    count: AtomicU64,
    /// For each subject, the number of its last purge.
    latest: Box<[AtomicU64]>,
    hasher: RandomState,
}

impl Purges {
    pub(super) fn new() -> Self {
        let places = 0..=TAG_PLACES + TARGET_PLACES;
        Self {
            count: AtomicU64::new(0),
            latest: places.map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::new(),
        }
    }

    pub(super) fn tag(&self, tag: &[u8]) -> Subject {
        Subject((1 + self.hasher.hash_one(tag) % TAG_PLACES) as u32)
    }

    pub(super) fn target(&self, target: &[u8]) -> Subject {
        Subject((1 + TAG_PLACES + self.hasher.hash_one(target) % TARGET_PLACES) as u32)
    }

    /// Take it before the script starts, so that a purge during its run counts against its page.
    pub(super) fn now(&self) -> Moment {
        Moment(self.count.load(SeqCst))
    }

    pub(super) fn record(&self, subject: Subject) {
        let number = self.count.fetch_add(1, SeqCst) + 1;
        self.latest[subject.0 as usize].fetch_max(number, SeqCst);
    }

    pub(super) fn any_since(&self, moment: Moment, subjects: &[Subject]) -> bool {
        (subjects.iter()).any(|it| self.latest[it.0 as usize].load(SeqCst) > moment.0)
    }
}
