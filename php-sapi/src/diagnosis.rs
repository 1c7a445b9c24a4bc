//! Finding out why workers make no progress.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;

use crate::engine::{catch_bailout, global};
use crate::{Engine, ffi};

impl Engine {
    /// Takes and releases APCu's locks, which unlike OPcache's stay held if their holder is killed.
    /// In that case this never returns.
    pub fn pass_through_shared_locks(&mut self) {
        let code = c"function_exists('apcu_store') && apcu_store(\"\\0oxphp\", 0) && apcu_delete(\"\\0oxphp\");";
        // SAFETY: `&mut self` proves that this is the engine's thread and that no request runs.
        // The closures own nothing.
        unsafe {
            if ffi::ox_request_startup() {
                let _ = catch_bailout(|| {
                    _ = ffi::zend_eval_string(code.as_ptr(), null_mut(), c"oxphp".as_ptr())
                });
                let _ = catch_bailout(|| ffi::php_request_shutdown(null_mut()));
            }
        }
    }

    /// Whether a forked worker is inside a built-in function. It reads the worker's memory, where
    /// the engine's globals lie at the same address, because a signal would cut its sleeps short.
    pub fn is_in_native_call(&self, worker_pid: i32) -> std::io::Result<bool> {
        let memory = File::open(format!("/proc/{worker_pid}/mem"))?;
        let word = |address: usize| {
            let mut bytes = [0; size_of::<usize>()];
            memory.read_exact_at(&mut bytes, address as u64)?;
            std::io::Result::Ok(usize::from_ne_bytes(bytes))
        };
        // SAFETY: only the address is taken.
        let current_frame = unsafe { &raw const global!(executor_globals.current_execute_data) };
        let frame = word(current_frame as usize)?;
        let function = word(frame.wrapping_add(offset_of!(ffi::zend_execute_data, func)))?;
        // Every kind of function starts with its type.
        Ok(u32::from(word(function)?.to_ne_bytes()[0]) == ffi::ZEND_INTERNAL_FUNCTION)
    }
}
