//! Sees what a request has set up inside the engine, and sets that up outside any request.

use std::cell::{Cell, RefCell};

pub use super::call_sites::{Site, call_sites};
pub use super::classes::{new_classes, watch_autoloaders};
use crate::engine::{global, host};
use crate::extension::{Value, contain, guarded};
use crate::{ffi, table};

/// PHP drops patterns once it has 4,096, and a request must have room for its own.
const MAX_PATTERNS: usize = 3072;

thread_local! {
    static KNOWN_PATTERNS: Cell<usize> = const { Cell::new(0) };
    /// The snapshot's `LC_CTYPE`, unless that is "C". PHP files each pattern under this prefix.
    static LOCALE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Call it before the engine's request ends.
pub fn forget() {
    super::call_sites::forget();
    super::classes::forget();
}

/// Call it before each snapshot.
pub fn settle() {
    host();
    super::classes::settle();
    // SAFETY: `host` checked the thread. The locale is copied at once, and the call only sets flags.
    unsafe {
        KNOWN_PATTERNS.set(global!(pcre_globals.pcre_cache).nNumOfElements as usize);
        let locale = Some(global!(basic_globals.ctype_string)).filter(|it| !it.is_null());
        LOCALE.set(locale.map_or(Vec::new(), |locale| table::bytes(locale).to_vec()));
        ffi::ox_mark_plain_objects();
    }
}

/// Lists the regular expressions that have been compiled since the snapshot, and whether each stands
/// literally in cached code.
pub fn patterns(mut found: impl FnMut(&[u8], bool)) {
    host();
    // SAFETY: `host` checked the thread, and every entry of this table has a key.
    unsafe {
        let cache = &raw const global!(pcre_globals.pcre_cache);
        let count = MAX_PATTERNS.min((*cache).nNumOfElements as usize);
        if count <= KNOWN_PATTERNS.get() {
            return;
        }
        for entry in table::buckets(cache).take(count).skip(KNOWN_PATTERNS.get()) {
            let key = table::bytes(entry.key);
            // No pattern begins with a letter, so such a key is for a locale of the request's.
            if let Some(pattern) = LOCALE.with_borrow(|locale| key.strip_prefix(&**locale))
                && !pattern.first().is_some_and(u8::is_ascii_alphabetic)
            {
                found(pattern, ffi::ox_is_literal(entry.key));
            }
        }
    }
}

/// Returns whether `body` has worked, with no error of any kind. After false, only a restore makes
/// the engine fit for use.
fn attempt(body: impl FnOnce() -> bool) -> bool {
    host();
    // SAFETY: plain accesses on the engine's thread. With no handler, each error is an observation.
    unsafe {
        let level = global!(executor_globals.error_reporting);
        global!(executor_globals.error_reporting) = ffi::E_ALL as i32;
        let handler = std::mem::take(&mut global!(executor_globals.user_error_handler));
        let worked = !crate::builtin::is_throwing() && contain(body) == Ok(true);
        global!(executor_globals.error_reporting) = level;
        global!(executor_globals.user_error_handler) = handler;
        worked && crate::sensing::is_sensing()
    }
}

/// As `attempt`.
pub fn compile_pattern(pattern: &[u8]) -> bool {
    // SAFETY: the closure owns nothing, and the pattern has this length.
    attempt(|| unsafe { guarded(|| ffi::ox_compile_pattern(pattern.as_ptr().cast(), pattern.len())) } == Ok(true))
}

/// Keeps a class ready for the requests that autoload it. As `attempt`.
pub fn set_class_aside(name: &[u8]) -> bool {
    attempt(|| super::classes::set_aside(name))
}

/// As `attempt`.
pub fn call(step: &Value) -> bool {
    attempt(|| step.call(&[]).is_ok())
}

pub fn is_declared(class: &[u8]) -> bool {
    table::find_class(&class.to_ascii_lowercase()).is_some()
}

/// How far the engine's tables have grown.
#[derive(Clone, Copy, Default)]
pub struct Room {
    /// For what OPcache's classes and functions keep in each process.
    pointers: usize,
    classes: u32,
    files: u32,
}

impl Room {
    pub fn in_use() -> Self {
        host();
        // SAFETY: plain reads on the engine's thread.
        unsafe {
            Self {
                pointers: global!(compiler_globals.map_ptr_last),
                classes: (*global!(executor_globals.class_table)).nNumUsed,
                files: global!(executor_globals.included_files).nNumUsed,
            }
        }
    }

    /// Grows the tables to this size. As `attempt`.
    pub fn reserve(self) -> bool {
        // SAFETY: the closure owns nothing. A script that includes a file grows them just so.
        let grow = || unsafe {
            ffi::zend_map_ptr_extend(self.pointers);
            ffi::zend_hash_extend(global!(executor_globals.class_table), self.classes, false);
            let files = &raw mut global!(executor_globals.included_files);
            ffi::zend_hash_extend(files, self.files, false);
        };
        // SAFETY: as above.
        attempt(|| unsafe { guarded(grow) }.is_ok())
    }
}
