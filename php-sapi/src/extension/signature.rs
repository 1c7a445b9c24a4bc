//! Turns a signature, as PHP would write it, into what the engine registers.
//!
//! Signatures are constants of ours, so a malformed one panics at start-up.

use ext_php_rs::args::Arg;
use ext_php_rs::builders::FunctionBuilder;
use ext_php_rs::flags::DataType;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::{ExecuteData, FunctionEntry, ZendType};

use super::call::Body;
use super::{Array, IntoValue, Value};
use crate::ffi;

type FunctionHandler = extern "C" fn(&mut ExecuteData, &mut Zval);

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
    let mut builder = match body {
        // SAFETY: the handler's references are the shim's pointers.
        Some(_) => FunctionBuilder::new(name, unsafe {
            std::mem::transmute::<unsafe extern "C" fn(_, _), FunctionHandler>(ffi::ox_dispatch)
        }),
        None => FunctionBuilder::new_abstract(name),
    };

    let mut function = Box::<ffi::ox_function>::default();
    let mut types = vec![returned.strip_prefix(':').map(str::trim)];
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
        let mut arg = Arg::new(name, DataType::Mixed);
        let slot = &mut function.defaults[index];
        types.push(Some(type_.trim_end_matches('.').trim()));
        if type_.ends_with("...") {
            arg = arg.is_variadic();
        }
        match default {
            None => {
                required += 1;
                // SAFETY: a copy of a null.
                slot.literal = unsafe { *Value::null().as_ptr() };
            }
            // SAFETY: the caller vouches for the time.
            Some(text) => arg = arg.default(unsafe { read_default(text, owner, slot) }),
        }
        builder = builder.arg(arg);
    }

    // `required` includes a variadic parameter, which the builder takes off again.
    let (mut entry, infos) = (builder.required_args(required).build())
        .unwrap_or_else(|error| panic!("{error} in {signature}"));
    let infos = Box::leak(infos);
    for (index, (info, type_)) in infos.iter_mut().zip(types).enumerate() {
        if let Some(type_) = type_ {
            add_type(&mut info.type_, type_, owner, index == 0);
        }
    }
    function.body = body.map_or(std::ptr::null(), |body| {
        Box::into_raw(Box::new(body)).cast()
    });
    infos[0].default_value = Box::into_raw(function).cast();
    entry.arg_info = infos.as_ptr();
    entry.flags |= flags(modifiers);
    entry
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

/// Replaces the type that the builder chose, and keeps its flags.
fn add_type(out: &mut ZendType, text: &str, owner: &str, is_result: bool) {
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
    mask |= out.type_mask & !ffi::OX_MIXED;
    if !classes.is_empty() {
        let names = DataType::object(classes.join("|").leak());
        *out = ZendType::empty_from_type(names, false, false, false).expect("a class name");
        mask |= out.type_mask;
    }
    out.type_mask = mask;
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
