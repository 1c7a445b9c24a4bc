use std::fs;
use std::path::Path;

/// The lowest memory limit of this process's cgroup and its ancestors, v1 or v2.
pub(super) fn cgroup_limit() -> Option<u64> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(Path::new(mount).join(group).join(file)).ok();
        Path::new(group)
            .ancestors()
            .filter_map(|group| read(group)?.trim().parse().ok())
            .min()
    });
    limits.min()
}
