//! The static properties and function statics of the scripts' own code.

use std::ffi::c_void;

use crate::engine::host;
use crate::extension::Value;
use crate::{ffi, table};

#[repr(transparent)]
pub struct Static(ffi::ox_static);

impl Static {
    /// The same each time that this static is listed.
    pub fn id(&self) -> (usize, usize) {
        (self.0.owner, self.0.name as usize)
    }

    pub fn is_in_closure(&self) -> bool {
        self.0.in_closure
    }

    pub fn value(&self) -> &Value {
        // SAFETY: no PHP code runs during a visit.
        unsafe { Value::borrow(self.0.value) }
    }

    /// What it is declared with, unless that is an expression.
    pub fn initial(&self) -> Option<&Value> {
        // SAFETY: as in `value`.
        (!self.0.initial.is_null()).then(|| unsafe { Value::borrow(self.0.initial) })
    }

    pub fn name(&self) -> String {
        // SAFETY: names live as long as their code.
        unsafe {
            let text = |name| String::from_utf8_lossy(table::shown(name));
            let class = (self.0.class_name.as_ref()).map(|name| format!("{}::", text(name)));
            let (class, name) = (class.unwrap_or_default(), text(self.0.name));
            match self.0.function.as_ref() {
                None => format!("the static property {class}${name}"),
                Some(code) if self.0.in_closure => format!(
                    "the static ${name} of the closure in {} on line {}",
                    text(code.filename),
                    code.line_start
                ),
                Some(code) => format!(
                    "the static ${name} of {class}{}()",
                    text(code.function_name)
                ),
            }
        }
    }
}

/// Lists those that have been used. `visit` must run no PHP code.
pub fn for_each(mut visit: &mut dyn FnMut(&Static)) {
    unsafe extern "C" fn call(visit: *mut c_void, item: *const ffi::ox_static) {
        // SAFETY: this is the pointer passed below, and `Static` is transparent.
        unsafe { (*visit.cast::<&mut dyn FnMut(&Static)>())(&*item.cast()) }
    }
    host();
    // SAFETY: `host` checked the thread, and the listing only reads.
    unsafe { ffi::ox_visit_statics(Some(call), (&raw mut visit).cast()) }
}
