//! The processes that use the heap, and what is done when one has died.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::heap::header::{LAST_IDENTITY, MEMBERS};
use super::list::List;
use super::{Address, Heap, Result, Transaction};

const LINKS: u64 = 0;
const IDENTITY: u64 = 2;
/// The id that users see.
pub(super) const WORKER: u64 = 3;
/// The name of its doorbell, or 0.
pub(super) const BELL: u64 = 4;
pub(super) const RUNG: u64 = 5;
// Lists of holds.
pub(super) const REFERENCES: u64 = 6;
pub(super) const CLAIMS_AND_WAITS: u64 = 8;
const WORDS: u64 = 10;

pub(super) const ALL: List = List {
    head: MEMBERS,
    links: LINKS,
};

/// A patrol would rather come back later than wait for a process that has been stopped.
const PATROL_NAPS: u32 = 40;

/// One life of one process. It is a record lock on that byte of the heap's file, which the kernel
/// lifts when the process ends, and which no child inherits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity(pub u64);

impl Identity {
    pub(super) fn record_lock(self, kind: i32) -> libc::flock {
        libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: self.0 as _,
            l_len: 1,
            l_pid: 0,
        }
    }
}

/// A process with a record in the heap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Member {
    pub(super) at: Address,
    pub(super) identity: Identity,
}

impl Member {
    pub fn identity(self) -> Identity {
        self.identity
    }
}

impl Heap {
    pub fn new_identity(&self) -> io::Result<Identity> {
        let identity = Identity(self.word(LAST_IDENTITY).fetch_add(1, Relaxed) + 1);
        let lock = identity.record_lock(libc::F_WRLCK);
        fcntl(&self.file, FcntlArg::F_SETLK(&lock))?;
        Ok(identity)
    }

    /// When in doubt it is, since taking over from the living would break the heap.
    pub(super) fn is_alive(&self, identity: Identity) -> bool {
        let mut lock = identity.record_lock(libc::F_WRLCK);
        // Unlike F_GETLK, this also sees the locks of the process that asks.
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut lock)).is_err()
            || i32::from(lock.l_type) != libc::F_UNLCK
    }

    pub fn join(&self, identity: Identity, worker: u64) -> Result<Member> {
        self.change(Member { at: 0, identity }, |change| {
            let at = change.allocate_zeroed(WORDS)?;
            change.put(at + IDENTITY, identity.0);
            change.put(at + WORKER, worker);
            ALL.push(change, at);
            Ok(Member { at, identity })
        })
    }

    pub fn has_members(&self) -> bool {
        ALL.len(self) > 0
    }

    /// Whether a member has anything that `release_holds` might release.
    pub fn has_holds(&self, member: Member) -> bool {
        self.get(member.at + REFERENCES) != 0 || self.get(member.at + CLAIMS_AND_WAITS) != 0
    }

    /// Releases what the dead had, repeats wake-ups that went unanswered, and returns free memory.
    /// Some process must call this regularly.
    pub fn patrol(&self, identity: Identity) {
        let patrol = Member { at: 0, identity };
        let Some(change) = (self.has_members().then(|| self.lock(patrol, PATROL_NAPS))).flatten()
        else {
            return;
        };
        let mut suspects: Vec<_> = (ALL.iter(self).map(|member| self.get(member + IDENTITY)))
            .chain(self.parcel_keepers())
            .collect();
        change.finish();
        suspects.sort_unstable();
        suspects.dedup();
        suspects.retain(|&suspect| !self.is_alive(Identity(suspect)));
        if let Some(mut change) = self.lock(patrol, PATROL_NAPS) {
            change.bury(&suspects);
            change.repeat_wake_ups();
            change.trim();
            change.finish();
        }
    }
}

impl Transaction<'_> {
    fn bury(&mut self, dead: &[u64]) {
        if dead.is_empty() {
            return;
        }
        // Before the members, whose absence would let a later patrol skip this.
        self.drop_parcels_of(dead);
        for member in ALL.iter(self).collect::<Vec<_>>() {
            if dead.contains(&self.get(member + IDENTITY)) {
                self.release_holds_of(member, true);
                ALL.remove(self, member);
                self.free(member);
                self.commit();
            }
        }
    }
}
