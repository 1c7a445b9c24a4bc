//! Asks the kernel which pages hold data of this process's own.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const FILE_PAGE: u64 = 1 << 61;
const GUARD: u64 = 1 << 58;

pub(super) struct Pagemap {
    file: File,
    pub(super) page_size: usize,
}

impl Pagemap {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            file: File::open("/proc/self/pagemap")?,
            // SAFETY: it only reads a setting.
            page_size: unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize,
        })
    }

    /// Calls `visit` with the address of each page, and whether it is an own page: neither untouched
    /// nor a file's. In a private view of a file, those are the pages that have been written.
    pub(super) fn each_page(
        &self,
        addresses: Range<usize>,
        mut visit: impl FnMut(usize, bool) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut buffer = [[0; 8]; 512];
        let (mut page, end) = (
            addresses.start / self.page_size,
            addresses.end / self.page_size,
        );
        while page < end {
            let entries = &mut buffer[..(end - page).min(512)];
            (self.file).read_exact_at(entries.as_flattened_mut(), page as u64 * 8)?;
            for entry in entries {
                let entry = u64::from_ne_bytes(*entry);
                let is_own = entry & (PRESENT | SWAPPED) != 0 && entry & (FILE_PAGE | GUARD) == 0;
                visit(page * self.page_size, is_own)?;
                page += 1;
            }
        }
        Ok(())
    }
}
