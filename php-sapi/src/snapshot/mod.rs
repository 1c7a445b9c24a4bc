//! The engine's side of a snapshot: what is the bootstrap's, and what each request must find fresh.

mod call_sites;
mod classes;
pub mod warmth;

use crate::compat::Module;
use crate::engine::{global, host};
use crate::extension::Value;
use crate::guard::guard;
use crate::wrap::WrappedCall;
use crate::{ffi, state};

const CHUNK_BYTES: usize = 2 << 20;

/// Whether no fiber is running.
pub fn is_on_main_stack() -> bool {
    host();
    // SAFETY: plain reads on the engine's thread.
    unsafe {
        global!(executor_globals.current_fiber_context)
            == global!(executor_globals.main_fiber_context)
    }
}

/// Makes every object and resource that exists now the bootstrap's. No request destructs, frees or
/// closes those at its end. Call it in turn with `unpin_boot`.
pub fn pin_boot() {
    host();
    // SAFETY: `host` checked the thread. It only adds references.
    unsafe { ffi::ox_pin_boot() }
}

/// # Safety
/// Objects must be as `pin_boot` left them, but for newer ones.
pub unsafe fn unpin_boot() {
    host();
    // SAFETY: as the caller guarantees, each has another reference beside the pin.
    unsafe { ffi::ox_unpin_boot() }
}

/// Grows the heap by up to `bytes`, as far as that takes little from `memory_limit`.
pub fn reserve_heap(bytes: usize) {
    host();
    // SAFETY: `host` checked the thread, and the closure owns nothing.
    unsafe {
        let spare =
            (global!(core_globals.memory_limit) as usize).saturating_sub(crate::memory::usage());
        let chunks = bytes.min(spare / 16) / CHUNK_BYTES;
        guard(|| ffi::ox_reserve_heap(chunks as i32));
    }
}

/// The value that the code of a PHP file returns.
pub fn evaluate(source: &str) -> crate::extension::Result<Value> {
    let code = source.trim_start_matches("<?php");
    // SAFETY: it reads the slice, and fills in the result.
    unsafe { Value::made_by(|out| ffi::ox_evaluate(out, code.as_ptr().cast(), code.len())) }
        .and_then(crate::extension::unless_thrown)
}

/// Has GMP seed itself again on its next use.
pub fn forget_seeds() {
    if let Some(gmp) = Module::find("gmp") {
        // SAFETY: `find` checked the thread. This hook does nothing but forget the seed.
        unsafe { guard(|| gmp.end_request()) };
    }
}

/// Sets the state of `lcg_value`. `pick` returns a number from the range that it is given.
pub fn seed_lcg(pick: impl Fn(std::ops::Range<u32>) -> u32) {
    const SMALLER_MODULUS: u32 = 2_147_483_399;
    host();
    // SAFETY: `host` checked the thread.
    unsafe { ffi::ox_seed_lcg(pick(1..SMALLER_MODULUS), pick(1..SMALLER_MODULUS)) }
}

/// Lets `fill` set the whole state of `mt_rand`.
pub fn fill_mt_rand(fill: impl FnOnce(&mut [u8])) {
    host();
    let mut size = 0;
    // SAFETY: `host` checked the thread, and any bytes are a valid state.
    fill(unsafe {
        let state = ffi::ox_renew_mt_rand(&mut size);
        std::slice::from_raw_parts_mut(state.cast(), size)
    });
}

/// Lets `fill` set the state of the draw that decides when old sessions are removed.
pub fn fill_session_generator(fill: impl FnOnce(&mut [u8])) {
    if let Some(state) = state::session_globals().and_then(crate::compat::session_generator) {
        // SAFETY: finding the globals has checked the thread, and any bytes are a valid state.
        fill(unsafe { &mut *state });
    }
}

/// The seconds and microseconds in the result of a call of `uniqid`, as one number. `None` if the
/// call has failed, or has added entropy.
pub fn time_in_uniqid(call: &WrappedCall) -> Option<u64> {
    let id = call.result().as_bytes()?;
    u64::from_str_radix(str::from_utf8(id.last_chunk::<13>()?).ok()?, 16).ok()
}

/// Drops the result of `uniqid`, so that the call can be made again.
pub fn discard_uniqid(call: &WrappedCall) {
    // SAFETY: the result is initialised. Releasing a string runs no code.
    unsafe { state::release(call.result) }
}
