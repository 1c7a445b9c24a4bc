//! Rare reports from PHP processes, which the supervisor turns into log lines.

use serde::{Deserialize, Serialize};

use crate::Violation;

/// Longer texts are cut, so that a notice fits one frame however it is escaped.
const MAX_TEXT: usize = 16 * 1024;

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The worker is about to take requests. A resident one has finished its bootstrap.
    Ready {
        pid: u32,
    },
    /// The worker has got through the engine's locks, as `Command::Spawn` asked it to show.
    LocksPassed,
    Log(LogLine),
    /// The bytes that an async task has printed.
    Discarded(u64),
    Opcache(OpcacheState),
    Deadlock(Deadlock),
    /// A resident worker takes no more requests, and exits when those in flight have ended.
    Recycling {
        reason: RecycleReason,
        memory_bytes: u64,
    },
    /// A worker cannot return to its snapshot. It has ended its request, and exits.
    Fallback(Fallback),
    /// A preset has booted.
    Standing(Standing),
}

/// Where a preset's snapshot stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub holds: Holds,
    /// The first observation, or whatever has made a snapshot impossible.
    pub stopped_by: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holds {
    WholeBoot,
    PartOfBoot,
    /// There is no snapshot, and requests run as in classic mode.
    Nothing,
}

/// What a request did that a restore cannot undo. The values index [`Fallback::NAMES`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fallback {
    Thread,
    Library,
    Mapping,
    Descriptor,
    Attribute,
}

impl Fallback {
    pub const NAMES: [&str; 5] = ["thread", "library", "mapping", "descriptor", "attribute"];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecycleReason {
    Scheduled,
    MaxMemory,
    Error,
}

impl RecycleReason {
    pub const NAMES: [&str; 3] = ["scheduled", "max_memory", "error"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LogLine {
    pub level: Level,
    pub message: String,
    pub request_id: Option<String>,
    pub php_error: Option<PhpError>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PhpError {
    pub kind: String,
    pub file: String,
    pub line: u32,
}

/// Why OPcache restarts. The values index [`OpcacheState::restarts`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestartReason {
    Reset,
    OutOfMemory,
    HashOverflow,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpcacheState {
    /// Whether the reporting process uses the cache.
    pub cached: bool,
    pub pending: Option<RestartReason>,
    /// Completed restarts, by reason.
    pub restarts: [u64; 3],
}

/// Tasks that each wait for a mutex which the next one holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadlock {
    pub waiting_worker: u64,
    pub holding_worker: u64,
    pub mutexes: Vec<u64>,
}

impl Notice {
    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a notice has no map keys to refuse")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Violation> {
        serde_json::from_slice(bytes).map_err(|_| Violation::Sequence("malformed notice"))
    }
}

/// Makes log text from bytes of any length and encoding.
pub fn log_text(bytes: &[u8]) -> String {
    match bytes.get(..MAX_TEXT) {
        Some(start) => String::from_utf8_lossy(start).into_owned() + "…(truncated)",
        None => String::from_utf8_lossy(bytes).into_owned(),
    }
}
