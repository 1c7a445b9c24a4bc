//! Carries a closure to another process that runs this executable.
//!
//! [`take_apart`] gives bytes that name the code, and the captured variables, which the caller
//! transports as it likes. [`put_together`] finds that code again, or throws: it never runs the
//! file, and never gives code from another text of it. It declares nothing, beyond autoloading
//! the closure's class, so a closure written inside a function or class needs that to exist.
//! [`adoption`] can see to that.

pub mod adoption;
pub mod sources;
pub(crate) mod stamps;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ptr::null_mut;

use crate::engine::{global, host};
use crate::extension::{Array, Class, Result, Stop, Value, guarded};
use crate::ffi::{ClassPtr, CodePtr};
use crate::{ffi, table};
use stamps::Mark;

static CLOSURE: Class = Class::named("Closure");

thread_local! {
    /// By stamp and file. All of it lives until the PHP request ends.
    static FOUND: RefCell<Option<HashMap<u64, CodePtr>>> = const { RefCell::new(None) };
}

/// Call it after each PHP request.
pub fn forget() {
    FOUND.take();
    sources::forget();
}

pub struct Parts {
    pub code: Vec<u8>,
    /// By name. One that was captured by reference is there by value.
    pub captures: Array,
}

/// What `Parts::code` holds. An empty name means none.
#[derive(Default)]
struct Address<'a> {
    stamp: u64,
    file: &'a [u8],
    scope: &'a [u8],
    called_scope: &'a [u8],
    /// For a closure that was made from a function or a method.
    function: &'a [u8],
}

impl<'a> Address<'a> {
    fn encode(&self) -> Vec<u8> {
        let names = [self.file, self.scope, self.called_scope, self.function];
        [&self.stamp.to_ne_bytes()[..], &names.join(&0)].concat()
    }

    fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (stamp, names) = bytes.split_first_chunk()?;
        let mut names = names.split(|&byte| byte == 0);
        Some(Self {
            stamp: u64::from_ne_bytes(*stamp),
            file: names.next()?,
            scope: names.next()?,
            called_scope: names.next()?,
            function: names.next()?,
        })
    }
}

/// The file of the closure that `code` names.
pub fn file_of(code: &[u8]) -> &[u8] {
    Address::decode(code).unwrap_or_default().file
}

/// # Safety
/// `code` must stay valid for `'a`.
unsafe fn opcodes<'a>(code: CodePtr) -> &'a [ffi::zend_op] {
    // SAFETY: as the caller guarantees.
    unsafe { std::slice::from_raw_parts((*code).opcodes, (*code).last as usize) }
}

/// # Safety
/// `code` must be valid.
unsafe fn uses_this(code: CodePtr) -> bool {
    // SAFETY: as the caller guarantees.
    unsafe {
        let inherits = |inner: &CodePtr| {
            (**inner).fn_flags & (ffi::ZEND_ACC_CLOSURE | ffi::ZEND_ACC_STATIC)
                == ffi::ZEND_ACC_CLOSURE
        };
        (*code).fn_flags & ffi::ZEND_ACC_USES_THIS != 0
            || (stamps::nested(code).filter(inherits)).any(|inner| uses_this(inner))
    }
}

/// # Safety
/// `code` must be that of a closure object which outlives the iteration.
unsafe fn captures(code: CodePtr) -> impl Iterator<Item = *mut ffi::Bucket> {
    // SAFETY: as the caller guarantees. The bindings follow the parameters.
    unsafe {
        (opcodes(code).iter())
            .map(move |opcode| ffi::ox_capture(code, opcode))
            .skip_while(|place| place.is_null())
            .take_while(|place| !place.is_null())
    }
}

fn open(closure: &Value) -> ffi::ox_closure {
    assert!(closure.is_instance_of(&CLOSURE), "a closure");
    let mut opened = ffi::ox_closure::default();
    // SAFETY: it is a closure, and is only read.
    unsafe { ffi::ox_open_closure(closure.as_ptr(), &mut opened) };
    opened
}

/// Throws `error` for a closure that no other process could run. Panics for any other value.
pub fn take_apart(closure: &Value, error: &Class) -> Result<Parts> {
    let opened = open(closure);
    let code: CodePtr = opened.function.cast();
    let refuse = |why: &str| Err(error.throw(format!("Cannot pass {why} to another process")));
    // SAFETY: the closure keeps its code, names and variables alive. Only the type is read before
    // the code is known to be PHP's.
    unsafe {
        if u32::from((*code).type_) != ffi::ZEND_USER_FUNCTION {
            return refuse("a closure that wraps a built-in function or a magic method");
        }
        let is_named = (*code).fn_flags & ffi::ZEND_ACC_FAKE_CLOSURE != 0;
        if !opened.this_.is_null() && (is_named || uses_this(code)) {
            return refuse("a closure that uses $this, which is an object,");
        }
        let mut address = Address {
            stamp: stamps::of(code),
            file: table::bytes((*code).filename),
            ..Address::default()
        };
        if address.stamp == 0 {
            return refuse(
                "a closure that is not written in a file's statements, such as one from eval() \
                 or from a constant expression,",
            );
        }
        let scopes = [(*code).scope, opened.called_scope].map(|class| class.as_ref());
        // An anonymous class has no name to be found by, so the closure goes without a scope.
        if (scopes.iter().flatten()).all(|class| class.ce_flags & ffi::ZEND_ACC_ANON_CLASS == 0) {
            [address.scope, address.called_scope] =
                scopes.map(|class| class.map_or(&[][..], |class| table::bytes(class.name)));
        } else if is_named {
            return refuse("a method of an anonymous class");
        }
        let mut values = Array::new();
        if is_named {
            address.function = table::bytes((*code).function_name);
        } else {
            for place in captures(code) {
                if (*place).val.kind() != ffi::IS_UNDEF {
                    let value = Value::borrow(&raw const (*place).val);
                    values.set(table::bytes((*place).key), value)?;
                }
            }
        }
        Ok(Parts {
            code: address.encode(),
            captures: values,
        })
    }
}

/// Throws `error` if the code cannot be found as it was.
pub fn put_together(parts: &Parts, error: &Class) -> Result<Value> {
    host();
    let address = Address::decode(&parts.code).ok_or_else(|| error.throw("Malformed closure"))?;
    let scope = load_class(address.scope, error)?;
    let called_scope = load_class(address.called_scope, error)?;
    let code = match address.function {
        b"" => find(&address)?,
        _ => Some(find_named(&address, scope, error)?),
    };
    // SAFETY: what has been found is alive, and the engine copies what a closure needs of it.
    unsafe {
        let Some(code) = code.filter(|&code| stamps::of(code) == address.stamp) else {
            let file = String::from_utf8_lossy(address.file);
            return Err(error.throw(format!(
                "The closure's code is not to be found in {file}: the file has changed since it \
                 was compiled, or the function or class around the closure does not exist here"
            )));
        };
        let create = match address.function {
            b"" => ffi::zend_create_closure,
            _ => ffi::zend_create_fake_closure,
        };
        let closure =
            Value::made_by(|out| create(out, code.cast(), scope, called_scope, null_mut()))?;
        for place in captures(open(&closure).function.cast()) {
            // A new closure's captures are null. An arrow function leaves a missing one undefined.
            let value = parts.captures.get(table::bytes((*place).key));
            let mut value = value.map(|value| *value.as_ptr()).unwrap_or_default();
            ffi::ox_add_ref(&mut value);
            ((*place).val.value, (*place).val.u1) = (value.value, value.u1);
        }
        Ok(closure)
    }
}

/// Null for an empty name.
fn load_class(name: &[u8], error: &Class) -> Result<ClassPtr> {
    if name.is_empty() {
        return Ok(null_mut());
    }
    // SAFETY: the shim copies the name.
    let class = unsafe { guarded(|| ffi::ox_load_class(name.as_ptr().cast(), name.len())) }?;
    match class.is_null() {
        _ if crate::builtin::is_throwing() => Err(Stop::Exception),
        true => Err(error.throw([b"Class \"", name, b"\" not found"].concat())),
        false => Ok(class),
    }
}

fn find_named(address: &Address, scope: ClassPtr, error: &Class) -> Result<CodePtr> {
    // SAFETY: a look-up on the engine's thread, in a live class if there is one.
    unsafe {
        let functions = match scope.is_null() {
            true => global!(executor_globals.function_table),
            false => &raw mut (*scope).function_table,
        };
        table::find(functions, address.function.to_ascii_lowercase())
            .filter(|&code: &CodePtr| u32::from((*code).type_) == ffi::ZEND_USER_FUNCTION)
            .ok_or_else(|| {
                error.throw([b"Call to undefined function ", address.function, b"()"].concat())
            })
    }
}

fn find(&Address { stamp, file, .. }: &Address) -> Result<Option<CodePtr>> {
    // Two files with the same text still differ in `__FILE__`.
    let key = stamps::mix((stamp, file));
    if let Some(code) = FOUND.with_borrow(|found| found.as_ref()?.get(&key).copied()) {
        return Ok(Some(code));
    }
    // SAFETY: this is the engine's thread. A frame keeps its code alive, and the rest lives until
    // the PHP request ends.
    let code = unsafe {
        let search = |code| stamps::search(code, stamp);
        let innermost = global!(executor_globals.current_execute_data).as_ref();
        let running = std::iter::successors(innermost, |frame| frame.prev_execute_data.as_ref())
            .map(|frame| frame.func.cast::<ffi::zend_op_array>())
            .filter(|&code| !code.is_null() && stamps::is_from(code, file))
            .flat_map(|code| stamps::nested(code))
            .find_map(search);
        // Not remembered, since a file's top-level code is freed once it has run.
        if running.is_some() {
            return Ok(running);
        }
        let declared = (adoption::declared_code(file)?.into_iter())
            .chain(Mark::START.functions(file))
            .chain((Mark::START.classes(file)).flat_map(|class| stamps::methods(class)))
            .find_map(search);
        match declared {
            None => Some(adoption::top_level_code(file)?)
                .filter(|main| !main.is_null())
                .and_then(search),
            found => found,
        }
    };
    FOUND.with_borrow_mut(|found| (found.get_or_insert_default()).extend(code.map(|it| (key, it))));
    Ok(code)
}
