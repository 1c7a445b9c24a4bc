//! Finds what has changed in the layout with a few `PROCMAP_QUERY` calls, from Linux 6.11 on.
//!
//! It takes two kinds of mapping on trust: the loaded libraries, which are pinned, and shared memory
//! that has no path. libc changes neither by itself, and anyone else's change is noted in `calls`.
//! It checks all others. Then it looks into the gaps, until its finds add up to the kernel's total.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use nix::errno::Errno;

use super::MAX_MAPPINGS;
use super::maps::{self, Difference, Mapping};
use crate::modes::snapshot::kept::Kept;
use crate::modes::snapshot::libraries;

pub(super) struct Survey {
    /// In order of address.
    libraries: Vec<Range<usize>>,
    /// The mappings to check.
    expected: Kept<Mapping>,
    /// Start and end. Those in which something was last found come first.
    gaps: Kept<[usize; 2]>,
    trusted_bytes: usize,
    /// An address on the main stack, which counts but is not compared, since it grows by itself.
    stack: usize,
    actual: Kept<Mapping>,
}

impl Survey {
    pub(super) fn new(page_size: usize) -> io::Result<Self> {
        let mut libraries = loaded_libraries();
        for library in &mut libraries {
            library.start -= library.start % page_size;
            library.end = library.end.next_multiple_of(page_size);
        }
        libraries.sort_by_key(|library| library.start);
        Ok(Self {
            libraries,
            expected: Kept::with_capacity(MAX_MAPPINGS)?,
            gaps: Kept::with_capacity(MAX_MAPPINGS)?,
            trusted_bytes: 0,
            stack: 0,
            actual: Kept::with_capacity(MAX_MAPPINGS)?,
        })
    }

    /// Takes the listing as the layout to compare with.
    pub(super) fn record(&mut self, listing: &[u8]) -> io::Result<()> {
        for (mapping, name) in maps::lines(listing).filter_map(Mapping::parse) {
            let has_no_path = name.starts_with(b"/memfd:") || name.starts_with(b"/dev/zero");
            match name {
                // It is listed, but is no part of the address space.
                b"[vsyscall]" => {}
                b"[stack]" => self.stack = mapping.start,
                _ if name.starts_with(b"[v") || (has_no_path && !mapping.is_private()) => {
                    self.trusted_bytes += mapping.size();
                }
                _ => self.record_outside_libraries(&mapping)?,
            }
        }
        maps::gaps(listing).try_for_each(|gap| self.gaps.push([gap.start, gap.end]))
    }

    /// The kernel joins a library's data and a neighbour into one mapping.
    fn record_outside_libraries(&mut self, mapping: &Mapping) -> io::Result<()> {
        let mut next = mapping.start;
        for library in &self.libraries {
            let inside = library.start.max(next)..library.end.min(mapping.end);
            if !inside.is_empty() {
                if next < inside.start {
                    self.expected.push(mapping.part(next, inside.start))?;
                }
                self.trusted_bytes += inside.len();
                next = inside.end;
            }
        }
        if next < mapping.end {
            self.expected.push(mapping.part(next, mapping.end))?;
        }
        Ok(())
    }

    /// Fails unless it can account for `mapped_bytes`, the size of all mappings.
    pub(super) fn compare(
        &mut self,
        maps: &File,
        mapped_bytes: usize,
        report: impl FnMut(Difference) -> io::Result<()>,
    ) -> io::Result<()> {
        let stack = first_from(maps, self.stack)?.ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = self.trusted_bytes + stack.size();
        self.actual.clear();
        for mapping in self.expected.iter() {
            bytes += list(maps, [mapping.start, mapping.end], &mut self.actual)?;
        }
        for index in 0..self.gaps.len() {
            if bytes >= mapped_bytes {
                break;
            }
            let found = list(maps, self.gaps[index], &mut self.actual)?;
            if found > 0 {
                bytes += found;
                self.gaps[..=index].rotate_right(1);
            }
        }
        if bytes != mapped_bytes {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.actual.sort_unstable_by_key(|mapping| mapping.start);
        let [expected, actual] = [&self.expected, &self.actual].map(|it| it.iter().copied());
        maps::differences(expected, actual, report)
    }
}

/// Adds what is mapped in the range to `found`, and returns its size.
fn list(maps: &File, [mut next, end]: [usize; 2], found: &mut Kept<Mapping>) -> io::Result<usize> {
    let mut bytes = 0;
    while next < end
        && let Some(mapping) = first_from(maps, next)?
        && mapping.start < end
    {
        let part = mapping.part(mapping.start.max(next), mapping.end.min(end));
        found.push(part)?;
        bytes += part.size();
        next = part.end;
    }
    Ok(bytes)
}

fn loaded_libraries() -> Vec<Range<usize>> {
    let mut all = Vec::new();
    // SAFETY: it only reads a setting.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) };
    libraries::each_loaded(&mut |info| {
        let base = info.dlpi_addr;
        // SAFETY: the loader's entry has this many headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let mut segments = (headers.iter().filter(|it| it.p_type == libc::PT_LOAD)).map(|it| {
            let start = base.wrapping_add(it.p_vaddr) as usize;
            start..start + it.p_memsz as usize
        });
        // The loader reserves the room between a library's segments. Its own may have other uses.
        if base == loader {
            all.extend(segments);
        } else if let Some(first) = segments.next() {
            all.push(first.start..segments.next_back().map_or(first.end, |last| last.end));
        }
    });
    all
}

/// The kernel's `struct procmap_query`.
#[repr(C)]
#[derive(Default)]
struct Query {
    size: usize,
    flags: u64,
    address: usize,
    start: usize,
    end: usize,
    permissions: u64,
    page_size: usize,
    offset: usize,
    inode: usize,
    device: [u32; 2],
    name_and_build_id: [u64; 3],
}

/// The mapping that holds `address`, or else the next one.
fn first_from(maps: &File, address: usize) -> io::Result<Option<Mapping>> {
    const PROCMAP_QUERY: libc::Ioctl = libc::_IOWR::<Query>(b'f' as u32, 17);
    const COVERING_OR_NEXT: u64 = 0x10;
    let mut query = Query {
        size: size_of::<Query>(),
        flags: COVERING_OR_NEXT,
        address,
        ..Query::default()
    };
    // SAFETY: it fills in `query`, which asks for nothing that needs a buffer.
    match Errno::result(unsafe { libc::ioctl(maps.as_raw_fd(), PROCMAP_QUERY, &raw mut query) }) {
        Err(Errno::ENOENT) => return Ok(None),
        result => result?,
    };
    let letter = |bit: usize| [b"---p", b"rwxs"][query.permissions as usize >> bit & 1][bit];
    let [major, minor] = query.device.map(|number| number as usize);
    Ok(Some(Mapping {
        start: query.start,
        end: query.end,
        permissions: std::array::from_fn(letter),
        offset: query.offset,
        file: (major << 20 | minor, query.inode),
    }))
}
