//! Which calls become spans, and which of them are under way in each coroutine.

use std::rc::Rc;

use php_sapi::extension::Result;
use php_sapi::intercept::observer::{Attachment, Callee, Frame, running_fiber};
use rustc_hash::FxHashMap;
use shm_proto::control::Profiler;
use shm_proto::monotonic_nanos;
use shm_proto::spans::{Name, NameId, SpanId, SpanKind, text};

use super::attributes::Rules;
use super::with_run;
use crate::features::telemetry::spans::Tree;
use crate::scheduler::{self, FiberId};

struct Function {
    name: NameId,
    rules: Rules,
}

/// What a call hands down to its callees.
#[derive(Clone, Copy, Default)]
struct CallDepth {
    /// How many calls are recorded around them.
    depth: u32,
    /// `#[Sample]` has passed one of the calls around them over.
    is_skipped: bool,
}

struct OpenCall {
    frame: usize,
    fiber: usize,
    function: Rc<Function>,
    span: Option<SpanId>,
    level: CallDepth,
}

#[derive(Default)]
struct Calls {
    /// That of the call which started the coroutine.
    inherited: CallDepth,
    /// Only those that are recorded or change the level.
    open: Vec<OpenCall>,
}

impl Calls {
    fn level(&self) -> CallDepth {
        self.open.last().map_or(self.inherited, |call| call.level)
    }
}

/// The calls of a suspended fiber, outermost first.
pub(super) struct Suspended {
    run: u64,
    calls: Vec<OpenCall>,
}

/// The profiler's state for one request.
pub(super) struct Run {
    settings: &'static Profiler,
    /// When it began, which no other run of this process did.
    id: u64,
    pub(super) is_paused: bool,
    functions: FxHashMap<Callee, Rc<Function>>,
    calls: FxHashMap<FiberId, Calls>,
    /// Seeded for each run, since a fork or a restore would repeat the process's generator.
    random: fastrand::Rng,
    /// Also held across parks, since it costs a step for each function to begin or end one.
    _handlers: Attachment,
}

pub(super) fn begin(frame: &Frame) -> Result<()> {
    let callee = frame.callee();
    let is_new = with_run(|run, tree| {
        let is_recording = run.is_recording(tree);
        let known = run.functions.get(&callee).filter(|_| is_recording).cloned();
        is_recording && (known.map(|it| run.enter(tree, frame.address(), it))).is_none()
    });
    if is_new != Some(true) {
        return Ok(());
    }
    // The arguments of attributes may need PHP code, which cannot run beside an exception.
    let rules = (!php_sapi::builtin::is_throwing())
        .then(|| Rules::of(frame))
        .transpose()?;
    with_run(|run, tree| {
        let is_complete = rules.is_some();
        let function = Rc::new(Function {
            name: tree.add_name(name_of(frame)),
            rules: rules.unwrap_or_default(),
        });
        if is_complete {
            run.functions.insert(callee, function.clone());
        }
        run.enter(tree, frame.address(), function);
    });
    Ok(())
}

pub(super) fn name_of(frame: &Frame) -> Name {
    let (file, line) = (frame.place()).map_or_else(Default::default, |it| (text(it.0), it.1));
    Name {
        text: match frame.is_closure() {
            true => format!("{{closure:{file}:{line}}}").into(),
            false => text(&frame.name()).into(),
        },
        file,
        line,
    }
}

impl Run {
    pub(super) fn new(settings: &'static Profiler) -> Self {
        let id = monotonic_nanos();
        Self {
            settings,
            id,
            is_paused: false,
            functions: FxHashMap::default(),
            calls: FxHashMap::default(),
            random: fastrand::Rng::with_seed(id ^ u64::from(std::process::id()) << 40),
            _handlers: Attachment::begin(),
        }
    }

    fn is_recording(&self, tree: &mut Tree) -> bool {
        !self.is_paused && !tree.counts().truncated
    }

    fn current(&mut self) -> &mut Calls {
        self.calls.entry(scheduler::current()).or_default()
    }

    fn enter(&mut self, tree: &mut Tree, frame: usize, function: Rc<Function>) {
        let (rules, mut level) = (&function.rules, self.current().level());
        let is_forced = rules.is_forced();
        let passes_over = !is_forced && (rules.rate).is_some_and(|rate| self.random.f64() >= rate);
        level.is_skipped |= passes_over;
        let is_too_deep = (self.settings.max_depth).is_some_and(|most| level.depth >= most.get());
        let is_wanted = is_forced || !(rules.is_excluded() || level.is_skipped || is_too_deep);
        let span = is_wanted.then(|| self.open(tree, &function)).flatten();
        if let Some(span) = span {
            level.depth += 1;
            rules.apply_on_entry(tree, span);
        }
        if span.is_some() || passes_over {
            self.current().open.push(OpenCall {
                frame,
                fiber: running_fiber(),
                function,
                span,
                level,
            });
        }
    }

    fn open(&self, tree: &mut Tree, function: &Function) -> Option<SpanId> {
        tree.counts().truncated |= tree.span_count() >= self.settings.max_spans as usize;
        (self.is_recording(tree)).then(|| tree.open(SpanKind::Profiled, function.name))
    }

    pub(super) fn end(&mut self, tree: &mut Tree, frame: usize, is_cut_short: bool) {
        if let Some(call) = self.current().open.pop_if(|call| call.frame == frame) {
            call.close(tree, is_cut_short);
        }
    }

    pub(super) fn abandon_calls(&mut self, tree: &mut Tree) {
        for calls in self.calls.values_mut() {
            (calls.open.drain(..).rev()).for_each(|call| call.close(tree, true));
        }
    }

    /// The span of the call that runs in this frame.
    pub(super) fn span_of(&mut self, frame: usize) -> Option<SpanId> {
        (self.current().open.iter().rfind(|call| call.frame == frame))?.span
    }

    pub(super) fn begin_coroutine(&mut self, starter: FiberId) {
        let level = self.calls.get(&starter).map(Calls::level);
        self.current().inherited = level.unwrap_or_default();
    }

    pub(super) fn end_coroutine(&mut self) {
        self.calls.remove(&scheduler::current());
    }

    pub(super) fn suspend_fiber(&mut self, tree: &mut Tree) -> Suspended {
        let (fiber, open) = (running_fiber(), &mut self.current().open);
        let below = open.iter().rposition(|call| call.fiber != fiber);
        let calls = open.split_off(below.map_or(0, |index| index + 1));
        calls.iter().rev().for_each(|call| call.close(tree, false));
        Suspended {
            run: self.id,
            calls,
        }
    }

    /// Another request may resume the fiber, and knows nothing of its calls.
    pub(super) fn resume_fiber(&mut self, tree: &mut Tree, suspended: Suspended) {
        let is_own = suspended.run == self.id;
        for mut call in suspended.calls.into_iter().filter(|_| is_own) {
            call.span = call.span.and_then(|_| self.open(tree, &call.function));
            call.level.depth = self.current().level().depth + u32::from(call.span.is_some());
            self.current().open.push(call);
        }
    }
}

impl OpenCall {
    fn close(&self, tree: &mut Tree, is_cut_short: bool) {
        if let Some(id) = self.span
            && let Some(span) = tree.close(id)
        {
            span.leaked = is_cut_short;
            let span = *span;
            self.function.rules.apply_on_exit(tree, id, &span);
        }
    }
}
