//! Calls that wait for the request, such as the one that makes a framework's request object.
//!
//! The script gets an empty object in place of the result, and may pass it around. Its first use
//! is an observation, and at delivery the object is filled in.
//!
//! Each unsafe function must be called on the engine's thread, with valid values.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;

use super::builtins::{self, Use};
use super::instructions::Next;
use super::values::{function_name, object};
use super::{Subject, observe, sensor};
use crate::engine::{bail_out, catch_bailout};
use crate::extension::{Key, Value, contain};
use crate::ffi::{FramePtr, ObjectPtr, StringPtr};
use crate::{Bailout, builtin, ffi, table};

/// Its values go with PHP's heap.
struct Deferred {
    object: ObjectPtr,
    subject: Subject,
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

/// Names the static methods and constructors to defer, until the engine's request ends.
///
/// `methods` is an array whose keys are `Class::method`. Each value is a pair: the section of
/// `builtins.txt` that names what the method observes, and a closure. In place of the method, that
/// is called with the name of the class and the arguments. It returns null to let the call happen,
/// or another closure. At delivery that one is given the empty object, and either sets it up, or
/// returns an object of the same class whose properties it is to take.
pub fn defer_calls(methods: Value) {
    METHODS.set(Some(ManuallyDrop::new(methods)));
}

pub(super) fn forget() {
    METHODS.take();
    DEFERRED.take();
}

fn find(method: &str) -> Option<(Subject, Value)> {
    let methods = METHODS.take()?;
    let pair = (methods.as_array()).and_then(|all| all.get(method)?.as_array().cloned());
    METHODS.set(Some(methods));
    let pair = pair?;
    match builtins::section(str::from_utf8(pair.get(Key::Index(0))?.as_bytes()?).ok()?) {
        Use::Observes(subject) => Some((subject, pair.get(Key::Index(1))?.clone())),
        _ => None,
    }
}

/// Skips the call of a script's function that `frame` is about to make, if it is to be deferred.
pub(super) unsafe fn defer(frame: FramePtr) -> Result<Next, Bailout> {
    // SAFETY: the frame has prepared a call, and a static one holds its class in place of `$this`.
    unsafe {
        let call = (*frame).call;
        let flags = (*(*call).func).common.fn_flags;
        let this = object(&raw mut (*call).This);
        let class = match this {
            _ if flags & ffi::ZEND_ACC_CLOSURE != 0 => return Ok(Next::Run),
            Some(this) if flags & ffi::ZEND_ACC_CTOR != 0 => (*this).ce,
            None if flags & ffi::ZEND_ACC_STATIC != 0 => (*call).This.value.ce,
            _ => return Ok(Next::Run),
        };
        let ask = || {
            let (subject, stand_in) = find(&function_name((*call).func))?;
            let mut arguments = vec![Value::string(table::bytes((*class).name)).ok()?];
            let passed = (0..).map_while(|index| builtin::argument(call, index));
            arguments.extend(passed.map(|value| Value::borrow(value).clone()));
            let fill = stand_in.call(&arguments).ok()?;
            (!fill.is_null()).then_some((subject, fill))
        };
        // The request may have been delivered meanwhile.
        let Some((subject, fill)) = contain(ask)?.filter(|_| sensor().is_some()) else {
            return Ok(Next::Run);
        };
        let mut result = ffi::zval::default();
        let target = &raw mut result;
        if this.is_none() {
            catch_bailout(|| ffi::ox_instantiate(target, class))?;
        }
        let Some(object) = this.or(object(target)) else {
            return Ok(Next::Run);
        };
        (*object).gc.refcount += 1;
        DEFERRED.with_borrow_mut(|all| all.push(Deferred::new(object, subject, fill)));
        catch_bailout(|| ffi::ox_skip_call(frame, target)).map(|()| Next::Skipped)
    }
}

unsafe fn properties<'a>(object: ObjectPtr) -> &'a mut [ffi::zval] {
    // SAFETY: an object has as many slots as its class declares.
    unsafe {
        let count = (*(*object).ce).default_properties_count as usize;
        std::slice::from_raw_parts_mut((&raw mut (*object).properties_table).cast(), count)
    }
}

impl Deferred {
    unsafe fn new(object: ObjectPtr, subject: Subject, fill: Value) -> Self {
        // SAFETY: the object is new. The engine asks the handlers about each undefined property.
        unsafe {
            let traps = Box::new(with_traps(*(*object).handlers));
            Self {
                object,
                subject,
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
                unsafe extern "C" fn $handler(object: ObjectPtr, $($argument: $type),*) -> $result {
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

type Cache = *mut *mut c_void;
type Zval = *mut ffi::zval;

traps! {
    read_property(name: StringPtr, mode: c_int, cache: Cache, spare: Zval) -> Zval;
    write_property(name: StringPtr, value: Zval, cache: Cache) -> Zval;
    get_property_ptr_ptr(name: StringPtr, mode: c_int, cache: Cache) -> Zval;
    has_property(name: StringPtr, mode: c_int, cache: Cache) -> c_int;
    unset_property(name: StringPtr, cache: Cache) -> ();
    get_properties() -> *mut ffi::HashTable;
    get_properties_for(purpose: ffi::zend_prop_purpose) -> *mut ffi::HashTable;
    clone_obj() -> ObjectPtr;
}

/// The cycle collector would otherwise ask for the properties.
unsafe extern "C" fn holds_nothing(
    _: ObjectPtr,
    values: *mut Zval,
    count: *mut c_int,
) -> *mut ffi::HashTable {
    // SAFETY: the collector passes both places.
    unsafe { (*values, *count) = (std::ptr::null_mut(), 0) };
    std::ptr::null_mut()
}

/// Does nothing for an object that has not been deferred.
unsafe fn observe_use(object: ObjectPtr) -> Result<(), Bailout> {
    let find = |all: &Vec<Deferred>| Some(all.iter().find(|it| it.object == object)?.subject);
    DEFERRED.with_borrow(find).map_or(Ok(()), |subject| {
        // SAFETY: a live object's class is valid.
        let class = String::from_utf8_lossy(unsafe { table::shown((*(*object).ce).name) });
        observe(subject, format_args!("its {class} object"))
    })
}

/// For what goes past the handlers: a comparison, or a built-in function that is given an object
/// which keeps more than its properties, such as a date.
pub(super) unsafe fn check_native_use(value: Zval, compares: bool) -> Result<(), Bailout> {
    // SAFETY: as for the module.
    unsafe {
        match object(value) {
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
