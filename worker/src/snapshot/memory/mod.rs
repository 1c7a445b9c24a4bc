//! Saves and restores the process's private memory.
//!
//! Each private mapping becomes a private view of an [`Image`]. The first write to a page then
//! faults, and leaves a copy that `/proc/self/pagemap` tells from the file's page. Such pages stay
//! on a list, and each restore copies the image over them. While the process's count of faults
//! stands still, no other page can have been written, so the list is complete without a new scan.

mod image;
mod layout;
mod maps;
mod pagemap;
mod surroundings;

use std::ffi::c_char;
use std::fs::File;
use std::io;

use super::kept::Kept;
use super::vitals::Vitals;
use super::{Fallback, Flaw};
use image::Image;
use layout::{Layout, MAX_MAPPINGS};
use maps::Mapping;
use pagemap::Pagemap;

/// After this much copying the list starts afresh, so that one unusual request does not slow all
/// later ones. Faulting the usual pages in again costs a few percent of that.
const FORGET_AFTER_BYTES: usize = 2 << 30;

unsafe extern "C" {
    /// Does nothing on processors whose instruction cache follows writes.
    fn __clear_cache(start: *mut c_char, end: *mut c_char);
}

pub(super) struct Memory {
    image: Image,
    pagemap: Pagemap,
    layout: Layout,
    /// What was saved. Each offset is into the image.
    regions: Kept<Mapping>,
    /// What its owner has asked to have zeroed in a fork: the state of random number generators,
    /// such as that of `getrandom` from glibc 2.41 on.
    wiped: Kept<Mapping>,
    /// The parts of `regions` that have been written.
    written: Kept<Mapping>,
    /// As they were before the last scan began.
    scanned_at: Option<Vitals>,
    copied_bytes: usize,
    /// Stays open, as the set of descriptors was fixed before the capture.
    _smaps: File,
}

/// How to restore, for the state that the process is in.
pub(super) struct Plan {
    scan_at: Option<Vitals>,
}

impl Memory {
    /// Does all that needs the allocator or a new descriptor. It does not yet save anything.
    pub(super) fn prepare() -> io::Result<Prepared> {
        surroundings::prepare();
        Ok(Prepared {
            smaps: File::open("/proc/self/smaps")?,
            pagemap: Pagemap::open()?,
            layout: Layout::new()?,
            file: Image::create_file()?,
        })
    }

    /// Changes nothing. `protections_changed` stands for changes that cause no fault.
    pub(super) fn plan(
        &mut self,
        now: Vitals,
        protections_changed: bool,
    ) -> Result<Plan, Fallback> {
        let scan_at = (protections_changed || self.scanned_at != Some(now)).then_some(now);
        if scan_at.is_some() {
            self.layout.plan()?;
        }
        Ok(Plan { scan_at })
    }

    pub(super) fn new_libraries(&self) -> impl Iterator<Item = &[u8]> {
        self.layout.new_libraries()
    }

    /// Returns the number of pages copied. After an error the process cannot go on.
    ///
    /// # Safety
    /// As for `Checkpoint::restore`. Signals must be blocked, and no other thread may run.
    pub(super) unsafe fn restore(
        &mut self,
        plan: Plan,
        vitals: impl Fn() -> io::Result<Vitals>,
    ) -> io::Result<usize> {
        if let Some(mut now) = plan.scan_at {
            if !self.layout.is_intact() {
                // SAFETY: all that points to the memory in question is restored below.
                unsafe { self.layout.repair(&self.image) }?;
                now = vitals()?;
            }
            self.scan()?;
            self.scanned_at = Some(now);
        }
        let mut bytes = 0;
        for run in self.written.iter() {
            let (saved, place) = (
                self.image.contents(run.offset, run.size()),
                run.start as *mut u8,
            );
            // SAFETY: the run lies in a writable region, and the caller vouches for the effect.
            unsafe {
                place.copy_from_nonoverlapping(saved.as_ptr(), saved.len());
                if run.allows(b'x') {
                    __clear_cache(place.cast(), run.end as *mut _);
                }
            }
            bytes += run.size();
        }
        for region in self.wiped.iter() {
            // SAFETY: the region is writable, and its owner expects this of a fork.
            unsafe { (region.start as *mut u8).write_bytes(0, region.size()) };
        }
        self.copied_bytes += bytes;
        if self.copied_bytes > FORGET_AFTER_BYTES {
            self.copied_bytes = 0;
            // A page that stays, being locked, is found again by the next scan.
            self.written
                .iter()
                .for_each(|run| _ = discard(run.start, run.size()));
        }
        Ok(bytes / self.pagemap.page_size)
    }

    fn scan(&mut self) -> io::Result<()> {
        let (written, page_size) = (&mut self.written, self.pagemap.page_size);
        written.clear();
        for region in self.regions.iter() {
            self.pagemap
                .each_own_page(region.start..region.end, |start| {
                    let end = start + page_size;
                    match written.last_mut() {
                        // It was made writable for a moment.
                        _ if !region.allows(b'w') => discard(start, page_size)?,
                        Some(run) if run.end == start && start != region.start => run.end = end,
                        _ => written.push(Mapping {
                            start,
                            end,
                            offset: region.offset + (start - region.start),
                            ..*region
                        })?,
                    }
                    Ok(())
                })?;
        }
        Ok(())
    }

    /// The first place at which memory or its layout differs from the snapshot. It reads all
    /// restorable memory, and relies on no list and no count.
    pub(super) fn first_difference(&mut self) -> Option<Flaw> {
        if self.layout.plan().is_err() || !self.layout.is_intact() {
            return Some(Flaw::Layout);
        }
        self.regions.iter().find_map(|region| {
            let saved = self.image.contents(region.offset, region.size());
            // SAFETY: the layout is intact, so the region is readable, and nothing else runs.
            let actual =
                unsafe { std::slice::from_raw_parts(region.start as *const u8, saved.len()) };
            let agreeing = || saved.iter().zip(actual).take_while(|(a, b)| a == b).count();
            (saved != actual).then(|| Flaw::MemoryAt(region.start + agreeing()))
        })
    }
}

/// Drops a view's own copies of pages, so that the image shows again.
fn discard(start: usize, size: usize) -> io::Result<()> {
    // SAFETY: callers pass parts of views of the image, during a restore.
    let result = unsafe { libc::madvise(start as *mut _, size, libc::MADV_DONTNEED) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

pub(super) struct Prepared {
    smaps: File,
    pagemap: Pagemap,
    layout: Layout,
    file: File,
}

impl Prepared {
    /// Saves memory as it is now. It does not call the allocator.
    ///
    /// # Safety
    /// Signals must be blocked, and no other thread may run.
    pub(super) unsafe fn capture(self) -> io::Result<Memory> {
        let Self {
            smaps,
            pagemap,
            mut layout,
            file,
        } = self;
        let mut regions = Kept::with_capacity(MAX_MAPPINGS)?;
        let mut wiped = Kept::with_capacity(MAX_MAPPINGS)?;
        layout.text.read(&smaps)?;
        let (mut size, mut last) = (0, None);
        for line in maps::lines(&layout.text) {
            if let Some(flags) = line.strip_prefix(b"VmFlags:") {
                let Some(mapping) = last.take() else { continue };
                if flags.split(|&byte| byte == b' ').any(|flag| flag == b"wf") {
                    if Mapping::allows(&mapping, b'w') {
                        wiped.push(mapping)?;
                    }
                } else {
                    regions.push(Mapping {
                        offset: size,
                        ..mapping
                    })?;
                    size += mapping.size();
                }
            } else if let Some((mapping, name)) = Mapping::parse(line) {
                last = is_restorable(&mapping, name).then_some(mapping);
            }
        }
        let written = Kept::with_capacity(size / pagemap.page_size)?;
        let image = Image::new(file, size)?;
        for region in regions.iter() {
            // SAFETY: the region was just listed, and nothing writes to it between the two steps.
            unsafe {
                image.save(region, &pagemap)?;
                image.map(region)?;
            }
        }
        layout.record(&image)?;
        Ok(Memory {
            image,
            pagemap,
            layout,
            regions,
            wiped,
            written,
            scanned_at: None,
            copied_bytes: 0,
            _smaps: smaps,
        })
    }
}

fn is_restorable(mapping: &Mapping, name: &[u8]) -> bool {
    let the_kernels = name == b"[stack]" || name.starts_with(b"[v") || name == b"[uprobes]";
    // Read-only data that is no file's may be a JIT compiler's, which unlocks it to write.
    let own_data = mapping.is_anonymous() || name.starts_with(b"/memfd:oxphp-snapshot");
    mapping.is_private()
        && mapping.allows(b'r')
        && (mapping.allows(b'w') || own_data)
        && !the_kernels
}
