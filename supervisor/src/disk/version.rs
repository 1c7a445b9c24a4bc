//! Tells whether a file has changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

/// Timestamps are this coarse at worst, so a younger file could change again unnoticed.
const SETTLING_TIME: Duration = Duration::from_millis(20);

/// Changes whenever the content of a settled file may have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    identity: [u64; 3],
    changed: Duration,
}

impl Version {
    pub fn of(file: &Metadata) -> Self {
        Self {
            identity: [file.dev(), file.ino(), file.len()],
            changed: Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32),
        }
    }

    /// Whether any further change will make a new version.
    pub fn is_settled(&self) -> bool {
        let margin = match self.changed.subsec_nanos() {
            // A file system without fractions has timestamps in whole seconds.
            0 => Duration::from_secs(1),
            _ => SETTLING_TIME,
        };
        ((UNIX_EPOCH + self.changed).elapsed()).is_ok_and(|age| age >= margin)
    }
}
