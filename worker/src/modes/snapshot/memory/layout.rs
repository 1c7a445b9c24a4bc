//! Which addresses are mapped, and to what.

use std::fs::File;
use std::io;

use nix::errno::Errno;

use super::MAX_MAPPINGS;
use super::image::{Image, map_over};
use super::maps::Difference::{self, Missing, Surplus};
use super::maps::{self, Mapping};
use super::survey::Survey;
use crate::modes::snapshot::Fallback;
use crate::modes::snapshot::kept::Kept;

pub(super) struct Layout {
    maps: File,
    pub(super) text: Kept<u8>,
    expected: Kept<u8>,
    survey: Survey,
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
    pub(super) fn new(page_size: usize) -> io::Result<Self> {
        Ok(Self {
            maps: File::open("/proc/self/maps")?,
            text: Kept::with_capacity(MAX_MAPPINGS * 128)?,
            expected: Kept::with_capacity(MAX_MAPPINGS * 128)?,
            survey: Survey::new(page_size)?,
            image_file: (0, 0),
            program_break: 0,
            repairs: Kept::with_capacity(MAX_MAPPINGS)?,
        })
    }

    /// Takes the present layout as the one to return to.
    pub(super) fn record(&mut self, image: &Image) -> io::Result<()> {
        self.program_break = set_program_break(0);
        self.expected.read(&self.maps)?;
        self.survey.record(&self.expected)?;
        self.image_file = image.identity;
        Ok(())
    }

    /// As `plan`, if no noted call has reached the snapshot's addresses. Returns false where it takes
    /// `plan` to tell.
    pub(super) fn plan_from_survey(&mut self, mapped_bytes: usize) -> bool {
        self.repairs.clear();
        let report = |difference| self.repairs.push(difference);
        self.survey
            .compare(&self.maps, mapped_bytes, report)
            .is_ok()
            && self.refusal().is_ok()
    }

    /// Works out the repairs, and changes nothing.
    pub(super) fn plan(&mut self) -> Result<(), Fallback> {
        self.repairs.clear();
        self.text.read(&self.maps).map_err(|_| Fallback::Mapping)?;
        maps::compare(&self.expected, &self.text, |difference| {
            self.repairs.push(difference).map_err(|_| Fallback::Mapping)
        })?;
        self.refusal()
    }

    fn refusal(&self) -> Result<(), Fallback> {
        if self.new_code().next().is_some() {
            return Err(Fallback::Library);
        }
        let possible = |repair: &Difference| match repair {
            Surplus(_) => true,
            Missing(lost) => {
                let reserved = lost.is_anonymous() && lost.permissions == *b"---p";
                reserved || (lost.is_private() && lost.file == self.image_file)
            }
        };
        (self.repairs.iter().all(possible).then_some(())).ok_or(Fallback::Mapping)
    }

    fn new_code(&self) -> impl Iterator<Item = &Mapping> {
        self.repairs.iter().filter_map(|repair| match repair {
            Surplus(code)
                if code.permissions == *b"r-xp"
                    && !code.is_anonymous()
                    && code.file != self.image_file =>
            {
                Some(code)
            }
            _ => None,
        })
    }

    /// The files whose code `plan` found newly mapped.
    pub(super) fn new_libraries(&self) -> impl Iterator<Item = &[u8]> {
        self.new_code().filter_map(|code| {
            let mut mappings = maps::lines(&self.text).filter_map(Mapping::parse);
            let (_, name) = mappings.find(|(mapping, _)| mapping.file == code.file)?;
            Some(name)
        })
    }

    /// Whether any of the snapshot's mappings has gone or changed.
    pub(super) fn has_losses(&self) -> bool {
        (self.repairs.iter()).any(|repair| matches!(repair, Missing(_)))
    }

    /// What the size of all mappings will be after the repairs.
    pub(super) fn repaired_size(&self, mapped_bytes: usize) -> usize {
        self.repairs
            .iter()
            .fold(mapped_bytes, |bytes, repair| match repair {
                Surplus(new) => bytes - new.size(),
                Missing(lost) => bytes + lost.size(),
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
        let neighbours = |first: &Difference, second: &Difference| matches!((first, second), (Surplus(first), Surplus(second)) if first.end == second.start);
        let mut may_have_stretched = false;
        for run in self.repairs.chunk_by(neighbours) {
            // SAFETY: the caller vouches for it.
            unsafe {
                match run {
                    [Missing(lost)] if lost.is_anonymous() => {
                        map_over(lost, libc::MAP_ANONYMOUS, -1)?
                    }
                    [Missing(lost)] => image.map(lost)?,
                    _ => {
                        let (start, end) = (run[0].place().start, run[run.len() - 1].place().end);
                        Errno::result(libc::syscall(libc::SYS_munmap, start, end - start))?;
                    }
                }
            }
            may_have_stretched |= run.iter().any(|it| it.place().file == self.image_file);
        }
        if may_have_stretched {
            image.trim()?;
        }
        Ok(())
    }
}
