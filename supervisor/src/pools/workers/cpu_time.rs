//! Measures the CPU time of requests that last, so that a worker need not time each of its own.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use shm_proto::channel::{CpuLimit, Receiver};

/// Measuring begins at this age, which most requests never reach. What one has used by then is free.
const UNMEASURED: Duration = Duration::from_millis(20);

struct Measurement {
    limit: CpuLimit,
    /// The process's CPU time when it began.
    baseline: Duration,
    spent_at: Option<Duration>,
}

#[derive(Default)]
pub(super) struct CpuWatch(Option<Measurement>);

impl CpuWatch {
    /// When the running request was found to have used up its CPU time, if it has.
    pub(super) fn spent_at(
        &mut self,
        channel: &Receiver,
        pid: u32,
        now: Duration,
    ) -> Option<Duration> {
        let limit = channel
            .cpu_limit()
            .filter(|it| now >= it.since() + UNMEASURED)?;
        let Some(measurement) = self.0.as_mut().filter(|it| it.limit == limit) else {
            self.0 = cpu_time(pid).map(|baseline| Measurement {
                limit,
                baseline,
                spent_at: None,
            });
            return None;
        };
        if measurement.spent_at.is_none()
            && now >= limit.since() + limit.length()
            && cpu_time(pid)? >= measurement.baseline + limit.length()
        {
            channel.declare_spent(limit);
            measurement.spent_at = Some(now);
        }
        measurement.spent_at
    }
}

/// User and system time, as PHP's own timer counts it.
fn cpu_time(pid: u32) -> Option<Duration> {
    let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).ok()?;
    clock_gettime(clock).ok().map(Duration::from)
}
