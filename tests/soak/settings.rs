//! What the environment chooses. With nothing set, this is the short run.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// Without this variable, glibc keeps up to twice the largest recent buffer, which looks like a leak.
pub const FIXED_THRESHOLD: (&str, &str) = ("MALLOC_MMAP_THRESHOLD_", "131072");

pub struct Settings {
    pub seed: u64,
    pub duration: Duration,
    /// A client's mean pause between two requests.
    pub pause: Duration,
    pub executable: Option<PathBuf>,
}

impl Settings {
    pub fn from_environment() -> Self {
        Self {
            seed: variable("SOAK_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000)),
            duration: Duration::from_secs(variable("SOAK_SECONDS").unwrap_or(8)),
            pause: Duration::from_millis(variable("SOAK_PAUSE_MS").unwrap_or(100)),
            executable: variable("SOAK_EXECUTABLE"),
        }
    }

    /// Caches and heaps take minutes to reach their working size.
    pub fn judges_memory(&self) -> bool {
        self.duration >= Duration::from_secs(300)
    }

    /// A renewal comes after a third of this.
    pub fn certificate_seconds(&self) -> u64 {
        if self.is_short() { 6 } else { 45 }
    }

    /// A loaded machine could not renew the certificates of a short run before they end.
    pub fn certificate_grace(&self) -> Duration {
        Duration::from_secs(if self.is_short() { 40 } else { 0 })
    }

    fn is_short(&self) -> bool {
        self.duration < Duration::from_secs(60)
    }

    /// A run of seconds has no time for more, but still passes every limit at which the server
    /// changes its ways.
    pub fn largest_size(&self) -> usize {
        if self.is_short() { 4 << 20 } else { usize::MAX }
    }
}

fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    let value = text.parse().ok();
    Some(value.unwrap_or_else(|| panic!("{name} cannot be `{text}`")))
}
