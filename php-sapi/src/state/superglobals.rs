//! The superglobals' entries in the symbol table.
//!
//! PHP builds `$_SERVER` and `$_REQUEST` only once it has compiled code that mentions them. That
//! happens once in a resident worker, so from then on they are built for every request.

use std::cell::Cell;

use super::{Part, release, share};
use crate::engine::global;
use crate::{ffi, table};

/// In the order in which they must be built.
const NAMES: [&str; 8] = [
    "_GET", "_POST", "_COOKIE", "_FILES", "_SERVER", "_REQUEST", "_ENV", "_SESSION",
];
const ENV: usize = 6;
const SESSION: usize = 7;

type AutoGlobal = *mut ffi::zend_auto_global;

thread_local! {
    /// `$_ENV` as the bootstrap left it, and the copy that `filter_input()` reads.
    static BASELINE_ENV: Cell<[ffi::zval; 2]> = Cell::default();
    /// The input of the last request, for code that follows it outside the handler.
    static KEPT: Cell<[ffi::zval; ENV]> = Cell::default();
    static FOUND: [Option<AutoGlobal>; 8] = NAMES.map(|name| {
        // SAFETY: that table holds such pointers, which are valid for ever.
        unsafe { table::find(global!(compiler_globals.auto_globals), name) }
    });
}

/// Without the session extension, the last one is missing.
fn auto_globals() -> impl Iterator<Item = (usize, AutoGlobal)> {
    FOUND.with(|found| *found).into_iter().flatten().enumerate()
}

fn symbols() -> *mut ffi::HashTable {
    // SAFETY: only the address is taken.
    unsafe { &raw mut global!(executor_globals.symbol_table) }
}

/// Input variables keep their entry, so that the next request need not add it again.
unsafe fn remove(index: usize, variable: AutoGlobal) -> ffi::zval {
    // SAFETY: the callers keep the rule of `Part`. The entry holds null by the time it is deleted.
    unsafe {
        let Some(slot) = ffi::zend_hash_find(symbols(), (*variable).name).as_mut() else {
            return ffi::zval::default();
        };
        let value = *slot;
        slot.u1.type_info = ffi::IS_NULL;
        if index == SESSION {
            ffi::zend_hash_del(symbols(), (*variable).name);
        }
        value
    }
}

unsafe fn install(variable: AutoGlobal, mut value: ffi::zval) {
    if value.kind() != ffi::IS_UNDEF {
        // SAFETY: the callers keep the rule of `Part`, and hand over their reference.
        unsafe { ffi::zend_hash_update(symbols(), (*variable).name, &mut value) };
    }
}

unsafe fn build_if_in_use(variable: AutoGlobal) {
    // SAFETY: the callers keep the rule of `Part`, and the request's SAPI state is in place.
    unsafe {
        if let (false, Some(build)) = ((*variable).armed, (*variable).auto_global_callback) {
            build((*variable).name);
        }
    }
}

#[derive(Default)]
pub(crate) struct Superglobals {
    values: [ffi::zval; 8],
    unbuilt: [bool; 8],
}

impl Superglobals {
    /// # Safety
    /// As for [`Part`], once the SAPI has been activated for a new request.
    pub(crate) unsafe fn build() {
        // SAFETY: as the caller guarantees.
        unsafe {
            let [visible, for_filter] = BASELINE_ENV.get();
            global!(core_globals.http_globals)[ffi::TRACK_VARS_ENV as usize] = share(for_filter);
            for (index, variable) in auto_globals() {
                match index {
                    ENV => install(variable, share(visible)),
                    _ => build_if_in_use(variable),
                }
            }
        }
    }

    /// # Safety
    /// As for [`Part`]. It may run destructors.
    pub(super) unsafe fn install_baseline_env() {
        if let Some((_, variable)) = auto_globals().nth(ENV) {
            // SAFETY: as the caller guarantees.
            unsafe { install(variable, share(BASELINE_ENV.get()[0])) };
        }
    }

    /// With `keep`, the input variables are set aside for `show_kept`.
    ///
    /// # Safety
    /// As for [`Part`]. It may run destructors.
    pub(crate) unsafe fn release(keep: bool) {
        // SAFETY: as the caller guarantees.
        unsafe {
            for (index, variable) in auto_globals() {
                let mut value = remove(index, variable);
                if keep && index < ENV {
                    let mut kept = KEPT.get();
                    std::mem::swap(&mut kept[index], &mut value);
                    KEPT.set(kept);
                }
                release(&mut value);
            }
            for index in 0..global!(core_globals.http_globals).len() {
                release(&raw mut global!(core_globals.http_globals)[index]);
            }
        }
    }

    /// # Safety
    /// As for [`Part`], with the bootstrap's state in the engine. It may run destructors.
    pub(crate) unsafe fn show_kept() {
        for ((_, variable), value) in auto_globals().zip(KEPT.take()) {
            // SAFETY: as the caller guarantees.
            unsafe { install(variable, value) };
        }
    }
}

impl Part for Superglobals {
    unsafe fn commit() {
        let Some((_, variable)) = auto_globals().nth(ENV) else {
            return;
        };
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            // Built now, so that no later compilation builds it anew.
            ffi::zend_is_auto_global((*variable).name);
            let visible = match ffi::zend_hash_find(symbols(), (*variable).name).as_ref() {
                Some(value) if value.kind() == ffi::IS_REFERENCE => (*value.value.ref_).val,
                value => value.copied().unwrap_or_default(),
            };
            let for_filter = global!(core_globals.http_globals)[ffi::TRACK_VARS_ENV as usize];
            for mut old in BASELINE_ENV.replace([share(visible), share(for_filter)]) {
                release(&mut old);
            }
        }
    }

    unsafe fn take(&mut self) {
        for (index, variable) in auto_globals() {
            // SAFETY: the caller keeps the rule of `Part`.
            unsafe {
                self.values[index] = remove(index, variable);
                self.unbuilt[index] = (*variable).armed;
            }
        }
    }

    unsafe fn put(&mut self) {
        for (index, variable) in auto_globals() {
            // SAFETY: the caller keeps the rule of `Part`, and this part is put back last.
            unsafe {
                install(variable, self.values[index]);
                if self.unbuilt[index] {
                    build_if_in_use(variable);
                }
            }
        }
    }

    /// A destructor may have written to one since they were released. That value is leaked.
    unsafe fn reset() {
        for (index, variable) in auto_globals() {
            // SAFETY: the caller keeps the rule of `Part`.
            unsafe { remove(index, variable) };
        }
    }
}
