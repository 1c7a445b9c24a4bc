//! Which spans are open in each coroutine.

use rustc_hash::FxHashMap;
use shm_proto::spans::SpanId;

use crate::scheduler::{self, FiberId};

/// The parents that a new span gets.
#[derive(Clone, Copy, Default)]
pub(super) struct Parents {
    pub(super) any: SpanId,
    pub(super) apm: SpanId,
}

#[derive(Default)]
pub(super) struct Stack {
    pub(super) coroutine: u32,
    /// What was open where the coroutine started. They stay its parents after they have closed.
    inherited: Parents,
    /// Both in the order of opening, which is that of the ids.
    pub(super) open: Vec<SpanId>,
    open_apm: Vec<SpanId>,
}

impl Stack {
    pub(super) fn parents(&self) -> Parents {
        Parents {
            any: self.open.last().copied().unwrap_or(self.inherited.any),
            apm: self.open_apm.last().copied().unwrap_or(self.inherited.apm),
        }
    }

    pub(super) fn push(&mut self, id: SpanId, is_apm: bool) {
        self.open.push(id);
        if is_apm {
            self.open_apm.push(id);
        }
    }

    /// Spans may close in any order. Returns whether it was open here.
    fn remove(&mut self, id: SpanId) -> bool {
        let remove = |open: &mut Vec<SpanId>| match open.last() {
            Some(&last) if last <= id => open.pop_if(|last| *last == id).is_some(),
            _ => (open.binary_search(&id).map(|place| open.remove(place))).is_ok(),
        };
        remove(&mut self.open_apm);
        remove(&mut self.open)
    }
}

pub(super) struct Stacks {
    /// The stack last used, which spares most calls a look-up.
    recent: (FiberId, Stack),
    others: FxHashMap<FiberId, Stack>,
    /// The fiber that runs the request's own code.
    own: FiberId,
    coroutines: u32,
}

impl Stacks {
    pub(super) fn new() -> Self {
        let own = scheduler::scope();
        Self {
            recent: (own, Stack::default()),
            others: FxHashMap::default(),
            own,
            coroutines: 0,
        }
    }

    /// Whether it is a resident worker's loop that runs, and none of the request's fibers.
    pub(super) fn is_between_turns(&self) -> bool {
        scheduler::current() == FiberId::OUTER && self.own != FiberId::OUTER
    }

    pub(super) fn current(&mut self) -> &mut Stack {
        self.of(scheduler::current())
    }

    fn of(&mut self, fiber: FiberId) -> &mut Stack {
        if self.recent.0 != fiber {
            let stack = self.others.remove(&fiber).unwrap_or_else(|| {
                self.coroutines += 1;
                Stack {
                    coroutine: self.coroutines,
                    ..Stack::default()
                }
            });
            let (previous, stack) = std::mem::replace(&mut self.recent, (fiber, stack));
            self.others.insert(previous, stack);
        }
        &mut self.recent.1
    }

    pub(super) fn inherit_from(&mut self, starter: FiberId) {
        let parents = self.of(starter).parents();
        self.current().inherited = parents;
    }

    pub(super) fn take_current(&mut self) -> Option<Stack> {
        self.of(self.own);
        self.others.remove(&scheduler::current())
    }

    /// One coroutine may close another's span. Returns whether it was open.
    pub(super) fn remove(&mut self, id: SpanId) -> bool {
        self.current().remove(id) || self.others.values_mut().any(|stack| stack.remove(id))
    }

    pub(super) fn all_open(&self) -> impl Iterator<Item = SpanId> {
        let stacks = self.others.values().chain([&self.recent.1]);
        stacks.flat_map(|stack| stack.open.iter().copied())
    }
}
