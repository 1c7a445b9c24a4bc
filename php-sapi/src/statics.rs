//! The static properties and function statics of the scripts' own code.

use crate::closure::stamps::methods;
use crate::engine::{global, host};
use crate::extension::Value;
use crate::{ffi, table};

pub struct Static<'a> {
    /// With `name`, it tells this static from every other.
    owner: usize,
    place: Place<'a>,
    name: *const ffi::zend_string,
    value: &'a Value,
    initial: Option<&'a Value>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Class(&'a ffi::zend_class_entry),
    Function(&'a ffi::zend_op_array),
    Closure(&'a ffi::zend_op_array),
}

impl Static<'_> {
    /// The same each time that this static is listed.
    pub fn id(&self) -> (usize, usize) {
        (self.owner, self.name as usize)
    }

    pub fn is_in_closure(&self) -> bool {
        matches!(self.place, Place::Closure(_))
    }

    pub fn value(&self) -> &Value {
        self.value
    }

    /// What it is declared with, unless that is an expression.
    pub fn initial(&self) -> Option<&Value> {
        self.initial
    }

    pub fn name(&self) -> String {
        // SAFETY: names live as long as their code, and a method's class outlives it.
        unsafe {
            let text = |name| String::from_utf8_lossy(table::shown(name));
            let name = text(self.name);
            match self.place {
                Place::Class(class) => format!("the static property {}::${name}", text(class.name)),
                Place::Closure(code) => format!(
                    "the static ${name} of the closure in {} on line {}",
                    text(code.filename),
                    code.line_start
                ),
                Place::Function(code) => {
                    let class = (code.scope.as_ref()).map(|class| text(class.name) + "::");
                    let (class, function) = (class.unwrap_or_default(), text(code.function_name));
                    format!("the static ${name} of {class}{function}()")
                }
            }
        }
    }
}

type Visit<'a> = &'a mut dyn FnMut(&Static);

/// Lists those that have been used. `visit` must run no PHP code.
pub fn for_each(visit: Visit) {
    host();
    // SAFETY: `host` checked the thread, and only PHP code could change what is read here.
    unsafe {
        for class in table::pointers::<ffi::zend_class_entry>(global!(executor_globals.class_table))
        {
            if (*class).type_ as u32 == ffi::ZEND_USER_CLASS
                && (*class).ce_flags & ffi::ZEND_ACC_LINKED != 0
            {
                visit_properties(&*class, visit);
                methods(class).for_each(|method| visit_function(method, None, visit));
            }
        }
        (table::pointers(global!(executor_globals.function_table)))
            .for_each(|function| visit_function(function, None, visit));
        let objects = global!(executor_globals.objects_store);
        for handle in 1..objects.top as usize {
            let object = *objects.object_buckets.add(handle);
            // A free place in the store has its lowest bit set.
            if object.is_aligned() && (*object).ce == ffi::zend_ce_closure {
                let function = ffi::zend_get_closure_method_def(object);
                if (*function).common.fn_flags & ffi::ZEND_ACC_FAKE_CLOSURE == 0 {
                    visit_function(function.cast(), Some(handle), visit);
                }
            }
        }
    }
}

/// # Safety
/// `class` must be linked, and stay unchanged during the call.
unsafe fn visit_properties(class: &ffi::zend_class_entry, visit: Visit) {
    // SAFETY: as the caller guarantees. The offset of a static property is its index in both tables.
    unsafe {
        let values = ffi::ox_class_statics(class);
        if values.is_null() {
            return;
        }
        for entry in table::buckets(&class.properties_info) {
            let property = &*entry.val.value.ptr.cast::<ffi::zend_property_info>();
            let index = property.offset as usize;
            if property.flags & ffi::ZEND_ACC_STATIC != 0
                && std::ptr::eq(property.ce, class)
                && let Some(value) = evaluated(values.add(index))
            {
                visit(&Static {
                    owner: std::ptr::from_ref(class).addr(),
                    place: Place::Class(class),
                    name: entry.key,
                    value,
                    initial: evaluated(class.default_static_members_table.add(index)),
                });
            }
        }
    }
}

/// `closure` is the handle of the closure that `code` belongs to.
///
/// # Safety
/// `code` must point to a function of any kind, which stays unchanged during the call.
unsafe fn visit_function(code: *const ffi::zend_op_array, closure: Option<usize>, visit: Visit) {
    // SAFETY: as the caller guarantees. Every kind of function begins with its type.
    unsafe {
        if u32::from((*code).type_) != ffi::ZEND_USER_FUNCTION {
            return;
        }
        let (code, values) = (&*code, ffi::ox_function_statics(code));
        if values.is_null() {
            return;
        }
        let (owner, place) = match closure {
            Some(handle) => (code.opcodes.addr() + (handle << 48), Place::Closure(code)),
            None => (values.addr(), Place::Function(code)),
        };
        for opcode in std::slice::from_raw_parts(code.opcodes, code.last as usize) {
            let name = ffi::ox_bound_static(code, opcode);
            if !name.is_null()
                && let Some(value) = evaluated(ffi::zend_hash_find(values, name))
            {
                let initial = evaluated(ffi::zend_hash_find(code.static_variables, name));
                visit(&Static {
                    owner,
                    place,
                    name,
                    value,
                    initial,
                });
            }
        }
    }
}

/// `None` for an expression that has yet to be evaluated.
///
/// # Safety
/// `zval` must be null, or stay valid and unchanged for `'a`.
unsafe fn evaluated<'a>(zval: *const ffi::zval) -> Option<&'a Value> {
    // SAFETY: as the caller guarantees.
    unsafe { (zval.as_ref()?.kind() != ffi::IS_CONSTANT_AST).then(|| Value::borrow(zval)) }
}
