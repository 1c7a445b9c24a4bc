//! ini values that differ from the baseline. The engine keeps the list of them itself.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

use super::Part;
use crate::engine::global;
use crate::ffi::StringPtr;
use crate::table::{Entry, OnModify};
use crate::wrap::Wrapping;
use crate::{compat, ffi, table};

thread_local! {
    /// How many requests that are not running have each `memory_limit`.
    static PARKED_LIMITS: RefCell<BTreeMap<usize, usize>> = const { RefCell::new(BTreeMap::new()) };
    static SET_MEMORY_LIMIT: Cell<Option<OnModify>> = const { Cell::new(None) };
    static OPCACHE_DISABLED: Cell<bool> = const { Cell::new(false) };
    static COMMITTED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a request has turned OPcache off since the last call. That lasts as long as the process.
pub fn take_opcache_disabled() -> bool {
    OPCACHE_DISABLED.take()
}

pub(super) unsafe fn any_changed() -> bool {
    // SAFETY: the callers are on the engine's thread.
    unsafe { global!(executor_globals.modified_ini_directives).as_ref() }
        .is_some_and(|changed| changed.nNumOfElements > 0)
}

/// Takes each matching entry off the engine's list of changes, and passes it on.
unsafe fn unlist(matches: impl Fn(&[u8]) -> bool, mut action: impl FnMut(Entry)) {
    // SAFETY: the callers are on the engine's thread. The list does not own its entries.
    unsafe {
        while any_changed()
            && let changed = global!(executor_globals.modified_ini_directives)
            && let Some(entry) = table::pointers::<ffi::zend_ini_entry>(changed)
                .find(|&entry| matches(table::bytes((*entry).name)))
        {
            ffi::zend_hash_del(changed, (*entry).name);
            (*entry).modified = false as _;
            action(entry);
        }
    }
}

/// Makes the current values of these entries the baseline.
pub(super) unsafe fn commit_where(matches: impl Fn(&[u8]) -> bool) {
    // SAFETY: the callers are on the engine's thread. Nothing points into a value that is not current.
    unsafe {
        unlist(matches, |entry| {
            if (*entry).orig_value != (*entry).value {
                ffi::ox_release_string((*entry).orig_value);
            }
        });
    }
}

/// The baseline is what its entry says, so that must hold the paths as `ini_set()` resolved them.
unsafe fn commit_resolved_basedir() {
    // SAFETY: the callers are on the engine's thread, under a guard. `exchange` frees the old paths.
    unsafe {
        if compat::has_resolved_basedir().is_some_and(|flag| *flag) {
            let entry = table::find_ini("open_basedir").expect("PHP defines it");
            let paths = std::ffi::CStr::from_ptr(global!(core_globals.open_basedir));
            let mut value = ffi::zval::default();
            ffi::ox_string(&mut value, paths.as_ptr(), paths.count_bytes());
            ffi::ox_release_string(exchange(entry, value.value.str_));
        }
    }
}

/// Sets a value that has been accepted before, and returns the one that it replaces.
unsafe fn exchange(entry: Entry, value: StringPtr) -> StringPtr {
    // SAFETY: the callers are on the engine's thread, under a guard.
    unsafe {
        let old = std::mem::replace(&mut (*entry).value, value);
        let name = table::bytes((*entry).name);
        OPCACHE_DISABLED.set(OPCACHE_DISABLED.get() || name == b"opcache.enable");
        // That one refuses "user", and what it would set travels with the session's fields.
        if name != b"session.save_handler" {
            ffi::ox_apply_setting(entry);
        }
        old
    }
}

/// All requests share one heap, which enforces the highest limit among them. False if more
/// than that is in use, so that it cannot be enforced.
pub fn enforce_memory_limit() -> bool {
    crate::engine::host();
    let parked = PARKED_LIMITS.with_borrow(|limits| limits.keys().next_back().copied());
    // SAFETY: `host` checked the thread, and the call cannot bail out.
    unsafe {
        let own = global!(core_globals.memory_limit) as usize;
        ffi::zend_set_memory_limit(own.max(parked.unwrap_or(0))) == 0
    }
}

unsafe extern "C" fn set_memory_limit(
    entry: Entry,
    value: StringPtr,
    first: *mut c_void,
    second: *mut c_void,
    third: *mut c_void,
    stage: c_int,
) -> c_int {
    let original = SET_MEMORY_LIMIT.get().expect("`watch` has set it");
    // SAFETY: these are the arguments that the engine has for it.
    let result = unsafe { original(entry, value, first, second, third, stage) };
    enforce_memory_limit();
    result
}

struct Change {
    entry: Entry,
    /// A reference of our own.
    value: StringPtr,
}

#[derive(Default)]
pub(super) struct Ini {
    changes: Vec<Change>,
    /// `None` for the bootstrap, whose limit is the baseline.
    memory_limit: Option<usize>,
    /// `ini_set()` resolves the paths of `open_basedir`, and the entry's value does not show that.
    resolved_basedir: Option<*mut std::ffi::c_char>,
}

/// The last commit was not the bootstrap's, so the next `take` is that of a request.
pub(super) fn note_request_goes_on() {
    COMMITTED.set(false);
}

/// Returns the entry to its baseline, and hands over the reference to the value that it had.
unsafe fn roll_back(entry: Entry) -> StringPtr {
    // SAFETY: the callers are on the engine's thread, under a guard.
    unsafe {
        let baseline = (*entry).orig_value;
        (*entry).modifiable = (*entry).orig_modifiable;
        match exchange(entry, baseline) {
            // The engine holds one reference for both, also after a change that was refused.
            same if same == baseline => ffi::ox_copy_string(same),
            changed => changed,
        }
    }
}

impl Part for Ini {
    fn watch(_: &Wrapping) {
        let entry = table::find_ini("memory_limit").expect("PHP defines it");
        // SAFETY: a `Wrapping` proves that this is the engine's thread, with its entries registered.
        SET_MEMORY_LIMIT.set(unsafe { (*entry).on_modify.replace(set_memory_limit) });
    }

    unsafe fn commit() {
        COMMITTED.set(true);
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            commit_where(|_| true);
            commit_resolved_basedir();
        }
    }

    unsafe fn take(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            if !COMMITTED.take() {
                let limit =
                    *(self.memory_limit).insert(global!(core_globals.memory_limit) as usize);
                PARKED_LIMITS.with_borrow_mut(|limits| *limits.entry(limit).or_default() += 1);
            }
            if compat::has_resolved_basedir().is_some_and(|flag| flag.replace(false)) {
                self.resolved_basedir = Some(global!(core_globals.open_basedir));
            }
            let keep = |entry| {
                let value = roll_back(entry);
                self.changes.push(Change { entry, value });
            };
            unlist(|_| true, keep);
        }
    }

    unsafe fn put(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`. The list exists, since it held these entries.
        unsafe {
            for &Change { entry, value } in &self.changes {
                let mut listed = ffi::zval::default();
                (listed.value.ptr, listed.u1.type_info) = (entry.cast(), ffi::IS_PTR);
                let changed = global!(executor_globals.modified_ini_directives);
                ffi::zend_hash_add(changed, (*entry).name, &mut listed);
                (*entry).modified = true as _;
                (*entry).orig_modifiable = (*entry).modifiable;
                (*entry).orig_value = (*entry).value;
                if exchange(entry, value) == value {
                    ffi::ox_release_string(value);
                }
            }
            if let Some((paths, flag)) = self.resolved_basedir.zip(compat::has_resolved_basedir()) {
                global!(core_globals.open_basedir) = paths;
                *flag = true;
            }
        }
        if let Some(limit) = self.memory_limit {
            PARKED_LIMITS.with_borrow_mut(|limits| {
                limits.entry(limit).and_modify(|count| *count -= 1);
                limits.retain(|_, count| *count > 0);
            });
        }
        enforce_memory_limit();
    }

    unsafe fn reset() {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { unlist(|_| true, |entry| ffi::ox_release_string(roll_back(entry))) }
    }
}
