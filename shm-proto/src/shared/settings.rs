//! The limits that a heap is made with.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Without it there is no heap, and only `max_value_size` applies.
    pub enabled: bool,
    pub max_entries: u64,
    pub max_bytes: u64,
    pub max_value_size: u64,
    pub max_channel_bytes: u64,
    pub cycle_depth: u64,
    pub cycle_edges: u64,
    pub counts_operations: bool,
    pub lock_diagnostics: LockDiagnostics,
    pub lock_poll_interval_ms: u64,
}

/// What is done about mutexes whose holders wait for each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockDiagnostics {
    Off,
    Warn,
    Strict,
}

impl LockDiagnostics {
    pub const ALL: [Self; 3] = [Self::Off, Self::Warn, Self::Strict];

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Warn => "warn",
            Self::Strict => "strict",
        }
    }
}
