//! The distinct call stacks of a run, each with the sums of its spans.

use std::collections::HashMap;

use shm_proto::spans::{NameId, Span, SpanTree};

/// A format that spells each stack out grows with the square of the depth. It stays within this.
pub(super) const MAX_BYTES: usize = 64 << 20;

/// Wall and CPU time in nanoseconds, and the growth of memory in bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost(pub(super) [i64; 3]);

impl Cost {
    fn of(span: &Span) -> Self {
        Self([
            (span.end - span.start) as i64,
            span.usage.cpu_nanos as i64,
            span.usage.growth(),
        ])
    }

    pub(super) fn add(&mut self, other: Self) {
        self.0 = std::array::from_fn(|index| self.0[index].wrapping_add(other.0[index]));
    }

    fn subtract(&mut self, other: Self) {
        self.add(Self(other.0.map(i64::wrapping_neg)));
    }
}

#[derive(Default)]
pub(super) struct Stack {
    pub(super) name: NameId,
    /// An earlier stack, but for the first, which is `main()` alone.
    pub(super) caller: usize,
    pub(super) calls: u64,
    pub(super) inclusive: Cost,
    pub(super) peak_growth: u64,
    depth: usize,
}

pub(super) struct Stacks {
    pub(super) all: Vec<Stack>,
    /// For each span, its stack as far as that can be spelt out, and what it cost without its
    /// callees. Other coroutines run beside a span, and take nothing from it.
    pub(super) own: Vec<(usize, Cost)>,
}

impl Stacks {
    pub(super) fn of(tree: &SpanTree) -> Self {
        let (mut all, mut own) = (Vec::<Stack>::new(), Vec::<(usize, Cost)>::new());
        let mut known = HashMap::new();
        for span in &tree.spans {
            let (cost, parent) = (Cost::of(span), span.parent.index());
            let caller = own.get(parent).map(|parent| parent.0);
            let index = *known.entry((caller, span.name)).or_insert_with(|| {
                all.push(Stack {
                    name: span.name,
                    caller: caller.unwrap_or(0),
                    depth: caller.map_or(0, |caller| all[caller].depth + 1),
                    ..Stack::default()
                });
                all.len() - 1
            });
            let stack = &mut all[index];
            stack.calls += 1;
            stack.inclusive.add(cost);
            stack.peak_growth = stack.peak_growth.saturating_add(span.usage.peak_growth);
            if caller.is_some() && tree.spans[parent].coroutine == span.coroutine {
                own[parent].1.subtract(cost);
            }
            own.push((index, cost));
        }
        let shortened = shorten(&all, tree);
        own.iter_mut().for_each(|span| span.0 = shortened[span.0]);
        Self { all, own }
    }

    /// From the innermost name outwards.
    pub(super) fn names(&self, stack: usize) -> impl Iterator<Item = NameId> {
        std::iter::successors(Some(stack), |&it| (it != 0).then(|| self.all[it].caller))
            .map(|it| self.all[it].name)
    }
}

/// Maps each stack to its beginning, at the greatest depth that keeps all within `MAX_BYTES`.
fn shorten(all: &[Stack], tree: &SpanTree) -> Vec<usize> {
    const FIGURE_BYTES: usize = 22;
    let (mut lengths, mut bytes_by_depth) = (Vec::new(), vec![0; all.len()]);
    for stack in all {
        let name = tree.names[stack.name.0 as usize].text.len();
        let length = lengths.get(stack.caller).unwrap_or(&FIGURE_BYTES) + name + 1;
        bytes_by_depth[stack.depth] += length;
        lengths.push(length);
    }
    let mut total = 0;
    let too_deep = bytes_by_depth.iter().position(|bytes| {
        total += bytes;
        total > MAX_BYTES
    });
    let mut shortened = vec![0];
    for (index, stack) in all.iter().enumerate().skip(1) {
        let fits = too_deep.is_none_or(|depth| stack.depth < depth);
        shortened.push(if fits { index } else { shortened[stack.caller] });
    }
    shortened
}
