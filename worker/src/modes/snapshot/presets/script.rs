//! The front controller, on a stack of its own that the snapshot restores.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use anyhow::Result;
use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use nix::sys::resource::{Resource, getrlimit};
use php_sapi::sensing::{self, Observation, Reading, Sensor};
use php_sapi::{Bailout, Engine};
use shm_proto::control::Boot;

use super::files;
use crate::channel::{self, is_request_variable};
use crate::features::opcache;
use crate::frameworks::presets;
use crate::lifecycle;
use crate::modes::snapshot::randomness;
use crate::os::{self, directory};

/// The stack is as large as the main one may grow, up to this.
const MAX_STACK_BYTES: u64 = 64 << 20;

enum Order {
    Run,
    Abandon,
}

enum Pause {
    Observed(Observation),
    Ended,
}

/// With what has kept the script from starting, if anything has.
type Return = (Engine, Option<String>);

thread_local! {
    /// It changes with each request, so it is where a restore reaches it.
    static COROUTINE: Cell<Option<ManuallyDrop<Coroutine<Order, Pause, Return>>>> = const { Cell::new(None) };
    /// `None` while other PHP code runs, on the main stack.
    static YIELDER: Cell<Option<NonNull<Yielder<Order, Pause>>>> = const { Cell::new(None) };
}

fn resume(order: Order) -> CoroutineResult<Pause, Return> {
    let mut coroutine = COROUTINE.take().expect("a script has paused");
    let result = coroutine.resume(order);
    match coroutine.done() {
        true => drop(ManuallyDrop::into_inner(coroutine)),
        false => COROUTINE.set(Some(coroutine)),
    }
    result
}

/// A script that has paused before its first observation.
pub(super) struct Script(());

pub(super) enum Started {
    Paused(Script, Observation),
    Refused(Engine, String),
}

impl Script {
    pub(super) fn start(
        mut engine: Engine,
        boot: &'static Boot,
        preset: &'static presets::Preset,
    ) -> Result<Started> {
        let size = getrlimit(Resource::RLIMIT_STACK)?.0.min(MAX_STACK_BYTES) as usize;
        let stack = DefaultStack::new(size)?;
        let addresses = stack.base().get() - size..stack.base().get();
        let run = move |yielder: &Yielder<Order, Pause>, _| {
            YIELDER.set(Some(yielder.into()));
            let settings = boot.resident.as_ref().expect("a preset has an entry file");
            let script = channel::bootstrap_info(boot, settings);
            directory::enter(script.script_filename);
            let mut obstacle = None;
            engine.run_ahead(&script, &Ahead, addresses, || {
                opcache::follow_clock();
                opcache::sample();
                let is_loaded = presets::load(preset).is_some();
                obstacle =
                    sensing::obstacle().or((!is_loaded).then(|| "the preset has failed".into()));
                files::begin(boot.document_root.as_bytes());
                obstacle.is_none()
            });
            YIELDER.set(None);
            (engine, obstacle)
        };
        COROUTINE.set(Some(ManuallyDrop::new(Coroutine::with_stack(stack, run))));
        Ok(match resume(Order::Run) {
            CoroutineResult::Yield(Pause::Observed(first)) => Started::Paused(Self(()), first),
            CoroutineResult::Yield(Pause::Ended) => unreachable!("no request has been delivered"),
            CoroutineResult::Return((engine, obstacle)) => Started::Refused(
                engine,
                obstacle.unwrap_or("PHP cannot start a request".into()),
            ),
        })
    }

    /// Has the script go on with the running request, and ends that. A restore must follow.
    pub(super) fn serve(&mut self) {
        // What it owns goes with the restore.
        std::mem::forget(resume(Order::Run));
        lifecycle::preset_script_ended();
        channel::report_memory();
        lifecycle::end_request(None);
    }

    /// Runs other PHP code at the place where the script stands. If that observes, it bails out,
    /// and a restore must follow.
    pub(super) fn aside<T>(&mut self, action: impl FnOnce() -> T) -> T {
        let yielder = YIELDER.take();
        let result = action();
        YIELDER.set(yielder);
        result
    }

    pub(super) fn abandon(self) -> Engine {
        match resume(Order::Abandon) {
            CoroutineResult::Return((engine, _)) => engine,
            CoroutineResult::Yield(_) => unreachable!("an abandoned script observes nothing"),
        }
    }
}

struct Ahead;

fn pause(why: Pause) -> Order {
    match YIELDER.get() {
        // SAFETY: it is set while the script's own code runs, which is on the script's stack.
        Some(yielder) => unsafe { yielder.as_ref() }.suspend(why),
        None => Order::Abandon,
    }
}

impl Sensor for Ahead {
    fn observed(&self, observation: Observation) -> Result<(), Bailout> {
        if let Order::Abandon = pause(Pause::Observed(observation)) {
            return Err(sensing::abandon());
        }
        randomness::seed_php();
        channel::with_running_info(sensing::deliver)?;
        opcache::sample();
        lifecycle::request_begins();
        Ok(())
    }

    fn reads(&self, path: &[u8], reading: Reading) -> bool {
        files::note(path, reading)
    }

    fn is_request_key(&self, key: &[u8]) -> bool {
        is_request_variable(key)
    }

    fn ended(&self) -> ! {
        os::exit_if_forked_by_script();
        pause(Pause::Ended);
        unreachable!("a restore follows the end of a request")
    }
}
