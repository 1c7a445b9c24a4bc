//! Turns a signature, as PHP would write it, into what the engine registers.
//!
//! Signatures are constants of ours, so a malformed one panics at start-up.

use std::ffi::{CString, c_char};
use std::ptr::null;

use super::call::Body;
use super::{Array, IntoValue, Value};
use crate::ffi;

#[derive(Clone, Copy)]
pub(super) struct FunctionEntry {
    pub(super) listed: ffi::zend_function_entry,
    function: *mut ffi::ox_function,
}

impl FunctionEntry {
    /// # Safety
    /// The engine must have registered the entry in this table.
    pub(super) unsafe fn attach_body(self, functions: *mut ffi::HashTable) {
        // SAFETY: as the caller guarantees. Both were leaked.
        unsafe { ffi::ox_attach_body(functions, self.listed.fname, self.function) }
    }
}

pub(super) fn permanent_text(text: &str) -> *const c_char {
    CString::new(text).expect("a text without NUL").into_raw()
}

/// `class` is the one that the method belongs to. Without a `body` the method is abstract.
///
/// # Safety
/// Only during module start-up.
pub(super) unsafe fn entry(
    signature: &str,
    class: Option<&str>,
    body: Option<Body>,
) -> FunctionEntry {
    let (head, parameters, returned) = (signature.split_once('('))
        .and_then(|(head, rest)| rest.rsplit_once(')').map(|(list, tail)| (head, list, tail)))
        .unwrap_or_else(|| panic!("no parameter list in {signature}"));
    let (modifiers, name) = head.rsplit_once(' ').unwrap_or(("", head));
    let owner = class.unwrap_or(name);
    let mut function = Box::<ffi::ox_function>::default();
    // The first describes the result.
    let mut infos = vec![ffi::zend_internal_arg_info::default()];
    let mut required = 0;
    for (index, parameter) in parameters.split_terminator(',').enumerate() {
        let (declared, default) = (parameter.split_once('='))
            .map_or((parameter, None), |(left, right)| {
                (left, Some(right.trim()))
            });
        let declared = declared.trim();
        let unchecked = declared.strip_prefix("unchecked ");
        function.unchecked |= u32::from(unchecked.is_some()) << index;
        let (type_, name) = (unchecked.unwrap_or(declared).split_once('$'))
            .unwrap_or_else(|| panic!("a nameless parameter in {signature}"));
        let slot = &mut function.defaults[index];
        // SAFETY: a copy of a null.
        slot.literal = unsafe { *Value::null().as_ptr() };
        // SAFETY: the caller vouches for the time.
        let default = default.map(|text| unsafe { read_default(text, owner, slot) });
        required += usize::from(default.is_none() && !type_.ends_with("..."));
        infos.push(ffi::zend_internal_arg_info {
            name: permanent_text(name),
            type_: read_type(type_, owner, false),
            default_value: default.as_deref().map_or(null(), permanent_text),
        });
    }
    infos[0].name = std::ptr::without_provenance(required);
    if let Some(returned) = returned.strip_prefix(':') {
        infos[0].type_ = read_type(returned, owner, true);
    }

    let is_abstract = body.is_none();
    function.body = body.map_or(null(), |body| Box::into_raw(Box::new(body)).cast());
    // Later versions have more fields.
    #[allow(clippy::needless_update)]
    let listed = ffi::zend_function_entry {
        fname: permanent_text(name),
        handler: (!is_abstract).then_some(ffi::ox_dispatch as _),
        num_args: infos.len() as u32 - 1,
        arg_info: infos.leak().as_ptr(),
        flags: (flags(modifiers) | (u32::from(is_abstract) * ffi::OX_ABSTRACT)) as _,
        ..Default::default()
    };
    FunctionEntry {
        listed,
        function: Box::into_raw(function),
    }
}

fn flags(modifiers: &str) -> u32 {
    let flags = modifiers.split_whitespace().fold(0, |flags, word| {
        flags
            | match word {
                "protected" => ffi::OX_PROTECTED,
                "private" => ffi::OX_PRIVATE,
                "static" => ffi::OX_STATIC_METHOD,
                "final" => ffi::OX_FINAL,
                _ => panic!("unknown modifier {word}"),
            }
    });
    match flags & (ffi::OX_PROTECTED | ffi::OX_PRIVATE) {
        0 => flags | ffi::OX_PUBLIC,
        _ => flags,
    }
}

/// Resolves a class name in the namespace of `owner`.
fn qualify(name: &str, owner: &str) -> String {
    match (name.strip_prefix('\\'), owner.rsplit_once('\\')) {
        _ if name == "self" => name.into(),
        (Some(absolute), _) => absolute.into(),
        (None, Some((namespace, _))) => format!("{namespace}\\{name}"),
        (None, None) => name.into(),
    }
}

/// The type of a variadic parameter ends in `...`.
fn read_type(text: &str, owner: &str, is_result: bool) -> ffi::zend_type {
    let (is_variadic, text) = (text.ends_with("..."), text.trim_end_matches('.').trim());
    let (mut mask, members) =
        (text.strip_prefix('?')).map_or((0, text), |rest| (ffi::OX_NULL, rest));
    let mut classes = Vec::new();
    for member in members.split('|') {
        mask |= match member {
            "null" => ffi::OX_NULL,
            "false" => ffi::OX_FALSE,
            "bool" => ffi::OX_BOOL,
            "int" => ffi::OX_INT,
            "float" => ffi::OX_FLOAT,
            "string" => ffi::OX_STRING,
            "array" => ffi::OX_ARRAY,
            "object" => ffi::OX_OBJECT,
            "mixed" => ffi::OX_MIXED,
            "callable" => ffi::OX_CALLABLE,
            "iterable" => ffi::OX_ITERABLE,
            "void" => ffi::OX_VOID,
            "never" => ffi::OX_NEVER,
            "static" => ffi::OX_STATIC,
            class => {
                assert!(!class.is_empty(), "a parameter of {owner} has no type");
                // The shim looks a parameter's class up by name.
                classes.push(match class == "self" && !is_result {
                    true => owner.into(),
                    false => qualify(class, owner),
                });
                0
            }
        };
    }
    let classes = (!classes.is_empty()).then(|| permanent_text(&classes.join("|")));
    // SAFETY: it only combines these.
    unsafe { ffi::ox_type(classes.unwrap_or(null()), mask, is_variadic) }
}

/// Returns the text for reflection.
///
/// # Safety
/// Only during module start-up.
unsafe fn read_default(text: &str, owner: &str, out: &mut ffi::ox_default) -> String {
    // SAFETY: the caller vouches for the time. A literal holds no count.
    unsafe {
        let Some((class, constant)) = text.split_once("::") else {
            out.literal = *literal(text).as_ptr();
            return text.into();
        };
        let class = qualify(class, owner);
        out.class_name = ffi::ox_permanent_string(class.as_ptr().cast(), class.len());
        out.constant = ffi::ox_permanent_string(constant.as_ptr().cast(), constant.len());
        format!("{class}::{constant}")
    }
}

/// A value that holds no count and outlives every request.
///
/// # Safety
/// Only during module start-up.
pub(super) unsafe fn literal(text: &str) -> Value {
    let quoted = text
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''));
    let value = match (text, quoted) {
        // SAFETY: the caller vouches for the time.
        (_, Some(text)) => unsafe {
            Value::made_by(|out| {
                ffi::ox_permanent_string_value(out, text.as_ptr().cast(), text.len())
            })
        },
        ("null", _) => ().into_value(),
        ("true" | "false", _) => (text == "true").into_value(),
        ("[]", _) => Array::new().into_value(),
        _ => match (text.parse::<i64>(), text.parse::<f64>()) {
            (Ok(int), _) => int.into_value(),
            (_, Ok(float)) => float.into_value(),
            _ => panic!("{text} is no literal"),
        },
    };
    value.expect("start-up has no memory limit")
}
