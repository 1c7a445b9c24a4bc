use std::time::Duration;

/// A pause between starts that doubles while they fail.
#[derive(Default)]
pub(super) struct Backoff {
    pause: Duration,
    pub(super) until: Duration,
}

impl Backoff {
    pub(super) fn fail(&mut self, now: Duration) {
        self.pause = (self.pause * 2).clamp(Duration::from_millis(100), Duration::from_secs(5));
        self.until = now + self.pause;
    }

    pub(super) fn has_failed(&self) -> bool {
        !self.pause.is_zero()
    }
}
