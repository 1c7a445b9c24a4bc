//! What `putenv()` has changed. PHP lists the names, and undoes a change when it drops its entry.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{Part, call_with_texts};
use crate::engine::global;
use crate::{ffi, table};

/// The arguments that make `putenv()` repeat the changes.
#[derive(Default)]
pub(super) struct Environment(Vec<Vec<u8>>);

fn changes() -> *mut ffi::HashTable {
    // SAFETY: only the address is taken.
    unsafe { &raw mut global!(basic_globals.putenv_ht) }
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
            unsafe { call_with_texts(c"putenv", &[assignment]) };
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
