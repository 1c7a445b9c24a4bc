//! Text in which every byte depends on a token and on its own position.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// Names one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(pub u64);

impl Token {
    pub fn of(name: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(name))
    }

    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self)
    }

    /// The same as `pattern()` in the application.
    pub fn text(self, size: usize) -> Vec<u8> {
        let blocks = (0..).map(|block| format!("{self}.{block:07}_").repeat(41));
        let mut text = Vec::with_capacity(size);
        for block in blocks {
            let room = size - text.len();
            text.extend_from_slice(&block.as_bytes()[..room.min(block.len())]);
            if text.len() == size {
                break;
            }
        }
        text
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
