//! What `putenv()` has changed. PHP lists the names, and undoes a change when it drops its entry.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

use super::{Part, release};
use crate::engine::global;
use crate::{ffi, table};

/// The arguments that make `putenv()` repeat the changes.
#[derive(Default)]
pub(super) struct Environment(Vec<Vec<u8>>);

fn changes() -> *mut ffi::HashTable {
    // SAFETY: only the address is taken.
    unsafe { &raw mut global!(basic_globals.putenv_ht) }
}

/// Calls a built-in function with one string.
unsafe fn call_with_text(function: &CStr, text: &[u8]) {
    let [mut argument, mut result] = [ffi::zval::default(); 2];
    // SAFETY: the callers keep the rule of `Part`.
    unsafe {
        ffi::ox_set_string(&mut argument, text.as_ptr().cast(), text.len());
        ffi::ox_call_builtin(function.as_ptr(), &mut argument, &mut result);
        release(&mut argument);
        release(&mut result);
    }
}

impl Part for Environment {
    unsafe fn commit() {
        // SAFETY: the caller keeps the rule of `Part`. The environment goes on using the entries.
        unsafe {
            let undo = (*changes()).pDestructor.take();
            Self::reset();
            (*changes()).pDestructor = undo;
        }
    }

    unsafe fn take(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`. The table has string keys.
        unsafe {
            self.0.extend(table::buckets(changes()).map(|change| {
                let name = table::bytes(change.key);
                match std::env::var_os(OsStr::from_bytes(name)) {
                    Some(value) => [name, b"=", value.as_bytes()].concat(),
                    None => name.to_vec(),
                }
            }));
            Self::reset();
        }
    }

    unsafe fn put(&mut self) {
        for assignment in &self.0 {
            // SAFETY: the caller keeps the rule of `Part`.
            unsafe { call_with_text(c"putenv", assignment) };
        }
    }

    unsafe fn reset() {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            if (*changes()).nNumOfElements > 0 {
                ffi::zend_hash_clean(changes());
            }
        }
    }
}
