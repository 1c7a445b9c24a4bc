//! `OxPHP\Server\Worker`: this process.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::time::{SystemTime, UNIX_EPOCH};

use php_sapi::extension::{
    Call, Class, Declarations, ERROR, RUNTIME_EXCEPTION, Result, State, Value,
};
use shm_proto::process::resident_bytes;

use crate::channel::{with_exchange, worker_id};
use crate::config;
use crate::features::recycling;

static WORKER: Class = Class::named(r"OxPHP\Server\Worker");
static INVALID_SERVE_CONTEXT: Class =
    Class::named(r"OxPHP\Server\Exception\InvalidServeContextException");

thread_local! {
    static START_TIME: Cell<f64> = const { Cell::new(0.0) };
    /// Never dropped: it goes with PHP's heap.
    static INSTANCE: Cell<Option<ManuallyDrop<Value>>> = const { Cell::new(None) };
}

struct Process;
impl State for Process {}

pub(crate) fn note_process_start() {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    START_TIME.set(now.unwrap_or_default().as_secs_f64());
}

pub(crate) fn forget_instance() {
    INSTANCE.set(None);
}

fn current(_: &Call) -> Result<Value> {
    let instance = match INSTANCE.take() {
        Some(instance) => instance,
        None => ManuallyDrop::new(WORKER.instance(Process)?),
    };
    let copy = Value::clone(&instance);
    INSTANCE.set(Some(instance));
    Ok(copy)
}

fn serve(call: &Call, run: super::Serve<()>) -> Result<()> {
    if !config::is_resident() {
        return Err(
            INVALID_SERVE_CONTEXT.throw("serve() needs worker mode; set WORKER_MODE_ENABLED=true")
        );
    }
    run(call.arg(0))
}

pub(super) fn declare(api: &Declarations, run: super::Serve<()>) {
    api.exception(&INVALID_SERVE_CONTEXT, &RUNTIME_EXCEPTION);
    (api.class(&WORKER).is_final().with_state())
        .method("static current(): self", current)
        .method("static isWorkerMode(): bool", |_| {
            Ok(config::is_worker_mode())
        })
        .method("id(): int", |_| Ok(worker_id() as i64))
        .method("startTime(): float", |_| Ok(START_TIME.get()))
        .method("requestCount(): int", |_| {
            Ok(with_exchange(|exchange| exchange.requests_taken as i64).unwrap_or(0))
        })
        .method("memoryUsage(): int", |_| {
            Ok(php_sapi::memory::usage() as i64)
        })
        .method("rss(): int", |_| {
            (resident_bytes(std::process::id()).map(|bytes| bytes as i64))
                .ok_or_else(|| RUNTIME_EXCEPTION.throw("Cannot read /proc/self/statm"))
        })
        .method("maxMemoryBytes(): int", |_| {
            Ok(config::resident().map_or(0, |settings| settings.max_memory_bytes as i64))
        })
        .method("scheduleExit(): void", |_| {
            recycling::schedule_exit();
            Ok(())
        })
        .method("isExitScheduled(): bool", |_| {
            Ok(recycling::exit_reason().is_some())
        })
        .method("exitReason(): ?string", |_| {
            Ok(recycling::exit_reason().map(|reason| reason.name()))
        })
        .method("serve(callable $h): void", move |call| serve(call, run))
        .method("__clone(): void", |_| {
            Err::<(), _>(ERROR.throw(r"Cloning OxPHP\Server\Worker is not allowed"))
        })
        .declare();
}
