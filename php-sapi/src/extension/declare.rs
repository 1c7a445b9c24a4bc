//! The extension, and the declarations that it makes when the engine starts it.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;

use super::call::{self, Body};
use super::signature::{FunctionEntry, permanent_text};
use super::{Call, Class, IntoValue, Result, signature, state};
use crate::engine::global;
use crate::ffi;

#[derive(Clone, Copy)]
pub struct Extension {
    pub name: &'static str,
    pub version: &'static str,
    pub declare: fn(&Declarations),
    /// Runs after the script's destructors, while PHP code can still run.
    pub request_shutdown: fn(),
    /// Runs when the engine's request has ended. Values kept outside objects are gone by then, and
    /// must be forgotten.
    pub after_request: fn(),
}

thread_local! {
    static EXTENSION: Cell<Option<Extension>> = const { Cell::new(None) };
}

fn extension() -> Extension {
    EXTENSION.get().expect("the module entry has been made")
}

impl Extension {
    /// A `zend_module_entry` with a start-up function, valid for ever.
    pub fn into_module_entry(self) -> *mut c_void {
        assert!(EXTENSION.replace(Some(self)).is_none(), "one extension");
        let module = ffi::zend_module_entry {
            name: permanent_text(self.name),
            version: permanent_text(self.version),
            module_startup_func: Some(startup),
            request_shutdown_func: Some(request_shutdown),
            post_deactivate_func: Some(after_request),
            // SAFETY: it only returns constants.
            ..unsafe { ffi::ox_blank_module() }
        };
        Box::into_raw(Box::new(module)).cast()
    }
}

extern "C" fn startup(_type: c_int, _module: c_int) -> c_int {
    let hooks = ffi::ox_extension_hooks {
        call: Some(call::run),
        drop_state: Some(state::drop_state),
        trace_state: Some(state::trace_state),
    };
    // SAFETY: it copies the hooks.
    unsafe { ffi::ox_extension_startup(&hooks) };
    (extension().declare)(&Declarations(PhantomData));
    0
}

extern "C" fn request_shutdown(_type: c_int, _module: c_int) -> c_int {
    // The engine would go on to the next module after a bailout as well.
    let _ = super::contain(extension().request_shutdown);
    0
}

extern "C" fn after_request() -> c_int {
    crate::intercept::forget_functions();
    (extension().after_request)();
    0
}

/// Exists only during module start-up, which is what makes declaring sound.
pub struct Declarations(PhantomData<*const ()>);

/// The engine keeps a pointer to the list.
fn terminated(entries: &[FunctionEntry]) -> *const ffi::zend_function_entry {
    let list = entries.iter().map(|entry| entry.listed);
    Vec::from_iter(list.chain([Default::default()]))
        .leak()
        .as_ptr()
}

impl Declarations {
    pub fn function<T: IntoValue>(
        &self,
        signature: &str,
        body: impl Fn(&Call) -> Result<T> + 'static,
    ) {
        // SAFETY: `self` proves the time.
        unsafe {
            let entry = signature::entry(signature, None, Some(call::body(body)));
            let declared = ffi::ox_declare_functions(terminated(&[entry]));
            assert!(declared, "{signature} is declared twice");
            entry.attach_body(global!(compiler_globals.function_table));
        }
    }

    pub fn class(&self, class: &'static Class) -> ClassDraft<'_> {
        ClassDraft {
            api: self,
            class,
            flags: 0,
            with_state: false,
            parent: None,
            interfaces: Vec::new(),
            constants: Vec::new(),
            properties: Vec::new(),
            is_attribute: false,
            is_repeatable: false,
            methods: Vec::new(),
        }
    }

    /// An exception class that adds nothing to its parent.
    pub fn exception(&self, class: &'static Class, parent: &'static Class) {
        self.class(class).extends(parent).declare();
    }

    /// Its methods are `abstract_method`s, and its parents what it `implements`.
    pub fn interface(&self, interface: &'static Class) -> ClassDraft<'_> {
        self.class(interface).flag(ffi::OX_INTERFACE)
    }

    /// An interface without methods. A script's class that implements it is a fatal error.
    pub fn reserved_interface(&self, interface: &'static Class) {
        self.interface(interface).declare();
        // SAFETY: `self` proves the time.
        unsafe { ffi::ox_reserve_interface(interface.entry()) }
    }
}

/// Parents and interfaces must have been declared before.
#[must_use = "a draft does nothing until it is declared"]
pub struct ClassDraft<'a> {
    api: &'a Declarations,
    class: &'static Class,
    flags: u32,
    with_state: bool,
    parent: Option<&'static Class>,
    interfaces: Vec<&'static Class>,
    constants: Vec<(&'static str, &'static str)>,
    /// With their types.
    properties: Vec<(&'static str, u32)>,
    is_attribute: bool,
    is_repeatable: bool,
    methods: Vec<(String, Option<Body>)>,
}

impl ClassDraft<'_> {
    fn flag(mut self, flag: u32) -> Self {
        self.flags |= flag;
        self
    }

    pub fn is_final(self) -> Self {
        self.flag(ffi::OX_FINAL)
    }

    pub fn with_state(mut self) -> Self {
        self.with_state = true;
        self
    }

    pub fn extends(mut self, parent: &'static Class) -> Self {
        self.parent = Some(parent);
        self
    }

    pub fn implements(mut self, interface: &'static Class) -> Self {
        self.interfaces.push(interface);
        self
    }

    /// Declares `interface`, in the same namespace, with the public instance methods so far less
    /// the magic ones, and implements it.
    pub fn extract_interface(self, interface: &'static Class) -> Self {
        (self.methods.iter().map(|(signature, _)| signature))
            .filter(|signature| {
                let head = signature.split('(').next().unwrap_or_default();
                !head.contains(' ') && !head.starts_with("__")
            })
            .fold(self.api.interface(interface), |draft, signature| {
                draft.abstract_method(signature)
            })
            .declare();
        self.implements(interface)
    }

    /// `value` is a literal, as for a default.
    pub fn constant(mut self, name: &'static str, value: &'static str) -> Self {
        self.constants.push((name, value));
        self
    }

    /// For functions, methods and classes.
    pub fn is_attribute(mut self) -> Self {
        self.is_attribute = true;
        self
    }

    /// For an attribute.
    pub fn repeatable_if(mut self, is_repeatable: bool) -> Self {
        self.is_repeatable = is_repeatable;
        self
    }

    /// A public property, to be set with `Value::init_property`.
    pub fn readonly_string(mut self, name: &'static str) -> Self {
        self.properties.push((name, ffi::OX_STRING));
        self
    }

    pub fn readonly_bool(mut self, name: &'static str) -> Self {
        self.properties.push((name, ffi::OX_BOOL));
        self
    }

    pub fn readonly_int(mut self, name: &'static str) -> Self {
        self.properties.push((name, ffi::OX_INT));
        self
    }

    pub fn method<T: IntoValue>(
        mut self,
        signature: &str,
        body: impl Fn(&Call) -> Result<T> + 'static,
    ) -> Self {
        let body = call::body(body);
        self.methods.push((signature.into(), Some(body)));
        self
    }

    pub fn abstract_method(mut self, signature: &str) -> Self {
        self.methods.push((signature.into(), None));
        self
    }

    pub fn declare(self) {
        let name = self.class.name;
        let parent = self.parent.map_or(null_mut(), Class::entry);
        // SAFETY: `self.api` proves the time. The engine copies names, and a literal holds no
        // count. There is nothing to bail out to yet, so a fatal error ends the process.
        unsafe {
            let methods: Vec<_> = (self.methods.into_iter())
                .map(|(signature, body)| signature::entry(&signature, Some(name), body))
                .collect();
            let class = ffi::ox_declare_class(
                name.as_ptr().cast(),
                name.len(),
                self.flags,
                self.with_state,
                parent,
                terminated(&methods),
            );
            for method in methods {
                method.attach_body(&raw mut (*class).function_table);
            }
            for (name, value) in self.constants {
                let (text, mut value) = (name.as_ptr().cast(), signature::literal(value));
                ffi::ox_declare_constant(class, text, name.len(), value.as_mut_ptr());
            }
            for (name, type_) in self.properties {
                ffi::ox_declare_readonly(class, name.as_ptr().cast(), name.len(), type_);
            }
            if self.is_attribute {
                ffi::ox_declare_attribute(class, self.is_repeatable);
            }
            for interface in self.interfaces {
                ffi::ox_implement(class, interface.entry());
            }
        }
    }
}
