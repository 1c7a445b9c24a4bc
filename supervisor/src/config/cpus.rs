//! How many CPUs the server may use, which sizes its defaults.

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::{Pid, SysconfVar, sysconf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cpus {
    pub count: usize,
    /// What lowered the count below the host's.
    pub source: &'static str,
    pub host: Option<usize>,
}

impl Cpus {
    pub fn detect() -> Self {
        // The standard library floors the cgroup quota, v1 or v2, and caps it by the affinity mask.
        let usable = std::thread::available_parallelism().ok().map(usize::from);
        let mask = sched_getaffinity(Pid::from_raw(0)).ok();
        let in_mask = |mask: CpuSet| {
            (0..CpuSet::count())
                .filter(|&cpu| mask.is_set(cpu) == Ok(true))
                .count()
        };
        let online = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten();
        Self::explain(
            usable,
            mask.map(in_mask),
            online.map(|count| count as usize),
        )
    }

    pub(super) fn explain(
        usable: Option<usize>,
        affinity: Option<usize>,
        host: Option<usize>,
    ) -> Self {
        let source = match (usable, affinity, host) {
            (Some(usable), Some(affinity), _) if usable < affinity => "cgroup quota",
            (Some(_), Some(affinity), Some(host)) if affinity < host => "affinity",
            (Some(_), Some(_), Some(_)) => "host",
            _ => "unknown",
        };
        Self {
            count: usable.unwrap_or(4),
            source,
            host,
        }
    }
}
