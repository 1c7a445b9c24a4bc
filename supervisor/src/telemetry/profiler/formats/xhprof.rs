//! What `xhprof_disable()` returns: the sums for each pair of caller and callee.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Profile;
use super::stacks::Cost;

#[derive(Serialize)]
pub struct Edge {
    ct: u64,
    wt: i64,
    cpu: i64,
    mu: i64,
    pmu: u64,
}

/// How many calls of the same function are around each stack's last.
fn recursion_levels(profile: &Profile) -> Vec<usize> {
    let stacks = &profile.stacks.all;
    let mut callees = vec![Vec::new(); stacks.len()];
    (1..stacks.len()).for_each(|index| callees[stacks[index].caller].push(index));
    let (mut levels, mut open) = (vec![0; stacks.len()], vec![0; profile.tree.names.len()]);
    let mut pending = vec![(0, true)];
    while let Some((index, is_entry)) = pending.pop() {
        let open = &mut open[stacks[index].name.0 as usize];
        if is_entry {
            levels[index] = *open;
            *open += 1;
            pending.push((index, false));
            pending.extend(callees[index].iter().map(|&callee| (callee, true)));
        } else {
            *open -= 1;
        }
    }
    levels
}

pub(in crate::telemetry::profiler) fn edges(profile: &Profile) -> BTreeMap<String, Edge> {
    let (stacks, levels) = (&profile.stacks.all, recursion_levels(profile));
    // Readers add up a function's edges, so a recursive call needs a name of its own.
    let name = |index: usize| {
        let text = profile.text(stacks[index].name).replace("==>", "=>");
        match levels[index] {
            0 => text,
            level => format!("{text}@{level}"),
        }
    };
    let mut sums = BTreeMap::<String, (u64, Cost, u64)>::new();
    for (index, stack) in stacks.iter().enumerate() {
        let key = match index {
            0 => name(0),
            _ => format!("{}==>{}", name(stack.caller), name(index)),
        };
        let (calls, cost, peak) = sums.entry(key).or_default();
        (*calls, *peak) = (*calls + stack.calls, peak.saturating_add(stack.peak_growth));
        cost.add(stack.inclusive);
    }
    let edge = |(ct, Cost([wall, cpu, mu]), pmu)| Edge {
        ct,
        wt: wall / 1000,
        cpu: cpu / 1000,
        mu,
        pmu,
    };
    sums.into_iter()
        .map(|(key, sums)| (key, edge(sums)))
        .collect()
}
