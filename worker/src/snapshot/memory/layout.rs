//! Which addresses are mapped, and to what.

use std::fs::File;
use std::io;

use super::image::{Image, map_over};
use super::maps::{self, Difference, Mapping};
use crate::snapshot::Fallback;
use crate::snapshot::kept::Kept;

/// Twice the kernel's usual limit.
pub(super) const MAX_MAPPINGS: usize = 1 << 17;

pub(super) struct Layout {
    maps: File,
    pub(super) text: Kept<u8>,
    expected: Kept<u8>,
    /// Device and inode of the image.
    image_file: (usize, usize),
    program_break: usize,
    repairs: Kept<Difference>,
}

fn set_program_break(address: usize) -> usize {
    // SAFETY: with 0 it only asks. Otherwise `repair`'s caller vouches for it. This bypasses libc,
    // whose own record of the break comes back with its memory.
    unsafe { libc::syscall(libc::SYS_brk, address) as usize }
}

impl Layout {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            maps: File::open("/proc/self/maps")?,
            text: Kept::with_capacity(MAX_MAPPINGS * 128)?,
            expected: Kept::with_capacity(MAX_MAPPINGS * 128)?,
            image_file: (0, 0),
            program_break: 0,
            repairs: Kept::with_capacity(MAX_MAPPINGS)?,
        })
    }

    /// Takes the present layout as the one to return to.
    pub(super) fn record(&mut self, image: &Image) -> io::Result<()> {
        self.program_break = set_program_break(0);
        self.expected.read(&self.maps)?;
        let view = image.contents(0, 0).as_ptr() as usize;
        let mut mappings = maps::lines(&self.expected).filter_map(Mapping::parse);
        let (view, _) =
            (mappings.find(|(mapping, _)| mapping.start == view)).ok_or(io::ErrorKind::NotFound)?;
        self.image_file = view.file;
        Ok(())
    }

    /// Works out the repairs, and changes nothing.
    pub(super) fn plan(&mut self) -> Result<(), Fallback> {
        self.repairs.clear();
        self.text.read(&self.maps).map_err(|_| Fallback::Mapping)?;
        maps::compare(&self.expected, &self.text, |difference| {
            self.repairs.push(difference).map_err(|_| Fallback::Mapping)
        })?;
        if self.new_libraries().next().is_some() {
            return Err(Fallback::Library);
        }
        let possible = |repair: &Difference| match repair {
            Difference::Surplus(_) => true,
            Difference::Missing(lost) => {
                let reserved = lost.is_anonymous() && lost.permissions == *b"---p";
                reserved || (lost.is_private() && lost.file == self.image_file)
            }
        };
        (self.repairs.iter().all(possible).then_some(())).ok_or(Fallback::Mapping)
    }

    /// The files whose code `plan` found newly mapped.
    pub(super) fn new_libraries(&self) -> impl Iterator<Item = &[u8]> {
        self.repairs.iter().filter_map(|repair| match repair {
            Difference::Surplus(code)
                if code.permissions == *b"r-xp"
                    && !code.is_anonymous()
                    && code.file != self.image_file =>
            {
                let mut mappings = maps::lines(&self.text).filter_map(Mapping::parse);
                mappings
                    .find(|(mapping, _)| mapping.file == code.file)
                    .map(|(_, name)| name)
            }
            _ => None,
        })
    }

    pub(super) fn is_intact(&self) -> bool {
        self.repairs.is_empty()
    }

    /// Carries out the plan.
    ///
    /// # Safety
    /// Memory that was mapped since `record` goes away, so the caller must restore all that points
    /// to it before anything else runs.
    pub(super) unsafe fn repair(&self, image: &Image) -> io::Result<()> {
        if set_program_break(self.program_break) != self.program_break {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        for repair in self.repairs.iter() {
            // SAFETY: the caller vouches for it.
            unsafe {
                match repair {
                    Difference::Surplus(new) => {
                        nix::errno::Errno::result(libc::munmap(new.start as *mut _, new.size()))?;
                    }
                    Difference::Missing(lost) if lost.is_anonymous() => {
                        map_over(lost, libc::MAP_ANONYMOUS, -1)?;
                    }
                    Difference::Missing(lost) => image.map(lost)?,
                }
            }
        }
        image.trim()
    }
}
