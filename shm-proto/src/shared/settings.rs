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

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_entries: 100_000,
            max_bytes: 1 << 30,
            max_value_size: 1 << 20,
            max_channel_bytes: 64 << 20,
            cycle_depth: 16,
            cycle_edges: 10_000,
            counts_operations: true,
            lock_diagnostics: match cfg!(debug_assertions) {
                true => LockDiagnostics::Strict,
                false => LockDiagnostics::Warn,
            },
            lock_poll_interval_ms: 100,
        }
    }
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
