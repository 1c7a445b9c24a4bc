//! Numbers and length-prefixed byte strings, in the machine's own byte order.

use crate::Violation;

pub fn put(out: &mut Vec<u8>, field: &[u8]) {
    out.extend_from_slice(&(field.len() as u32).to_ne_bytes());
    out.extend_from_slice(field);
}

/// Writes one field whose content `fill` appends piece by piece.
pub fn put_with(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    put(out, b"");
    let start = out.len();
    fill(out);
    let len = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&len.to_ne_bytes());
}

pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Violation> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Violation::Truncated)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(crate) fn field(&mut self) -> Result<&'a [u8], Violation> {
        let len = u32::from_ne_bytes(self.array()?) as usize;
        self.0.split_off(..len).ok_or(Violation::Truncated)
    }
}

/// A checked run of name and value fields.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pairs<'a>(&'a [u8]);

impl<'a> Pairs<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Violation> {
        let mut reader = Reader(bytes);
        while !reader.0.is_empty() {
            reader.field()?;
            reader.field()?;
        }
        Ok(Self(bytes))
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut reader = Reader(self.0);
        std::iter::from_fn(move || Some((reader.field().ok()?, reader.field().ok()?)))
    }

    pub fn get(self, name: &[u8]) -> Option<&'a [u8]> {
        self.iter()
            .find_map(|(key, value)| (key == name).then_some(value))
    }
}
