//! Keeps the graph of references free of loops, which counting could never free.

use std::collections::hash_map::Entry::Vacant;
use std::collections::{HashMap, VecDeque};

use super::blob::referrers;
use super::{Address, Entry, Heap, Refusal, Result};

pub(super) fn show(path: &[u64]) -> String {
    let ids: Vec<_> = path.iter().map(|id| format!("#{id}")).collect();
    ids.join(" → ")
}

impl Heap {
    /// Searches breadth first for a way from `added` back to `owner`.
    pub(super) fn refuse_cycle(&self, owner: Address, added: &[Entry]) -> Result<()> {
        // Nothing can refer to the heap's own entries.
        if added.is_empty() || self.kind_at(owner).is_none() {
            return Ok(());
        }
        let into = self.entry_at(owner).id;
        let beyond = |what, limit| Err(Refusal::SearchBounds { what, limit, into });
        let mut reached_from: HashMap<_, _> = added.iter().map(|&entry| (entry, None)).collect();
        let mut pending: VecDeque<_> = added.iter().map(|&entry| (entry, 0)).collect();
        let mut edges = 0;
        while let Some((entry, depth)) = pending.pop_front() {
            if entry.at == owner {
                let back = std::iter::successors(Some(entry), |step| reached_from[step]);
                let mut path: Vec<_> = back.map(Entry::id).collect();
                path.reverse();
                if path.len() == 1 {
                    path.push(into);
                }
                return Err(Refusal::Cycle { path, into });
            }
            for next in (referrers(entry.at).iter(self)).flat_map(|blob| self.references(blob)) {
                edges += 1;
                if edges > self.settings.cycle_edges {
                    return beyond("edges", self.settings.cycle_edges);
                }
                if let Vacant(unseen) = reached_from.entry(next) {
                    if depth >= self.settings.cycle_depth {
                        return beyond("levels", self.settings.cycle_depth);
                    }
                    unseen.insert(Some(entry));
                    pending.push_back((next, depth + 1));
                }
            }
        }
        Ok(())
    }
}
