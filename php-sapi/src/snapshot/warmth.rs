//! Sees which classes and patterns a request needs, and loads them outside any request.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;

use crate::engine::{global, host};
use crate::guard::{Ending, guard};
use crate::{ffi, table};

/// Functions that a class's file may call at its top level, and still count as a mere declaration.
const HARMLESS_CALLS: [&[u8]; 5] = [
    b"class_exists",
    b"interface_exists",
    b"trait_exists",
    b"class_alias",
    b"trigger_deprecation",
];

type Autoload = unsafe extern "C" fn(
    *mut ffi::zend_string,
    *mut ffi::zend_string,
) -> *mut ffi::zend_class_entry;
type Compile = unsafe extern "C" fn(*mut ffi::zend_file_handle, c_int) -> *mut ffi::zend_op_array;

thread_local! {
    static NEXT: Cell<Option<(Autoload, Compile)>> = const { Cell::new(None) };
    /// Counts the included files that do more than declare.
    static ACTIVE_FILES: Cell<u64> = const { Cell::new(0) };
    static AUTOLOADING: Cell<bool> = const { Cell::new(false) };
    static CLASSES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
    static KNOWN_PATTERNS: Cell<usize> = const { Cell::new(0) };
}

unsafe extern "C" fn autoload(
    name: *mut ffi::zend_string,
    key: *mut ffi::zend_string,
) -> *mut ffi::zend_class_entry {
    let (next, _) = NEXT.get().expect("`watch` has set it");
    let (active_files, nested) = (ACTIVE_FILES.get(), AUTOLOADING.replace(true));
    // SAFETY: these are the engine's arguments. This frame owns nothing while it may bail out.
    unsafe {
        let class = next(name, key);
        AUTOLOADING.set(nested);
        if !class.is_null() && ACTIVE_FILES.get() == active_files {
            CLASSES.with_borrow_mut(|classes| classes.push(table::bytes(name).to_vec()));
        }
        class
    }
}

unsafe extern "C" fn compile(
    file: *mut ffi::zend_file_handle,
    kind: c_int,
) -> *mut ffi::zend_op_array {
    let (_, next) = NEXT.get().expect("`watch` has set it");
    // SAFETY: these are the engine's arguments, and its result lists `last` opcodes. This frame
    // owns nothing.
    unsafe {
        let script = next(file, kind);
        if let Some(script) = script.as_ref().filter(|_| AUTOLOADING.get()) {
            let opcodes = std::slice::from_raw_parts(script.opcodes, script.last as usize);
            let declares_only =
                opcodes
                    .iter()
                    .all(|opcode| match ffi::ox_called_function(opcode) {
                        name if name.is_null() => ffi::ox_is_declarative(opcode),
                        name => HARMLESS_CALLS.contains(&table::bytes(name)),
                    });
            ACTIVE_FILES.set(ACTIVE_FILES.get() + u64::from(!declares_only));
        }
        script
    }
}

/// From now on, `classes` and `patterns` list what is new.
pub fn watch() {
    host();
    // SAFETY: `host` checked the thread. The engine has set both hooks at its start.
    unsafe {
        if NEXT.get().is_none() {
            let next_autoload = (&raw mut ffi::zend_autoload).replace(Some(autoload));
            let next_compile = (&raw mut ffi::zend_compile_file).replace(Some(compile));
            NEXT.set(next_autoload.zip(next_compile));
        }
        KNOWN_PATTERNS.set(global!(pcre_globals.pcre_cache).nNumOfElements as usize);
    }
    CLASSES.take();
}

/// The classes that were autoloaded from files that do nothing but declare.
pub fn classes(mut found: impl FnMut(&[u8])) {
    CLASSES.with_borrow(|classes| classes.iter().for_each(|name| found(name)));
}

/// The compiled regular expressions that stand literally in cached code. Others may have been built
/// from a visitor's data.
pub fn patterns(mut found: impl FnMut(&[u8])) {
    host();
    // SAFETY: `host` checked the thread, and every entry of this table has a key.
    unsafe {
        let cache = &raw const global!(pcre_globals.pcre_cache);
        if (*cache).nNumOfElements as usize > KNOWN_PATTERNS.get() {
            let new = table::buckets(cache).skip(KNOWN_PATTERNS.get());
            new.filter(|entry| ffi::ox_is_literal(entry.key))
                .for_each(|entry| found(table::bytes(entry.key)));
        }
    }
}

/// Whether `body` returned true and threw nothing. After false, only a restore makes the engine fit
/// for use.
///
/// # Safety
/// As for `guard`.
unsafe fn attempt(body: impl FnOnce() -> bool + Copy) -> bool {
    host();
    let worked = &Cell::new(false);
    // SAFETY: as the caller guarantees.
    let ending = unsafe {
        guard(|| {
            worked
                .set(body() && std::mem::take(&mut global!(executor_globals.exception)).is_null());
            global!(executor_globals.exception) = std::ptr::null_mut();
        })
    };
    worked.get() && ending == Ending::Returned
}

/// As `attempt`. Deprecations are not reported: the request that was seen has done that.
unsafe fn attempt_quietly(body: impl FnOnce() -> bool + Copy) -> bool {
    host();
    // SAFETY: plain accesses on the engine's thread, and the caller vouches for `body`.
    unsafe {
        let level = std::mem::take(&mut global!(executor_globals.error_reporting));
        let mask = std::mem::take(&mut global!(
            executor_globals.user_error_handler_error_reporting
        ));
        let worked = attempt(body);
        global!(executor_globals.error_reporting) = level;
        global!(executor_globals.user_error_handler_error_reporting) = mask;
        worked
    }
}

/// False also if a file did more than declare.
pub fn load_class(name: &[u8]) -> bool {
    let before = ACTIVE_FILES.get();
    // SAFETY: the closure owns nothing, and the name has this length.
    let loaded = unsafe {
        attempt_quietly(|| !ffi::ox_load_class(name.as_ptr().cast(), name.len()).is_null())
    };
    loaded && ACTIVE_FILES.get() == before
}

pub fn compile_pattern(pattern: &[u8]) -> bool {
    // SAFETY: the closure owns nothing, and the pattern has this length.
    unsafe { attempt_quietly(|| ffi::ox_compile_pattern(pattern.as_ptr().cast(), pattern.len())) }
}
