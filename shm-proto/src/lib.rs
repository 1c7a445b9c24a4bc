//! Everything that the supervisor and its workers must agree on.
//!
//! Requests travel through the [`queue`], answers come back through each
//! worker's [`channel`], and process management uses [`control`] messages.
//! The supervisor's half of each treats shared memory as input: it copies,
//! checks, and only then uses.

pub mod channel;
#[cfg(not(loom))]
pub mod control;
pub mod fields;
pub mod frame;
pub mod notice;
#[cfg(not(loom))]
pub mod process;
pub mod queue;
pub mod realtime;
pub mod request;
pub mod restores;
mod ring;
pub mod routed;
#[cfg(not(loom))]
pub mod script;
#[cfg(not(loom))]
pub mod shared;
#[cfg(not(loom))]
pub mod site_socket;
#[cfg(not(loom))]
pub mod socket;
pub mod spans;
#[cfg(not(loom))]
pub mod tasks;
mod wake;
pub mod wire;
#[cfg(not(loom))]
pub mod writes;

#[cfg_attr(loom, path = "os/model.rs")]
mod os;

pub use os::{Bell, monotonic_nanos};

/// Both executables must report the same version, since the layouts here are not stable.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a peer did that a working one never does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("ring position {0} is out of range")]
    RingPosition(u64),
    #[error("frame of {0} bytes is over the limit")]
    FrameLength(usize),
    #[error("unknown frame kind {0}")]
    FrameKind(u8),
    #[error("a field runs past the end of its message")]
    Truncated,
    #[error("{0}")]
    Sequence(&'static str),
}
