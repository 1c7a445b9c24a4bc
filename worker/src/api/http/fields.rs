//! Parses query strings, URL-encoded forms and cookies. PHP's own parsers would rewrite the names.

use std::borrow::Cow;

use percent_encoding::percent_decode;
use php_sapi::extension::{Array, Result, Value};
use php_sapi::input;

/// At most `max_input_vars` names and values.
fn pairs(text: &[u8], separator: u8) -> impl Iterator<Item = (&[u8], &[u8])> {
    (text.split(move |&byte| byte == separator))
        .filter(|pair| !pair.is_empty())
        .take(input::limits().variables)
        .map(|pair| split_at_first(pair, b'=').unwrap_or((pair, b"")))
}

fn split_at_first(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

fn decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<_> = text
        .iter()
        .map(|&byte| if byte == b'+' { b' ' } else { byte })
        .collect();
    percent_decode(&spaced).collect()
}

/// `a[b][]` is `a`, then `b` and an empty key. As in `$_GET`, whatever follows the last whole pair
/// of brackets is ignored.
fn split_name(name: &[u8]) -> (&[u8], impl Iterator<Item = &[u8]>) {
    let opening = (name.iter().position(|&byte| byte == b'['))
        .filter(|&at| at == 0 || name[at..].contains(&b']'));
    let (base, mut rest) = name.split_at(opening.unwrap_or(name.len()));
    let keys = std::iter::from_fn(move || {
        let key;
        (key, rest) = split_at_first(rest.strip_prefix(b"[")?, b']')?;
        Some(match key {
            [b' ' | b'\t'..=b'\r'] => &[],
            _ => key,
        })
    });
    (base, keys)
}

/// An empty key appends.
fn insert(array: &mut Array, key: &[u8], deeper: &[&[u8]], value: &[u8]) -> Result<()> {
    let slot = match key {
        [] => array.append()?,
        _ => Some(array.entry(key)?),
    };
    match (slot, deeper) {
        (None, _) => {}
        (Some(mut slot), []) => _ = slot.replace(Value::string(value)?),
        (Some(mut slot), [key, deeper @ ..]) => {
            slot.edit_array(|inner| insert(inner, key, deeper, value))?
        }
    }
    Ok(())
}

pub(super) fn url_encoded(text: &[u8]) -> Result<Array> {
    let deepest = input::limits().nesting;
    let mut fields = Array::new();
    for (name, value) in pairs(text, b'&') {
        let name = decode(name);
        let (base, keys) = split_name(&name);
        let keys: Vec<_> = keys.take(deepest + 1).collect();
        if keys.len() > deepest {
            fields.remove(base)?;
        } else if !base.is_empty() {
            insert(&mut fields, base, &keys, &decode(value))?;
        }
    }
    Ok(fields)
}

/// A name may come more than once. The first has the most specific path, and counts.
pub(super) fn cookies(header: &[u8]) -> impl Iterator<Item = (&[u8], Cow<'_, [u8]>)> {
    pairs(header, b';')
        .map(|(name, value)| (name.trim_ascii_start(), value))
        .filter(|(name, _)| !name.is_empty())
        .map(|(name, value)| (name, percent_decode(value).into()))
}
