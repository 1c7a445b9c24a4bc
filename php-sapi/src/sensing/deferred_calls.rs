//! Calls that wait for the request, such as the one that makes a framework's request object.
//!
//! The script gets an empty object in place of the result, and may pass it around. Its first use
//! is an observation, and at delivery the object is filled in.
//!
//! Each unsafe function must be called on the engine's thread, with valid values.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;

use super::instructions::Next;
use super::values::{function_name, object};
use super::{Subject, observe, sensor};
use crate::engine::{bail_out, catch_bailout};
use crate::extension::{Value, contain};
use crate::{Bailout, ffi, table};

/// Its values go with PHP's heap.
struct Deferred {
    object: *mut ffi::zend_object,
    own_handlers: *const ffi::zend_object_handlers,
    /// The object points to these until it is filled in.
    _traps: Box<ffi::zend_object_handlers>,
    /// Its properties' default values.
    defaults: Vec<ffi::zval>,
    fill: ManuallyDrop<Value>,
}

thread_local! {
    static METHODS: Cell<Option<ManuallyDrop<Value>>> = const { Cell::new(None) };
    static DEFERRED: RefCell<Vec<Deferred>> = const { RefCell::new(Vec::new()) };
}

/// Names the static methods to defer, until the engine's request ends.
///
/// `methods` is an array whose keys are `Class::method`. When such a method is called without
/// arguments, its value is called with the name of the called class. It returns null to let the
/// call happen, or a closure. At delivery that is given the empty object, and either sets it up, or
/// returns an object of the same class whose properties it is to take.
pub fn defer_calls(methods: Value) {
    METHODS.set(Some(ManuallyDrop::new(methods)));
}

pub(super) fn forget() {
    METHODS.take();
    DEFERRED.take();
}

/// Skips the call of a script's function that `frame` is about to make, if it is to be deferred.
pub(super) unsafe fn defer(frame: *mut ffi::zend_execute_data) -> Result<Next, Bailout> {
    // SAFETY: the frame has prepared a call, and a static one holds its class in place of `$this`.
    unsafe {
        let call = (*frame).call;
        let flags = (*(*call).func).common.fn_flags;
        let is_plain_static =
            flags & (ffi::ZEND_ACC_STATIC | ffi::ZEND_ACC_CLOSURE) == ffi::ZEND_ACC_STATIC;
        if !is_plain_static || (*call).This.u2.num_args > 0 {
            return Ok(Next::Run);
        }
        let class = (*call).This.value.ce;
        let ask = || {
            let methods = METHODS.take()?;
            let method = (methods.as_array())
                .and_then(|all| all.get(&*function_name((*call).func)).cloned());
            METHODS.set(Some(methods));
            let name = method
                .as_ref()
                .and_then(|_| Value::string(table::bytes((*class).name)).ok())?;
            method?.call(&[name]).ok().filter(|fill| !fill.is_null())
        };
        // The request may have been delivered meanwhile.
        let Some(fill) = contain(ask)?.filter(|_| sensor().is_some()) else {
            return Ok(Next::Run);
        };
        let mut result = ffi::zval::default();
        let target = &raw mut result;
        catch_bailout(|| ffi::ox_instantiate(target, class))?;
        let Some(object) = object(target) else {
            return Ok(Next::Run);
        };
        (*object).gc.refcount += 1;
        DEFERRED.with_borrow_mut(|deferred| deferred.push(Deferred::new(object, fill)));
        ffi::ox_skip_call(frame, target);
        Ok(Next::Skipped)
    }
}

unsafe fn properties<'a>(object: *mut ffi::zend_object) -> &'a mut [ffi::zval] {
    // SAFETY: an object has as many slots as its class declares.
    unsafe {
        let count = (*(*object).ce).default_properties_count as usize;
        std::slice::from_raw_parts_mut((&raw mut (*object).properties_table).cast(), count)
    }
}

impl Deferred {
    unsafe fn new(object: *mut ffi::zend_object, fill: Value) -> Self {
        // SAFETY: the object is new. The engine asks the handlers about each undefined property.
        unsafe {
            let traps = Box::new(with_traps(*(*object).handlers));
            Self {
                object,
                own_handlers: std::mem::replace(&mut (*object).handlers, &*traps),
                _traps: traps,
                defaults: properties(object).iter_mut().map(std::mem::take).collect(),
                fill: ManuallyDrop::new(fill),
            }
        }
    }
}

/// Each trap observes, which gives the object its own handlers back, and then calls one of those.
macro_rules! traps {
    ($($handler:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        fn with_traps(mut handlers: ffi::zend_object_handlers) -> ffi::zend_object_handlers {
            $(
                unsafe extern "C" fn $handler(object: *mut ffi::zend_object, $($argument: $type),*) -> $result {
                    // SAFETY: these are the engine's arguments, and this frame owns nothing.
                    unsafe {
                        if observe_use(object).is_err() {
                            bail_out();
                        }
                        (*(*object).handlers).$handler.unwrap_unchecked()(object, $($argument),*)
                    }
                }
                handlers.$handler = handlers.$handler.and(Some($handler));
            )+
            handlers.get_gc = Some(holds_nothing);
            handlers
        }
    };
}

type Name = *mut ffi::zend_string;
type Cache = *mut *mut c_void;
type Zval = *mut ffi::zval;

traps! {
    read_property(name: Name, mode: c_int, cache: Cache, spare: Zval) -> Zval;
    write_property(name: Name, value: Zval, cache: Cache) -> Zval;
    get_property_ptr_ptr(name: Name, mode: c_int, cache: Cache) -> Zval;
    has_property(name: Name, mode: c_int, cache: Cache) -> c_int;
    unset_property(name: Name, cache: Cache) -> ();
    get_properties() -> *mut ffi::HashTable;
    get_properties_for(purpose: ffi::zend_prop_purpose) -> *mut ffi::HashTable;
    clone_obj() -> *mut ffi::zend_object;
}

/// The cycle collector would otherwise ask for the properties.
unsafe extern "C" fn holds_nothing(
    _: *mut ffi::zend_object,
    values: *mut Zval,
    count: *mut c_int,
) -> *mut ffi::HashTable {
    // SAFETY: the collector passes both places.
    unsafe { (*values, *count) = (std::ptr::null_mut(), 0) };
    std::ptr::null_mut()
}

unsafe fn observe_use(object: *mut ffi::zend_object) -> Result<(), Bailout> {
    // SAFETY: a live object's class is valid.
    let (class, is_date) = unsafe {
        let class = (*object).ce;
        let is_date = ffi::instanceof_function_slow(class, ffi::php_date_get_interface_ce());
        (
            String::from_utf8_lossy(table::shown((*class).name)),
            is_date,
        )
    };
    let subject = if is_date {
        Subject::Clock
    } else {
        Subject::Request
    };
    observe(subject, format_args!("its {class} object"))
}

/// For what goes past the handlers: a comparison, or a built-in function that is given an object
/// which keeps more than its properties, such as a date.
pub(super) unsafe fn check_native_use(value: Zval, compares: bool) -> Result<(), Bailout> {
    // SAFETY: as for the module.
    unsafe {
        let is_deferred =
            |&object: &_| DEFERRED.with_borrow(|all| all.iter().any(|it| it.object == object));
        match object(value).filter(is_deferred) {
            Some(object) if compares || (*(*object).handlers).offset != 0 => observe_use(object),
            _ => Ok(()),
        }
    }
}

/// Makes the deferred calls, in their order. It may bail out.
pub(super) unsafe fn complete() {
    // Nothing here may need dropping, and the list goes with the next restore.
    let deferred = DEFERRED.take().leak();
    // SAFETY: as for the module. The list holds a reference to each object.
    unsafe {
        for it in &*deferred {
            (*it.object).handlers = it.own_handlers;
            properties(it.object).copy_from_slice(&it.defaults);
        }
        for it in &*deferred {
            ffi::ox_fill_object(it.object, it.fill.as_ptr());
        }
    }
}
