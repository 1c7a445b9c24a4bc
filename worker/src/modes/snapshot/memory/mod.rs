//! Saves and restores the process's private memory.
//!
//! Each private mapping becomes a private view of an [`Image`]. The first write to a page then
//! faults, and leaves an own page: a copy that `/proc/self/pagemap` tells from the file's. Such
//! pages stay on a list, and each restore copies the image over them.
//!
//! Reading all mappings and all of `pagemap` would take many times as long as the copy. Three things
//! spare a restore most of it:
//!
//! 1. While the [`ProcStat`] stand still and no call has been noted, nothing can have been mapped, and
//!    no other page written.
//! 2. Unless a call has reached the snapshot's addresses, only a few of its mappings can differ.
//!    `survey` asks about those, and finds the new ones.
//! 3. Once the layout is repaired, the [`PageCounter`] says how many written pages the list lacks. The
//!    search ends when it has found that many, which is mostly before it begins.

mod calls;
mod image;
mod layout;
mod libc_setup;
mod maps;
mod page_count;
mod pagemap;
mod pcre;
mod survey;
mod written;

use std::fs::File;
use std::io;

use super::kept::Kept;
use super::stat::ProcStat;
use super::{Fallback, Flaw};
use crate::os::process_changes::{Change, Changes};
use image::{Image, map_over};
use layout::Layout;
use maps::Mapping;
use page_count::PageCounter;
use pagemap::Pagemap;
use written::Written;

/// Twice the kernel's usual limit.
const MAX_MAPPINGS: usize = 1 << 17;

/// After this much copying the list starts afresh, so that one unusual request does not slow all
/// later ones. Faulting the usual pages in again costs a few percent of that.
const FORGET_AFTER_BYTES: usize = 2 << 30;

pub(super) struct Memory {
    image: Image,
    pagemap: Pagemap,
    counter: PageCounter,
    layout: Layout,
    /// What was saved. Each offset is into the image.
    regions: Kept<Mapping>,
    /// What its owner has asked to have zeroed in a fork: the state of random number generators,
    /// such as that of `getrandom` from glibc 2.41 on.
    wiped: Kept<Mapping>,
    written: Written,
    /// As they were before the last search began, but with the layout repaired.
    searched_at: Option<ProcStat>,
    copied_bytes: usize,
    /// Stays open, as the set of descriptors was fixed before the capture.
    _smaps: File,
}

/// How to restore, for the state that the process is in.
pub(super) struct Plan {
    search_at: Option<ProcStat>,
}

impl Memory {
    /// Does all that needs the allocator or a new descriptor. It does not yet save anything.
    pub(super) fn prepare() -> io::Result<Prepared> {
        pcre::reserve_room();
        libc_setup::prepare();
        let pagemap = Pagemap::open()?;
        Ok(Prepared {
            smaps: File::open("/proc/self/smaps")?,
            counter: PageCounter::open()?,
            layout: Layout::new(pagemap.page_size)?,
            pagemap,
            file: Image::create_file()?,
        })
    }

    /// Changes nothing of the process.
    pub(super) fn plan(&mut self, now: ProcStat, changes: Changes) -> Result<Plan, Fallback> {
        let reached = changes.include(Change::SnapshotMappings);
        let search = reached || changes.include(Change::Mappings) || self.searched_at != Some(now);
        if search && (reached || !self.layout.plan_from_survey(now.mapped_bytes)) {
            self.layout.plan()?;
        }
        if reached || (search && self.layout.has_losses()) {
            self.written.recount();
        }
        Ok(Plan {
            search_at: search.then_some(now),
        })
    }

    pub(super) fn new_libraries(&self) -> impl Iterator<Item = &[u8]> {
        self.layout.new_libraries()
    }

    /// Returns the number of pages copied. After an error the process cannot go on.
    ///
    /// # Safety
    /// As for `Checkpoint::restore`. Signals must be blocked, and no other thread may run.
    pub(super) unsafe fn restore(&mut self, plan: Plan) -> io::Result<usize> {
        if let Some(mut now) = plan.search_at {
            now.mapped_bytes = self.layout.repaired_size(now.mapped_bytes);
            self.searched_at = Some(now);
            if !self.layout.is_intact() {
                // SAFETY: all that points to the memory in question is restored below.
                unsafe { self.layout.repair(&self.image) }?;
            }
        }
        // SAFETY: the layout is the snapshot's, and the caller vouches for the rest.
        unsafe { self.written.restore(&self.image) };
        for region in self.wiped.iter() {
            // SAFETY: the region is writable, and its owner expects this of a fork.
            unsafe { (region.start as *mut u8).write_bytes(0, region.size()) };
        }
        if plan.search_at.is_some() {
            let own_pages = self.counter.count();
            // SAFETY: as above.
            unsafe { (self.written).restore_unlisted(&self.image, &self.pagemap, own_pages) }?;
        }
        let pages = self.written.pages();
        self.copied_bytes += pages * self.pagemap.page_size;
        if self.copied_bytes > FORGET_AFTER_BYTES {
            (self.copied_bytes, self.searched_at) = (0, None);
            // SAFETY: as above.
            unsafe { self.written.forget() };
        }
        Ok(pages)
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

pub(super) struct Prepared {
    smaps: File,
    pagemap: Pagemap,
    counter: PageCounter,
    layout: Layout,
    file: File,
}

impl Prepared {
    /// Saves memory as it is now, with no changes noted. It does not call the allocator.
    ///
    /// # Safety
    /// Signals must be blocked, and no other thread may run.
    pub(super) unsafe fn capture(mut self) -> io::Result<Memory> {
        let (smaps, pagemap, mut layout) = (self.smaps, self.pagemap, self.layout);
        let mut regions = Kept::with_capacity(MAX_MAPPINGS)?;
        let mut wiped = Kept::with_capacity(MAX_MAPPINGS)?;
        layout.text.read(&smaps)?;
        let (mut size, mut may_merge) = (0, false);
        for (mapping, name, flags) in maps::with_flags(&layout.text) {
            let has_flag = |wanted| flags.split(|&byte| byte == b' ').any(|flag| flag == wanted);
            may_merge |= has_flag(b"mg");
            if name == b"[stack]" {
                page_count::avoid_huge_pages(&mapping);
            } else if is_restorable(&mapping, name) && !has_flag(b"wf") {
                regions.push(mapping)?;
                size += mapping.size();
            } else if is_restorable(&mapping, name) && mapping.allows(b'w') {
                wiped.push(mapping)?;
            }
        }
        let mut image = Image::new(self.file, size, pagemap.page_size)?;
        calls::set_gaps(maps::gaps(&layout.text));
        Changes::forget();
        for region in regions.iter_mut() {
            // SAFETY: the region was just listed, and nothing writes to it between the two steps.
            unsafe {
                region.offset = image.save(region, &pagemap)?;
                image.map(region)?;
            }
        }
        let written = Written::new(&regions, pagemap.page_size)?;
        for region in wiped.iter() {
            // glibc lets the kernel drop these pages at will, which would upset the page count.
            // SAFETY: the owner expects zeros there after any fork.
            unsafe {
                map_over(region, libc::MAP_ANONYMOUS, -1)?;
                calls::advise(region.start..region.end, libc::MADV_WIPEONFORK)?;
            }
        }
        layout.record(&image)?;
        // A service can ask the kernel to merge equal pages, which would lower their count unseen.
        if !may_merge {
            self.counter.calibrate();
        }
        Ok(Memory {
            image,
            pagemap,
            counter: self.counter,
            layout,
            regions,
            wiped,
            written,
            searched_at: None,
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
