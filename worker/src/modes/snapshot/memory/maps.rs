//! Reads and compares lists of mappings, as `/proc/self/maps` gives them. Nothing here allocates.

use std::io::BufRead;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: usize,
    pub end: usize,
    /// Such as `rw-p`.
    pub permissions: [u8; 4],
    pub offset: usize,
    /// Device and inode. The inode of anonymous memory is 0.
    pub file: (usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    /// This is mapped, and should not be.
    Surplus(Mapping),
    /// This should be mapped, and is not.
    Missing(Mapping),
}

impl Difference {
    pub fn place(&self) -> &Mapping {
        let (Self::Surplus(place) | Self::Missing(place)) = self;
        place
    }
}

/// Cuts the next number, and the one byte that ends it, off the front of `text`.
fn number(text: &mut &[u8], radix: u32) -> Option<usize> {
    let (mut value, mut digits) = (0usize, 0);
    let digit_of = |&byte: &u8| char::from(byte).to_digit(radix);
    while let Some(digit) = text.get(digits).and_then(digit_of) {
        value = value.checked_mul(radix as usize)? + digit as usize;
        digits += 1;
    }
    *text = text.get(digits + 1..).unwrap_or_default();
    (digits > 0).then_some(value)
}

impl Mapping {
    /// The mapping and its name, or `None` for another kind of line.
    pub fn parse(mut line: &[u8]) -> Option<(Self, &[u8])> {
        let (start, end) = (number(&mut line, 16)?, number(&mut line, 16)?);
        let permissions = *line.first_chunk()?;
        line = line.get(5..)?;
        let offset = number(&mut line, 16)?;
        let device = number(&mut line, 16)? << 20 | number(&mut line, 16)?;
        let file = (device, number(&mut line, 10)?);
        let mapping = Self {
            start,
            end,
            permissions,
            offset,
            file,
        };
        Some((mapping, line.trim_ascii()))
    }

    pub fn size(&self) -> usize {
        self.end - self.start
    }

    pub fn allows(&self, permission: u8) -> bool {
        self.permissions.contains(&permission)
    }

    pub fn is_private(&self) -> bool {
        self.allows(b'p')
    }

    pub fn is_anonymous(&self) -> bool {
        self.file.1 == 0
    }

    pub fn part(&self, start: usize, end: usize) -> Self {
        let offset = match self.is_anonymous() {
            true => 0,
            false => self.offset + (start - self.start),
        };
        Self {
            start,
            end,
            offset,
            ..*self
        }
    }
}

/// Cuts the first line, with its line feed, off the front of `text`.
fn cut_line<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    let whole = *text;
    let len = text.skip_until(b'\n').ok()?;
    (len > 0).then(|| &whole[..len])
}

pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || cut_line(&mut text))
}

/// Each mapping in the text of `/proc/self/smaps`, with its name and its flags.
pub fn with_flags(text: &[u8]) -> impl Iterator<Item = (Mapping, &[u8], &[u8])> {
    let mut lines = lines(text);
    std::iter::from_fn(move || {
        let (mapping, name) = lines.find_map(Mapping::parse)?;
        let flags = lines.find_map(|line| line.strip_prefix(b"VmFlags:"))?;
        Some((mapping, name, flags))
    })
}

/// The unmapped ranges below the main stack, but for the one into which it grows.
pub fn gaps(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    (lines(text).filter_map(Mapping::parse))
        .take_while(|(_, name)| *name != b"[stack]")
        .map(move |(mapping, _)| std::mem::replace(&mut end, mapping.end)..mapping.start)
        .filter(|gap| !gap.is_empty())
}

/// The mappings of `text` whose line is not also in `other`, which spares parsing most lines. The
/// main stack is left out, since it grows by itself.
fn unshared(text: &[u8], mut other: &[u8]) -> impl Iterator<Item = Mapping> {
    let start = |mut line: &[u8]| number(&mut line, 16);
    lines(text).filter_map(move |line| {
        while !other.starts_with(line) {
            if other.is_empty() || start(other) > start(line) {
                let (mapping, name) = Mapping::parse(line)?;
                return (name != b"[stack]").then_some(mapping);
            }
            cut_line(&mut other);
        }
        other = &other[line.len()..];
        None
    })
}

/// The `differences` between two listings.
pub fn compare<E>(
    expected: &[u8],
    actual: &[u8],
    report: impl FnMut(Difference) -> Result<(), E>,
) -> Result<(), E> {
    let (expected, actual) = (unshared(expected, actual), unshared(actual, expected));
    differences(expected, actual, report)
}

/// Reports, in order of address, how `actual` differs from `expected`. Where one thing has taken the
/// place of another, the surplus comes first. How the kernel splits or joins a range is no
/// difference.
pub fn differences<E>(
    mut expected: impl Iterator<Item = Mapping>,
    mut actual: impl Iterator<Item = Mapping>,
    mut report: impl FnMut(Difference) -> Result<(), E>,
) -> Result<(), E> {
    let mut heads = [expected.next(), actual.next()];
    while let Some(start) = heads.iter().flatten().map(|head| head.start).min() {
        let edges = heads.iter().flatten().map(|head| match head.start > start {
            true => head.start,
            false => head.end,
        });
        let end = edges.fold(usize::MAX, usize::min);
        let [wanted, found] = heads.map(|head| {
            (head.filter(|head| head.start == start)).map(|head| head.part(start, end))
        });
        if wanted != found {
            found.map(Difference::Surplus).map_or(Ok(()), &mut report)?;
            wanted
                .map(Difference::Missing)
                .map_or(Ok(()), &mut report)?;
        }
        heads = [
            advance(heads[0], end, &mut expected),
            advance(heads[1], end, &mut actual),
        ];
    }
    Ok(())
}

fn advance(
    head: Option<Mapping>,
    to: usize,
    rest: &mut impl Iterator<Item = Mapping>,
) -> Option<Mapping> {
    match head? {
        head if head.end <= to => rest.next(),
        head => Some(head.part(head.start.max(to), head.end)),
    }
}
