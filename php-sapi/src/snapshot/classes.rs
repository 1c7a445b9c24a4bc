//! Classes that wait in the snapshot, undeclared, until a request autoloads them.
//!
//! Each has been loaded once, with a proof of what the autoloaders' answer depended on, and then
//! taken out of the engine's tables. While none of that has changed, putting it back has the same
//! effect as running the autoloaders.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use crate::engine::global;
use crate::extension::guarded;
use crate::ffi::{ClassPtr, StringPtr};
use crate::sensing::dependencies;
use crate::wrap::Wrapping;
use crate::{ffi, table};

type Autoload = unsafe extern "C" fn(StringPtr, StringPtr) -> ClassPtr;

/// What autoloading one name has added to the engine's tables, in order. All of it lies in OPcache's
/// memory or in the snapshot.
#[derive(Clone, Copy)]
struct Loading {
    class: ClassPtr,
    classes: *mut [(StringPtr, ClassPtr)],
    files: *mut [StringPtr],
}

thread_local! {
    static NEXT: Cell<Option<Autoload>> = const { Cell::new(None) };
    static WAITING: RefCell<HashMap<Box<[u8]>, Loading>> = RefCell::default();
    /// Whether a new autoloader may answer first, or an old one no longer does.
    static HAS_NEW_ORDER: Cell<bool> = const { Cell::new(false) };
    /// Those that the autoloaders have had to load since the snapshot.
    static LOADED: RefCell<Vec<ClassPtr>> = const { RefCell::new(Vec::new()) };
}

/// Call it during start-up.
pub fn watch_autoloaders(functions: &Wrapping) {
    functions.wrap("spl_autoload_register", |call| {
        let appends = call
            .argument(2)
            .is_none_or(|prepend| prepend.as_bool() == Some(false));
        HAS_NEW_ORDER.set(HAS_NEW_ORDER.get() || !appends);
        call.proceed()
    });
    functions.wrap("spl_autoload_unregister", |call| {
        HAS_NEW_ORDER.set(true);
        call.proceed()
    });
    // SAFETY: `functions` proves that this is the engine's thread, and SPL has set the hook by now.
    NEXT.set(unsafe { (&raw mut ffi::zend_autoload).replace(Some(autoload)) });
}

fn class_table() -> *mut ffi::HashTable {
    // SAFETY: a plain read. The callers run on the engine's thread.
    unsafe { global!(executor_globals.class_table) }
}

fn included_files() -> *mut ffi::HashTable {
    // SAFETY: only the address is taken.
    unsafe { &raw mut global!(executor_globals.included_files) }
}

/// Call it before each snapshot.
pub(super) fn settle() {
    HAS_NEW_ORDER.set(false);
    LOADED.take();
}

pub(super) fn forget() {
    for loading in WAITING.take().into_values() {
        // SAFETY: `set_aside` has leaked both, and no autoloading is under way that would use them.
        unsafe {
            drop(Box::from_raw(loading.classes));
            drop(Box::from_raw(loading.files));
        }
    }
}

unsafe extern "C" fn autoload(name: StringPtr, key: StringPtr) -> ClassPtr {
    // SAFETY: these are the engine's arguments, and this frame owns nothing. A listed name or class
    // lasts as long as the engine's request.
    unsafe {
        let is_as_then = |loading: &Loading| {
            let is_free = |&(key, class): &(StringPtr, ClassPtr)| {
                (ffi::zend_hash_find(class_table(), key).as_ref())
                    .is_none_or(|it| it.value.ce == class)
            };
            !HAS_NEW_ORDER.get()
                && dependencies::are_unchanged()
                && (*loading.classes).iter().all(is_free)
        };
        let waiting = WAITING.with_borrow(|all| all.get(table::bytes(name)).copied());
        let Some(loading) = waiting.filter(is_as_then) else {
            let class = NEXT.get().expect("SPL has set it")(name, key);
            if class.is_null() {
                // A request may declare the class, or add an autoloader that finds it.
                dependencies::give_up();
            } else if waiting.is_none()
                && is_cached(class)
                && table::bytes((*class).name) == table::bytes(name)
                && crate::sensing::is_delivered()
            {
                LOADED.with_borrow_mut(|loaded| loaded.push(class));
            }
            return class;
        };
        for &file in &*loading.files {
            ffi::zend_hash_add_empty_element(included_files(), file);
        }
        for &(key, class) in &*loading.classes {
            ffi::ox_declare_cached_class(key, class);
        }
        loading.class
    }
}

pub(super) fn is_cached(class: ClassPtr) -> bool {
    // SAFETY: the callers pass an entry of the class table.
    unsafe { (*class).ce_flags & ffi::ZEND_ACC_IMMUTABLE != 0 }
}

/// Lists the classes that the request has autoloaded and that do not wait yet, each after those that
/// it builds on. Call it before the restore.
pub fn new_classes(mut found: impl FnMut(&[u8])) {
    for class in LOADED.take() {
        // SAFETY: the list is filled on the engine's thread, with classes that OPcache holds.
        found(unsafe { table::bytes((*class).name) });
    }
}

/// Loads a class, and takes it out again. After false, only a restore makes the engine fit for use.
pub(super) fn set_aside(name: &[u8]) -> bool {
    // SAFETY: the caller has checked the thread, and the closure owns nothing. Removing a class that
    // OPcache holds frees nothing, and the keys are kept.
    unsafe {
        let count = |table: *mut ffi::HashTable| (*table).nNumOfElements as usize;
        let functions = global!(executor_globals.function_table);
        let others = || [functions, global!(executor_globals.zend_constants)].map(count);
        let (before, others_before) = ([class_table(), included_files()].map(count), others());
        let load = || guarded(|| ffi::ox_load_class(name.as_ptr().cast(), name.len()));
        let class = match dependencies::prove(load) {
            Some(Ok(class)) if !class.is_null() => class,
            _ => return false,
        };
        let added = |table, before| table::buckets(table).skip(before).collect::<Vec<_>>();
        let classes = added(class_table(), before[0]);
        let files = added(included_files(), before[1]);
        if others() != others_before || !classes.iter().all(|entry| is_cached(entry.val.value.ce)) {
            return false;
        }
        let take_key = |table, entry: &ffi::Bucket| {
            let key = ffi::ox_copy_string(entry.key);
            ffi::zend_hash_del(table, key);
            key
        };
        let classes: Box<[_]> = (classes.iter())
            .map(|entry| (take_key(class_table(), entry), entry.val.value.ce))
            .collect();
        let files: Box<[_]> = files
            .iter()
            .map(|entry| take_key(included_files(), entry))
            .collect();
        // The engine also keeps a class under each spelling of its name, in this table.
        let mut count = 0;
        let pointers = ffi::ox_process_pointers(&mut count).cast::<ClassPtr>();
        let mut removed: Vec<_> = classes.iter().map(|&(_, class)| class).collect();
        removed.sort_unstable();
        for pointer in std::slice::from_raw_parts_mut(pointers, count) {
            if !pointer.is_null() && removed.binary_search(pointer).is_ok() {
                *pointer = std::ptr::null_mut();
            }
        }
        let loading = Loading {
            class,
            classes: Box::into_raw(classes),
            files: Box::into_raw(files),
        };
        WAITING.with_borrow_mut(|all| all.insert(name.into(), loading));
    }
    true
}
