//! Decides when this process must make way for a new one.

use std::cell::Cell;

use php_sapi::guard::{self, Ending};
use php_sapi::{fiber, memory, state};
use shm_proto::monotonic_nanos;
use shm_proto::notice::{Level, RecycleReason};

use crate::features::recycling;
use crate::scheduler::{self, Driver, after};
use crate::{channel, config};

const MAX_FAILURES: u8 = 3;

/// How much of the heap may be lost to requests that were cut short.
const MAX_LEAKED_BYTES: usize = 4 << 20;

/// An idle worker collects cycles from here on, well before PHP would do so inside a request.
const IDLE_COLLECTION_ROOTS: u32 = 2000;

/// An idle worker gives unused heap back from this much on, but not so often that an application
/// which needs it in every request pays much for that.
const TRIM_BYTES: usize = 8 << 20;
const TRIM_INTERVAL_SECONDS: f64 = 1.0;

thread_local! {
    static UNUSED_AFTER_TRIM: Cell<usize> = const { Cell::new(0) };
    static NEXT_TRIM: Cell<u64> = const { Cell::new(0) };
    static SURPLUS_FREED_AT: Cell<Option<u64>> = const { Cell::new(None) };

    static FAILURES: Cell<u8> = const { Cell::new(0) };
    static CUT_SHORT: Cell<bool> = const { Cell::new(false) };
    static HEAP_WHEN_IDLE: Cell<Option<usize>> = const { Cell::new(None) };
    static LEAKED_BYTES: Cell<usize> = const { Cell::new(0) };
}

fn exit_because(problem: &str) {
    if recycling::EXIT.get().reason.is_none() {
        channel::log(Level::Warn, format!("Recycling the worker: {problem}"));
        recycling::schedule_exit();
    }
}

pub(super) fn count_failure(cause: &str) {
    let count = FAILURES.get().saturating_add(1);
    FAILURES.set(count);
    let message = format!("Request failed, {count} in a row: {cause}");
    channel::log(Level::Warn, message);
    if count >= MAX_FAILURES {
        recycling::request_exit(RecycleReason::Error);
    }
}

/// Call it at the end of a request or a task. It has not `completed` if its client has left.
pub(crate) fn account_for(ending: Ending, completed: bool) {
    scheduler::end_turn();
    let failure = channel::with_running(|request| request.failure.take()).flatten();
    match (failure, ending) {
        (Some(cause), _) => count_failure(&cause),
        (None, Ending::Returned | Ending::Exited) if completed => FAILURES.set(0),
        (None, _) => {}
    }
    check_after_request(ending);
}

fn check_after_request(ending: Ending) {
    let usage = channel::report_memory();
    if config::resident().is_some_and(|settings| (1..usage).contains(&settings.max_memory_bytes)) {
        recycling::request_exit(RecycleReason::MaxMemory);
    }
    if state::take_damaged() || state::take_opcache_disabled() {
        recycling::schedule_exit();
    }
    if ending == Ending::BailedOut {
        CUT_SHORT.set(true);
    }
    check_damage();
}

fn check_damage() {
    if let Some(place) = guard::take_damage() {
        exit_because(&format!("a script was ended {place}"));
    }
}

/// A destructor may fail.
fn collect_cycles(driver: &Driver) {
    driver.outside_requests(memory::collect_cycles);
    check_damage();
}

/// Call it when the last request in flight has ended.
pub(super) fn check_between_requests(driver: &Driver) {
    let cut_short = CUT_SHORT.take();
    if cut_short || !memory::enforce_limit() {
        collect_cycles(driver);
        memory::trim();
        if !memory::enforce_limit() {
            exit_because("more than memory_limit stays in use");
        }
    }
    let heap = memory::usage().saturating_sub(fiber::spare_bytes());
    // The first requests load code, so their growth says nothing.
    if let Some(before) = HEAP_WHEN_IDLE.replace(Some(heap)).filter(|_| cut_short) {
        LEAKED_BYTES.set(LEAKED_BYTES.get() + heap.saturating_sub(before));
        if LEAKED_BYTES.get() > MAX_LEAKED_BYTES {
            exit_because("requests that were cut short have left memory behind");
        }
    }
}

fn free_fibers_after_peak(driver: &Driver) {
    if !fiber::has_surplus() {
        return;
    }
    let moment = (SURPLUS_FREED_AT.take()).unwrap_or_else(|| after(TRIM_INTERVAL_SECONDS));
    if monotonic_nanos() < moment {
        SURPLUS_FREED_AT.set(Some(moment));
        return scheduler::wake_at(moment);
    }
    driver.outside_requests(fiber::free_surplus);
}

fn trim_after_peak() {
    if memory::unused() < UNUSED_AFTER_TRIM.get() + TRIM_BYTES {
        return;
    }
    if monotonic_nanos() < NEXT_TRIM.get() {
        return scheduler::wake_at(NEXT_TRIM.get());
    }
    memory::trim();
    UNUSED_AFTER_TRIM.set(memory::unused());
    NEXT_TRIM.set(after(TRIM_INTERVAL_SECONDS));
}

/// Uses a moment with no request. Returns whether there was anything to do.
pub(super) fn tidy_up(driver: &Driver) -> bool {
    free_fibers_after_peak(driver);
    trim_after_peak();
    let before = memory::possible_cycles();
    if before < IDLE_COLLECTION_ROOTS {
        return false;
    }
    collect_cycles(driver);
    memory::possible_cycles() < before || recycling::EXIT.get().reason.is_some()
}
