//! One line for each stack, with its own wall time in microseconds.

use std::collections::BTreeMap;

use super::Profile;

pub(super) fn encode(profile: &Profile) -> Vec<u8> {
    let mut nanos = BTreeMap::<usize, i64>::new();
    for (stack, cost) in &profile.stacks.own {
        let sum = nanos.entry(*stack).or_default();
        *sum = sum.saturating_add(cost.0[0]);
    }
    let clean = |name: &shm_proto::spans::Name| {
        name.text
            .replace(|it: char| it == ';' || it.is_control(), "_")
    };
    let names: Vec<_> = profile.tree.names.iter().map(clean).collect();
    let mut out = Vec::new();
    for (stack, nanos) in nanos {
        let mut frames: Vec<_> =
            (profile.stacks.names(stack).map(|it| &*names[it.0 as usize])).collect();
        frames.reverse();
        out.extend(frames.join(";").bytes());
        out.extend(format!(" {}\n", (nanos.max(0) as u64 + 500) / 1000).bytes());
    }
    out
}
