//! PHP values to bytes and back.

use php_sapi::extension::{Array, IntoValue, Key, Result, Stop, Value};
use rustc_hash::FxHashMap;
use shm_proto::shared::encoding::{MAX_DEPTH, Token};
use shm_proto::shared::{Entry, Hold, Loaded, Stored};

use super::exceptions::{SHARED, TYPE, VALUE_TOO_LARGE};
use super::handle::Handle;
use super::process::settings;

/// Why a value cannot leave this process.
#[derive(Debug)]
pub(crate) enum Unshareable {
    /// With its class.
    Object(String),
    Resource,
    TooDeep,
    /// With the limit.
    TooLarge(usize),
    /// An exception has been thrown already.
    Stopped(Stop),
}

impl From<Stop> for Unshareable {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

impl std::fmt::Display for Unshareable {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Object(class) => write!(out, "an object of class {class}"),
            Self::Resource => write!(out, "a resource"),
            Self::TooDeep => write!(
                out,
                "an array that contains itself or is nested more than {MAX_DEPTH} deep"
            ),
            Self::TooLarge(limit) => write!(out, "a value of more than {limit} bytes"),
            Self::Stopped(_) => write!(out, "the value"),
        }
    }
}

struct Encoder {
    stored: Stored,
    positions: FxHashMap<Entry, u32>,
    limit: usize,
}

type Encoded<T> = std::result::Result<T, Unshareable>;

impl Encoder {
    fn write(&mut self, token: Token) -> Encoded<()> {
        if self.stored.bytes.len() + token.size() > self.limit {
            return Err(Unshareable::TooLarge(self.limit));
        }
        token.write(&mut self.stored.bytes);
        Ok(())
    }

    fn value(&mut self, value: &Value, depth: usize) -> Encoded<()> {
        let scalar = (value.as_bytes().map(Token::String))
            .or_else(|| value.as_int().map(Token::Int))
            .or_else(|| value.as_float().map(Token::Float))
            .or_else(|| value.as_bool().map(Token::Bool))
            .or_else(|| value.is_null().then_some(Token::Null));
        if let Some(token) = scalar {
            return self.write(token);
        } else if let Some(array) = value.as_array() {
            return self.array(array, depth + 1);
        }
        let Some(entry) = Handle::entry_of(value)? else {
            let class = value.class_name().map(shm_proto::notice::log_text);
            return Err(class.map_or(Unshareable::Resource, Unshareable::Object));
        };
        let references = &mut self.stored.references;
        let position = *self.positions.entry(entry).or_insert_with(|| {
            references.push(entry);
            references.len() as u32 - 1
        });
        self.write(Token::Shared(position))
    }

    fn array(&mut self, array: &Array, depth: usize) -> Encoded<()> {
        if depth > MAX_DEPTH {
            return Err(Unshareable::TooDeep);
        }
        let is_list = (array.iter().zip(0..)).all(|((key, _), index)| key.as_int() == Some(index));
        self.write(match is_list {
            true => Token::List(array.len() as u32),
            false => Token::Array(array.len() as u32),
        })?;
        for (key, value) in array.iter() {
            if !is_list {
                self.value(&key, depth)?;
            }
            self.value(value, depth)?;
        }
        Ok(())
    }
}

/// Runs no PHP code. `limit` is in bytes.
pub(super) fn encode_within(value: &Value, limit: usize) -> Encoded<Stored> {
    let mut encoder = Encoder {
        stored: Stored::default(),
        positions: FxHashMap::default(),
        limit: limit.min(u32::MAX as usize),
    };
    encoder.value(value, 0).map(|()| encoder.stored)
}

/// For the heap.
pub(super) fn encode(value: &Value) -> Result<Stored> {
    encode_within(value, settings().max_value_size as usize).map_err(|cause| match cause {
        Unshareable::Stopped(stop) => stop,
        Unshareable::TooLarge(_) => {
            VALUE_TOO_LARGE.throw(format!("Cannot share {cause} (SHARED_MAX_VALUE_SIZE)"))
        }
        _ => TYPE.throw(format!("Cannot share {cause}")),
    })
}

/// `None` if the bytes are damaged.
#[inline]
fn read(input: &mut &[u8], objects: &[Value], depth: usize) -> Result<Option<Value>> {
    let Some(token) = Token::read(input) else {
        return Ok(None);
    };
    match token {
        Token::Null => ().into_value(),
        Token::Bool(truth) => truth.into_value(),
        Token::Int(int) => int.into_value(),
        Token::Float(float) => float.into_value(),
        Token::String(text) => text.into_value(),
        Token::Shared(position) => return Ok(objects.get(position as usize).cloned()),
        Token::List(count) => return read_array(input, count, true, objects, depth + 1),
        Token::Array(count) => return read_array(input, count, false, objects, depth + 1),
    }
    .map(Some)
}

fn read_array(
    input: &mut &[u8],
    count: u32,
    is_list: bool,
    objects: &[Value],
    depth: usize,
) -> Result<Option<Value>> {
    let mut array = Array::new();
    for index in 0..count {
        let key = match is_list {
            true => Some(Token::Int(index.into())),
            false => Token::read(input),
        };
        let key = match key {
            _ if depth > MAX_DEPTH => return Ok(None),
            Some(Token::Int(index)) => Key::Index(index),
            Some(Token::String(name)) => Key::Name(name),
            _ => return Ok(None),
        };
        let Some(value) = read(input, objects, depth)? else {
            return Ok(None);
        };
        array.set(key, value)?;
    }
    Ok(Some(array.into()))
}

/// Takes over the holds. `None` if the bytes are damaged.
#[inline]
pub(super) fn try_decode(mut bytes: &[u8], holds: Vec<Hold>) -> Result<Option<Value>> {
    if holds.is_empty() {
        return read(&mut bytes, &[], 0);
    }
    // All become handles first, so that a failure releases them all.
    let handles: Vec<_> = holds.into_iter().map(Handle::new).collect();
    let objects: Vec<_> = (handles.into_iter().map(Handle::into_object)).collect::<Result<_>>()?;
    read(&mut bytes, &objects, 0)
}

fn damaged() -> Stop {
    SHARED.throw("A shared value is damaged")
}

/// For bytes that refer to no entry.
#[inline(always)]
pub(super) fn decode_plain(mut bytes: &[u8]) -> Result<Value> {
    match Token::read(&mut &*bytes) {
        Some(Token::String(text)) => text.into_value(),
        Some(Token::Int(int)) => int.into_value(),
        _ => read(&mut bytes, &[], 0)?.ok_or_else(damaged),
    }
}

pub(super) fn decode(loaded: Loaded) -> Result<Value> {
    try_decode(&loaded.bytes, loaded.references)?.ok_or_else(damaged)
}

/// Null for none.
pub(super) fn decode_optional(loaded: Option<Loaded>) -> Result<Value> {
    loaded.map_or(Ok(Value::null()), decode)
}
