//! How a value is written: a tag byte and little-endian fields for each token, depth first.

use std::borrow::Cow;

/// Arrays nested deeper are refused, which also stops at one that contains itself.
pub const MAX_DEPTH: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(&'a [u8]),
    /// That many values follow, whose keys count from 0.
    List(u32),
    /// That many pairs of a key and a value follow.
    Array(u32),
    /// A position in the value's references.
    Shared(u32),
}

impl<'a> Token<'a> {
    /// How many bytes `write` adds.
    pub fn size(self) -> usize {
        match self {
            Self::Null | Self::Bool(_) => 1,
            Self::Int(_) | Self::Float(_) => 9,
            Self::String(text) => 5 + text.len(),
            Self::List(_) | Self::Array(_) | Self::Shared(_) => 5,
        }
    }

    /// A string must be shorter than 4 GiB.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        out.reserve(self.size());
        let mut put = |tag: u8, field: &[u8]| {
            out.push(tag);
            out.extend_from_slice(field);
        };
        match self {
            Self::Null => put(0, &[]),
            Self::Bool(truth) => put(1 + u8::from(truth), &[]),
            Self::Int(int) => put(3, &int.to_le_bytes()),
            Self::Float(float) => put(4, &float.to_le_bytes()),
            Self::String(text) => {
                put(5, &(text.len() as u32).to_le_bytes());
                out.extend_from_slice(text);
            }
            Self::List(count) => put(6, &count.to_le_bytes()),
            Self::Array(count) => put(7, &count.to_le_bytes()),
            Self::Shared(position) => put(8, &position.to_le_bytes()),
        }
    }

    /// Takes one off the front. `None` for bytes that `write` does not produce.
    #[inline]
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
            input.split_off(..N)?.try_into().ok()
        }
        let number = |input: &mut &[u8]| take(input).map(u32::from_le_bytes);
        // Each element takes a byte at least, so a count cannot ask for more than the input bears.
        let count = |input: &mut &[u8]| number(input).filter(|&n| n as usize <= input.len());
        Some(match *input.split_off_first()? {
            0 => Self::Null,
            1 => Self::Bool(false),
            2 => Self::Bool(true),
            3 => Self::Int(i64::from_le_bytes(take(input)?)),
            4 => Self::Float(f64::from_le_bytes(take(input)?)),
            5 => {
                let len = number(input)? as usize;
                Self::String(input.split_off(..len)?)
            }
            6 => Self::List(count(input)?),
            7 => Self::Array(count(input)?),
            8 => Self::Shared(number(input)?),
            _ => return None,
        })
    }
}

/// A map's key. Nearly every string is stored as it is, so a look-up need not copy it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key<'a> {
    Int(i64),
    String(&'a [u8]),
}

impl<'a> Key<'a> {
    /// Starts an integer, or a string that itself starts with it. UTF-8 never does.
    const ESCAPE: u8 = 0xFF;
    /// The most that an integer takes, and more than a string gains.
    pub const OVERHEAD: usize = 10;

    #[inline]
    pub fn encode(self) -> Cow<'a, [u8]> {
        match self {
            Self::Int(int) => [&[Self::ESCAPE, 0], &int.to_le_bytes()[..]].concat().into(),
            Self::String(text @ [Self::ESCAPE, ..]) => [&[Self::ESCAPE], text].concat().into(),
            Self::String(text) => text.into(),
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Self {
        match bytes {
            [Self::ESCAPE, 0, int @ ..] => Self::Int(int.try_into().map_or(0, i64::from_le_bytes)),
            [Self::ESCAPE, text @ ..] | text => Self::String(text),
        }
    }
}
