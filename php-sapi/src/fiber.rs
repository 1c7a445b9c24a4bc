//! Real `Fiber` objects that run Rust closures, one after another, and can be parked from any depth.

use std::cell::{Cell, RefCell};
use std::ptr::null_mut;

use crate::compat::fields;
use crate::engine::{catch_bailout, global, host};
use crate::extension::{self, Stop, guarded};
use crate::guard::guard;
use crate::wrap::Wrapping;
use crate::{ffi, table};

type Job = Box<dyn FnOnce()>;

/// What one fiber's VM stack takes from the PHP heap.
const VM_STACK_BYTES: usize = 1024 * size_of::<ffi::zval>();

/// More finished fibers than this are freed, at once unless [`allow_surplus`] says otherwise.
const MAX_SPARE: usize = 256;

/// A fiber whose job went this far down its C stack is freed, since the pages would stay resident.
const DEEP_STACK_BYTES: usize = 128 << 10;

thread_local! {
    /// Our innermost running fiber. A script's own fiber may run on top of it.
    static RUNNING: Cell<*mut ffi::zend_fiber> = const { Cell::new(null_mut()) };
    /// For the fiber that is being switched to. With none, that fiber ends.
    static NEXT_JOB: Cell<Option<Job>> = const { Cell::new(None) };
    static JOB_ENDED: Cell<bool> = const { Cell::new(false) };
    static WENT_DEEP: Cell<bool> = const { Cell::new(false) };
    /// How many calls of [`without_switching`] are running.
    static REFUSALS: Cell<u32> = const { Cell::new(0) };
    static SPARE_LIMIT: Cell<usize> = const { Cell::new(MAX_SPARE) };
    static SPARE: RefCell<Vec<*mut ffi::zend_fiber>> = const { RefCell::new(Vec::new()) };
    static ENDED: RefCell<Vec<*mut ffi::zend_fiber>> = const { RefCell::new(Vec::new()) };
}

/// # Safety
/// As for `zend_fiber_switch_context`.
unsafe fn switch_to(context: *mut ffi::zend_fiber_context) {
    let mut transfer = ffi::zend_fiber_transfer {
        context,
        ..Default::default()
    };
    transfer.value.u1.type_info = ffi::IS_NULL;
    // SAFETY: as the caller guarantees. No bailout leaves a switch.
    unsafe { fields::without_those_of_stack(|| ffi::zend_fiber_switch_context(&mut transfer)) }
}

unsafe extern "C" fn run_jobs(_: *mut ffi::zend_fiber) {
    #[allow(clippy::unnecessary_cast)]
    // SAFETY: a plain read on the engine's thread. The fiber has just been made with this size.
    let stack_bytes = unsafe { global!(executor_globals.fiber_stack_size) } as usize;
    while let Some(job) = NEXT_JOB.take() {
        job();
        // SAFETY: this is the bottom frame of a fresh mapping, which reaches well past that depth.
        let went_deep = || unsafe { ffi::ox_stack_was_used_at(DEEP_STACK_BYTES) };
        WENT_DEEP.set(stack_bytes >= 2 * DEEP_STACK_BYTES && went_deep());
        JOB_ENDED.set(true);
        park();
    }
}

/// A fiber that is parked in the middle of its job. It must be resumed until that has ended.
#[must_use]
pub struct Parked(*mut ffi::zend_fiber);

/// A fiber with nothing to do.
pub struct Fiber(*mut ffi::zend_fiber);

impl Fiber {
    /// A finished one.
    pub fn spare() -> Option<Self> {
        SPARE.with_borrow_mut(Vec::pop).map(Self)
    }

    /// Throws if there is no memory for a stack.
    pub fn new() -> extension::Result<Self> {
        // SAFETY: the closure owns nothing.
        let fiber = unsafe { guarded(|| ffi::ox_new_fiber(Some(run_jobs))) }?;
        (!fiber.is_null())
            .then_some(Self(fiber))
            .ok_or(Stop::Exception)
    }

    /// Runs `job` until it parks or ends. It must guard all PHP code that it runs.
    pub fn start(self, job: impl FnOnce() + 'static) -> Option<Parked> {
        // SAFETY: a plain read on the engine's thread, which `self` cannot leave.
        let error_reporting = unsafe { global!(executor_globals.error_reporting) };
        NEXT_JOB.set(Some(Box::new(move || {
            // SAFETY: a plain write on the same thread.
            unsafe { global!(executor_globals.error_reporting) = error_reporting };
            job();
        })));
        Parked(self.0).resume()
    }
}

impl Parked {
    /// Runs the job until it parks again or ends.
    pub fn resume(self) -> Option<Self> {
        // SAFETY: `self` is a suspended fiber of ours, on the engine's thread.
        unsafe {
            enter(self.0);
            if !JOB_ENDED.take() {
                return Some(self);
            }
            // Libraries keep per-request values under the fiber object, as a key or weak key.
            if ffi::ox_fiber_is_referenced(self.0)
                || WENT_DEEP.get()
                || SPARE.with_borrow(Vec::len) >= SPARE_LIMIT.get()
            {
                // With no job the fiber returns, and the engine frees its stack.
                enter(self.0);
                ENDED.with_borrow_mut(|ended| ended.push(self.0));
            } else {
                SPARE.with_borrow_mut(|spare| spare.push(self.0));
            }
        }
        None
    }
}

/// # Safety
/// `fiber` must be ours, and not running.
unsafe fn enter(fiber: *mut ffi::zend_fiber) {
    let outer = RUNNING.replace(fiber);
    // SAFETY: as the caller guarantees. With `caller` set, scripts cannot resume the fiber.
    unsafe {
        (*fiber).caller = global!(executor_globals.current_fiber_context);
        switch_to((*fiber).previous);
    }
    RUNNING.set(outer);
}

pub fn has_ended() -> bool {
    !ENDED.with_borrow(Vec::is_empty)
}

/// Releases the objects of fibers that will not be reused. That frees the values which they are
/// weak keys of, and so may run destructors.
pub fn release_ended() {
    while let Some(fiber) = ENDED.with_borrow_mut(Vec::pop) {
        // SAFETY: the list holds one reference to each, and exists on the engine's thread only.
        without_switching(|| unsafe { guard(|| ffi::ox_release_object(&raw mut (*fiber).std)) });
    }
}

/// Call it before the PHP request ends, which frees their objects.
pub fn free_spare() {
    free_spare_beyond(0);
}

/// Keeps this many finished fibers until [`free_surplus`]. Requests that wait for the same thing
/// end in bursts, and a new stack costs more than a small request.
pub fn allow_surplus(total: usize) {
    SPARE_LIMIT.set(total.max(MAX_SPARE));
}

pub fn has_surplus() -> bool {
    SPARE.with_borrow(Vec::len) > MAX_SPARE
}

pub fn free_surplus() {
    free_spare_beyond(MAX_SPARE);
}

fn free_spare_beyond(kept: usize) {
    for fiber in SPARE.with_borrow_mut(|spare| spare.split_off(kept.min(spare.len()))) {
        // SAFETY: a spare fiber is between two jobs, and with no job it returns.
        unsafe { enter(fiber) };
        ENDED.with_borrow_mut(|ended| ended.push(fiber));
    }
    release_ended();
}

/// How much of the PHP heap finished fibers hold.
pub fn spare_bytes() -> usize {
    SPARE.with_borrow(Vec::len) * VM_STACK_BYTES
}

/// Returns to whoever started or resumed the running fiber, together with any of the script's own
/// fibers on top of it. Ask [`may_switch`] first.
pub fn park() {
    let fiber = RUNNING.get();
    assert!(!fiber.is_null(), "only a fiber can park");
    // SAFETY: the fiber runs, so its caller is suspended in `enter`.
    unsafe {
        (*fiber).previous = global!(executor_globals.current_fiber_context);
        park_beneath(global!(executor_globals.active_fiber), fiber);
    }
}

/// The engine takes the script's fibers on top of ours for suspended ones, and would resume them
/// when it calls the last destructors.
///
/// # Safety
/// `own` must be our running fiber, and `top` that or one that runs on top of it.
unsafe fn park_beneath(top: *mut ffi::zend_fiber, own: *mut ffi::zend_fiber) {
    const DESTRUCTED: u32 = ffi::IS_OBJ_DESTRUCTOR_CALLED;
    // SAFETY: each of these fibers runs, so it lives, and its caller is the next one down.
    unsafe {
        if top == own || top.is_null() {
            return switch_to((*own).caller);
        }
        let flags = &raw mut (*top).std.gc.u.type_info;
        let before = *flags & DESTRUCTED;
        *flags |= DESTRUCTED;
        let offset = std::mem::offset_of!(ffi::zend_fiber, context);
        park_beneath((*top).caller.byte_sub(offset).cast(), own);
        *flags = *flags & !DESTRUCTED | before;
    }
}

/// False where other PHP code would find the engine in a state that it cannot use.
pub fn may_switch() -> bool {
    host();
    // SAFETY: plain reads on the engine's thread.
    unsafe {
        !ffi::zend_fiber_switch_blocked()
            && global!(executor_globals.active)
            && global!(compiler_globals.compiled_filename).is_null()
            // Others would find the class neither there nor loadable.
            && !ffi::ox_is_autoloading()
            && global!(output_globals.running).is_null()
            && !ffi::ox_out_of_memory()
            // It would not run again until this fiber went on.
            && !crate::collector::allows_switches()
    }
}

/// Runs `body` with every fiber switch refused, the script's own included.
pub fn without_switching<T>(body: impl FnOnce() -> T) -> T {
    host();
    // SAFETY: they count on the engine's thread. A guard may have reset the count meanwhile.
    unsafe {
        ffi::zend_fiber_switch_block();
        REFUSALS.set(REFUSALS.get() + 1);
        let result = body();
        REFUSALS.set(REFUSALS.get() - 1);
        if ffi::zend_fiber_switch_blocked() {
            ffi::zend_fiber_switch_unblock();
        }
        result
    }
}

/// Lifts the engine's own refusal to switch, in destructors and in tick and signal handlers. That
/// guards against being left there, so any fiber that `body` starts must run to its end.
pub fn for_excursion<T>(body: impl FnOnce() -> T) -> T {
    host();
    // SAFETY: they count on the engine's thread, and the count is put back.
    unsafe {
        let is_the_engines = REFUSALS.get() == 0
            && !ffi::ox_is_skipping_code()
            && !global!(compiler_globals.unclean_shutdown);
        let mut depth = 0;
        while is_the_engines && ffi::zend_fiber_switch_blocked() {
            ffi::zend_fiber_switch_unblock();
            depth += 1;
        }
        let result = body();
        (0..depth).for_each(|_| ffi::zend_fiber_switch_block());
        result
    }
}

/// `Fiber::suspend()` on a fiber of ours throws, since nobody would resume it. `on_refusal`
/// returns whether to end the script instead.
pub fn refuse_foreign_switches(functions: &Wrapping, on_refusal: fn() -> bool) {
    functions.wrap("fiber::suspend", move |call| {
        // SAFETY: the engine calls this on its thread. The closure owns nothing.
        unsafe {
            let fiber = RUNNING.get();
            if fiber.is_null() || fiber != global!(executor_globals.active_fiber) {
                return call.proceed();
            }
            if on_refusal() {
                return catch_bailout(|| ffi::ox_unwind());
            }
            let class = table::find_class(b"fibererror");
            let message = c"Cannot suspend a fiber of the server: nothing would resume it";
            catch_bailout(|| ffi::zend_throw_error(class.unwrap_or(null_mut()), message.as_ptr()))
        }
    });
    // These keep their progress in globals while they call back.
    for name in [
        "array_multisort",
        "filter_input_array",
        "request_parse_body",
    ] {
        functions.wrap(name, |call| without_switching(|| call.proceed()));
    }
}
