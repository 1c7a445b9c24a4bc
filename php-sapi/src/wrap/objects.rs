//! Puts code of ours around what the engine does with the objects of a built-in class.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use super::{Around, Gate, Layer, Wrapping, family, new_layer, set_layer, slot};
use crate::engine::{bail_out, catch_bailout, global};
use crate::extension::{Result, Value, contain, guarded};
use crate::ffi::{ClassPtr, ObjectPtr, StringPtr};
use crate::{ffi, table};

/// Does what the engine would have done.
pub type Proceed<'a> = &'a dyn Fn() -> Result<()>;

type Read = fn(&Value, &[u8], Proceed) -> Result<Option<Value>>;

/// Each function here runs only while the gate is open.
pub struct Watcher {
    pub gate: Gate,
    /// The extension makes objects without asking their class.
    pub made_directly: bool,
    /// The object's destructor has run. A clone of the value puts off its freeing.
    pub destructed: Option<fn(&Value)>,
    /// It must proceed, and keep no clone.
    pub free: fn(&Value, Proceed) -> Result<()>,
    /// The start of a `foreach`. It must proceed or throw.
    pub iterate: Option<fn(&Value, Proceed) -> Result<()>>,
    /// A read of the named property. It must proceed, throw or return the value.
    pub read: Option<Read>,
    /// Goes around the methods that an object makes up on demand, as PDO does for its drivers.
    pub made_up_methods: Option<Around>,
}

struct Watched {
    class: ffi::zend_class_entry,
    entry: ClassPtr,
    tag: usize,
    watcher: Watcher,
    /// The extension's table, which is changed in place, and a copy of it as it was.
    handlers: OnceCell<(*const ffi::zend_object_handlers, ffi::zend_object_handlers)>,
}

thread_local! {
    static WATCHED: RefCell<Vec<&'static Watched>> = const { RefCell::new(Vec::new()) };
    /// By the address of the handler that they go around.
    static MADE_UP: RefCell<Vec<(usize, &'static Layer)>> = const { RefCell::new(Vec::new()) };
}

impl Wrapping {
    /// Covers the subclasses too. `tag` is what [`Value::watch_tag`] gives for their objects.
    pub fn watch(&self, class: &str, tag: usize, watcher: Watcher) {
        // SAFETY: `self` proves that the engine is starting, so no class has inherited from these
        // and none has an object.
        unsafe {
            let Some(entry) = table::find_class(class.as_bytes()) else {
                return;
            };
            let (iterates, made_directly) = (watcher.iterate.is_some(), watcher.made_directly);
            let watched = Box::leak(Box::new(Watched {
                class: *entry,
                entry,
                tag,
                watcher,
                handlers: OnceCell::new(),
            }));
            WATCHED.with_borrow_mut(|all| all.push(watched));
            for class in family(class) {
                (*class).__bindgen_anon_2.create_object = Some(create);
                if iterates {
                    (*class).get_iterator = Some(get_iterator);
                }
            }
            // Only an object tells where the table is. This one goes with the start-up's heap.
            if made_directly {
                let store = &raw mut global!(executor_globals.objects_store);
                let real_store = *store;
                ffi::zend_objects_store_init(store, 2);
                create(entry);
                ffi::zend_objects_store_destroy(store);
                *store = real_store;
            }
        }
    }
}

impl Value {
    /// `None` unless this is an object of a watched class.
    pub fn watch_tag(&self) -> Option<usize> {
        let object = self.object()?;
        // SAFETY: `self` keeps the object alive.
        unsafe { find(object) }.map(|(watched, _)| watched.tag)
    }
}

type Found = (&'static Watched, &'static ffi::zend_object_handlers);

/// What watches the object, and its original handlers.
///
/// # Safety
/// The object must be alive.
unsafe fn find(object: ObjectPtr) -> Option<Found> {
    // SAFETY: as the caller guarantees.
    let table = unsafe { (*object).handlers };
    WATCHED.with_borrow(|all| {
        all.iter().find_map(|&watched| {
            let (own, original) = watched.handlers.get()?;
            (*own == table).then_some((watched, original))
        })
    })
}

/// # Safety
/// The object must be alive, and of a watched class.
unsafe fn watched(object: ObjectPtr) -> Found {
    // SAFETY: as the caller guarantees.
    unsafe { find(object) }.expect("its table has been changed")
}

/// Runs `body` with the object as a value, and raises a fatal error in it again.
///
/// # Safety
/// The object must be alive, and the caller own nothing.
unsafe fn with_object(object: ObjectPtr, body: impl FnOnce(&Value)) {
    // SAFETY: as the caller guarantees.
    unsafe {
        let zval = object_zval(object);
        if contain(|| body(Value::borrow(&zval))).is_err() {
            bail_out();
        }
    }
}

pub(crate) fn object_zval(object: ObjectPtr) -> ffi::zval {
    let mut zval = ffi::zval::default();
    (zval.value.obj, zval.u1.type_info) = (object, ffi::IS_OBJECT_EX);
    zval
}

unsafe extern "C" fn create(class: ClassPtr) -> ObjectPtr {
    // SAFETY: the engine calls this for a watched class or a subclass, whose extension fills its
    // table at run time. Nothing here needs dropping.
    unsafe {
        let is_base = |watched: &&Watched| {
            watched.entry == class || ffi::instanceof_function_slow(class, watched.entry)
        };
        let watched = WATCHED.with_borrow(|all| all.iter().copied().find(is_base));
        let watched = watched.expect("the class has inherited this function");
        let create = watched.class.__bindgen_anon_2.create_object;
        let object = create.expect("a watched class has native state")(class);
        let table = (*object).handlers;
        watched.handlers.get_or_init(|| (table, *table));
        // Each time, because phpredis fills its table anew for every object.
        let (table, watcher) = (&mut *table.cast_mut(), &watched.watcher);
        table.free_obj = Some(free);
        if watcher.destructed.is_some() {
            table.dtor_obj = Some(destruct);
        }
        if watcher.read.is_some() {
            table.read_property = Some(read_property);
        }
        if watcher.made_up_methods.is_some() {
            table.get_method = Some(get_method);
        }
        object
    }
}

unsafe extern "C" fn destruct(object: ObjectPtr) {
    // SAFETY: the engine passes a live object with our handlers.
    unsafe {
        let (Watched { watcher, .. }, original) = watched(object);
        original.dtor_obj.inspect(|destruct| destruct(object));
        if let Some(destructed) = watcher.destructed.filter(|_| (watcher.gate)()) {
            with_object(object, destructed);
        }
    }
}

unsafe extern "C" fn free(object: ObjectPtr) {
    // SAFETY: as in `destruct`. The object's memory outlasts this handler.
    unsafe {
        let (Watched { watcher, .. }, original) = watched(object);
        let free = || _ = original.free_obj.inspect(|free| free(object));
        if !(watcher.gate)() {
            return free();
        }
        let proceed = || Ok(catch_bailout(free)?);
        with_object(object, |value| _ = (watcher.free)(value, &proceed));
    }
}

unsafe extern "C" fn get_iterator(
    class: ClassPtr,
    value: *mut ffi::zval,
    by_reference: c_int,
) -> *mut ffi::zend_object_iterator {
    // SAFETY: the engine passes a live object of a watched class.
    unsafe {
        let object = (*value).value.obj;
        let (watched, _) = watched(object);
        let original = watched.class.get_iterator.expect("the class is iterable");
        let get = || original(class, value, by_reference);
        let Some(iterate) = watched.watcher.iterate.filter(|_| (watched.watcher.gate)()) else {
            return get();
        };
        let iterator = Cell::new(null_mut());
        let proceed = || guarded(get).map(|made| iterator.set(made));
        with_object(object, |value| _ = iterate(value, &proceed));
        iterator.get()
    }
}

unsafe extern "C" fn read_property(
    object: ObjectPtr,
    name: StringPtr,
    purpose: c_int,
    cache: *mut *mut c_void,
    scratch: *mut ffi::zval,
) -> *mut ffi::zval {
    // SAFETY: as in `destruct`. The engine passes `scratch` uninitialised, for a computed value.
    unsafe {
        let (Watched { watcher, .. }, original) = watched(object);
        let original = original.read_property.expect("every object has it");
        let get = || original(object, name, purpose, cache, scratch);
        let Some(read) = watcher.read.filter(|_| (watcher.gate)()) else {
            return get();
        };
        let found = Cell::new(&raw mut global!(executor_globals.uninitialized_zval));
        let proceed = || guarded(get).map(|value| found.set(value));
        // A wait may let the last other reference go.
        with_object(object, |value| {
            let _alive = value.clone();
            if let Ok(Some(answer)) = read(value, table::bytes(name), &proceed) {
                (*scratch).u1.type_info = ffi::IS_NULL;
                answer.swap_into(scratch);
                found.set(scratch);
            }
        });
        found.get()
    }
}

unsafe extern "C" fn get_method(
    object: *mut ObjectPtr,
    name: StringPtr,
    key: *const ffi::zval,
) -> *mut ffi::zend_function {
    // SAFETY: as in `destruct`. A made-up method is a zeroed built-in one that its object owns.
    unsafe {
        let (Watched { watcher, .. }, original) = watched(*object);
        let method = original.get_method.expect("every object has it")(object, name, key);
        if let Some(found) = method.as_ref().map(|method| method.internal_function)
            && u32::from(found.type_) == ffi::ZEND_INTERNAL_FUNCTION
            && found.fn_flags & ffi::ZEND_ACC_NEVER_CACHE != 0
            && found.reserved[slot()].is_null()
            && let (Some(around), Some(handler)) = (watcher.made_up_methods, found.handler)
        {
            let layer = MADE_UP.with_borrow_mut(|layers| {
                let known = layers.iter().find(|&&(key, _)| key == handler as usize);
                known.map(|&(_, layer)| layer).unwrap_or_else(|| {
                    let layer = new_layer(method, Some(watcher.gate), around);
                    layers.push((handler as usize, layer));
                    layer
                })
            });
            set_layer(method, layer);
        }
        method
    }
}
