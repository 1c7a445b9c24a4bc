//! The memory that one worker shares with the supervisor, and with nobody else.
//!
//! It holds the worker's frame ring, the window through which large request bodies arrive, its
//! deadline, and the flags by which each side says that it sleeps.

mod cpu_limit;
mod receiver;
mod sender;

use crate::os::Handle;
use crate::queue::MAX_SLOTS;
use crate::restores;
use crate::ring::RingLayout;
pub use cpu_limit::CpuLimit;
pub use receiver::{Receiver, Remote, wake_idle};
pub use sender::{Positions, Sender};

/// The most request body bytes that one `ReadBody` brings.
pub const BODY_WINDOW: usize = if cfg!(loom) { 8 } else { 512 * 1024 };

// Words. Those written at different times lie on different cache lines.
const RING: RingLayout = RingLayout {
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
/// The last [`CpuLimit`] that the worker has used up.
const CPU_SPENT: usize = 29;
const DEADLINE: usize = 32;
/// The ticket, plus one, of the running request.
const RUNNING: usize = 33;
/// The PHP heap's size at the end of the last request.
const MEMORY: usize = 34;
const CPU_LIMIT: usize = 35;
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
pub type ChannelHandles = [Handle; 3];
