//! Opening and closing spans.

use std::any::Any;
use std::borrow::Cow;

use rustc_hash::FxHashMap;
use shm_proto::monotonic_nanos;
use shm_proto::spans::{
    Counts, MAX_APM_SPANS, Name, NameId, SAMPLED, Span, SpanId, SpanKind, SpanTree,
};

use super::stacks::Stacks;
use super::usage::Meter;
use crate::channel::Recording;

pub(crate) struct Tree {
    pub(super) recorded: SpanTree,
    pub(super) stacks: Stacks,
    names_by_text: FxHashMap<Cow<'static, str>, NameId>,
    /// The bytes of text that the tree may still take. `memory_limit` does not cover them.
    pub(super) text_budget: usize,
    /// Whether the tree goes to the supervisor.
    pub(crate) wanted: bool,
    /// The profiler's own state. It and `meter` are present in a profiled request.
    pub(crate) run: Option<Box<dyn Any>>,
    pub(super) meter: Option<Meter>,
}

impl Tree {
    /// `recording` is from the request's head.
    pub(crate) fn new(recording: u8) -> Self {
        Self {
            recorded: SpanTree {
                began: monotonic_nanos(),
                names: vec![Name::default()],
                spans: vec![Span::default()],
                ..SpanTree::default()
            },
            stacks: Stacks::new(),
            names_by_text: FxHashMap::default(),
            text_budget: super::details::TEXT_BUDGET,
            wanted: recording & SAMPLED != 0,
            run: None,
            meter: None,
        }
    }

    pub(crate) fn now(&self) -> u64 {
        monotonic_nanos() - self.recorded.began
    }

    pub(crate) fn counts(&mut self) -> &mut Counts {
        &mut self.recorded.counts
    }

    /// Without the root.
    pub(crate) fn span_count(&self) -> usize {
        self.recorded.spans.len() - 1
    }

    /// For a caller that remembers the id, so that each name is added once.
    pub(crate) fn add_name(&mut self, name: Name) -> NameId {
        self.recorded.names.push(name);
        NameId(self.recorded.names.len() as u32 - 1)
    }

    /// Opens a child of the running coroutine's innermost open span. It knows no limit.
    pub(crate) fn open(&mut self, kind: SpanKind, name: NameId) -> SpanId {
        let (id, start) = (SpanId(self.recorded.spans.len() as u32), self.now());
        let stack = self.stacks.current();
        let parents = stack.parents();
        stack.push(id, kind.is_apm());
        self.recorded.spans.push(Span {
            name,
            kind,
            parent: parents.any,
            apm_parent: parents.apm,
            coroutine: stack.coroutine,
            start,
            end: start,
            ..Span::default()
        });
        self.measure_entry(id);
        id
    }

    /// Opens one of APM's own spans. `None` once the request has had its share.
    pub(crate) fn open_apm(&mut self, kind: SpanKind, text: Cow<'static, str>) -> Option<SpanId> {
        let known = self.names_by_text.get(&text).copied();
        if self.recorded.counts.kept == MAX_APM_SPANS
            || (known.is_none() && !self.afford(text.len()))
        {
            self.recorded.counts.dropped = self.recorded.counts.dropped.saturating_add(1);
            return None;
        }
        self.recorded.counts.kept += 1;
        let name = known.unwrap_or_else(|| {
            let name = self.add_name(Name {
                text: text.clone(),
                ..Name::default()
            });
            self.names_by_text.insert(text, name);
            name
        });
        Some(self.open(kind, name))
    }

    /// Leaves the spans inside it open. `None` unless it was open.
    pub(crate) fn close(&mut self, id: SpanId) -> Option<&mut Span> {
        let now = self.now();
        self.stacks.remove(id).then(|| self.measure_exit(id))?;
        let span = self.span_mut(id)?;
        span.end = now;
        Some(span)
    }

    pub(crate) fn span_mut(&mut self, id: SpanId) -> Option<&mut Span> {
        self.recorded.spans.get_mut(id.index())
    }

    /// The root if none is open.
    pub(crate) fn innermost(&mut self) -> SpanId {
        self.stacks.current().parents().any
    }

    /// The same among APM's own spans.
    pub(crate) fn innermost_apm(&mut self) -> SpanId {
        self.stacks.current().parents().apm
    }

    pub(super) fn end_coroutine(&mut self) {
        if let Some(stack) = self.stacks.take_current() {
            self.close_by_force(stack.open);
        }
    }

    fn close_by_force(&mut self, open: Vec<SpanId>) {
        let now = self.now();
        for id in open {
            self.measure_exit(id);
            let span = &mut self.recorded.spans[id.index()];
            (span.end, span.leaked) = (now, true);
        }
    }
}

impl Recording for Tree {
    fn is_profiled(&self) -> bool {
        self.run.is_some()
    }

    fn count_to_send(&self) -> Option<usize> {
        self.wanted.then(|| self.span_count())
    }

    fn finish(mut self: Box<Self>) -> SpanTree {
        self.close_by_force(self.stacks.all_open().collect());
        self.end_measuring_root();
        self.recorded.spans[SpanId::ROOT.index()].end = self.now();
        self.recorded
    }
}
