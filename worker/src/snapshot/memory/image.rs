//! The saved contents of memory, in a file of which the process's mappings become private views.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use memmap2::{Mmap, MmapOptions};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};

use super::maps::Mapping;
use super::pagemap::Pagemap;
use crate::snapshot::kept::memory_file;

/// `realloc` can stretch a view with `mremap`, and a view faults beyond the end of its file. So the
/// file is far longer than its contents, which costs nothing.
const FILE_LENGTH: u64 = 1 << 40;

pub(super) struct Image {
    file: File,
    contents: Mmap,
}

impl Image {
    pub(super) fn create_file() -> io::Result<File> {
        memory_file(c"oxphp-snapshot")
    }

    pub(super) fn new(file: File, size: usize) -> io::Result<Self> {
        let length = FILE_LENGTH.min(getrlimit(Resource::RLIMIT_FSIZE)?.0);
        if length < size as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.set_len(length)?;
        // SAFETY: the file has no name, and is written only before its contents are first read.
        let contents = unsafe { MmapOptions::new().len(size).map(&file) }?;
        Ok(Self { file, contents })
    }

    /// Copies `region` to its offset in the file. Pages of zeros stay holes.
    ///
    /// # Safety
    /// The region must be mapped and readable.
    pub(super) unsafe fn save(&self, region: &Mapping, pagemap: &Pagemap) -> io::Result<()> {
        let save_page = |address: usize| {
            // SAFETY: the page lies in the region, and nothing else runs that could write to it.
            let page =
                unsafe { std::slice::from_raw_parts(address as *const u8, pagemap.page_size) };
            if page[0] == 0 && page[1..] == page[..page.len() - 1] {
                return Ok(());
            }
            (self.file).write_all_at(page, (region.offset + address - region.start) as u64)
        };
        let addresses = region.start..region.end;
        match region.is_anonymous() {
            true => pagemap.each_own_page(addresses, save_page),
            false => addresses.step_by(pagemap.page_size).try_for_each(save_page),
        }
    }

    /// Puts a private view of the file in the place of `region`.
    ///
    /// # Safety
    /// The process must be able to go on with the saved contents at that place.
    pub(super) unsafe fn map(&self, region: &Mapping) -> io::Result<()> {
        // SAFETY: the caller vouches for the place.
        unsafe { map_over(region, 0, self.file.as_raw_fd()) }
    }

    pub(super) fn contents(&self, offset: usize, len: usize) -> &[u8] {
        &self.contents[offset..][..len]
    }

    /// Frees the pages that a stretched view has made the kernel add.
    pub(super) fn trim(&self) -> io::Result<()> {
        let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        Ok(fallocate(
            &self.file,
            flags,
            self.contents.len() as i64,
            FILE_LENGTH as i64,
        )?)
    }
}

/// Maps privately, in the place of whatever is there. The call is not noted.
///
/// # Safety
/// Nothing may rely on what is there now.
pub(super) unsafe fn map_over(place: &Mapping, flags: i32, fd: i32) -> io::Result<()> {
    let protection = [
        (b'r', libc::PROT_READ),
        (b'w', libc::PROT_WRITE),
        (b'x', libc::PROT_EXEC),
    ]
    .iter()
    .filter(|(letter, _)| place.allows(*letter))
    .fold(libc::PROT_NONE, |all, (_, bit)| all | bit);
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
    let [protection, flags, fd] = [protection, flags, fd].map(libc::c_long::from);
    // SAFETY: the caller vouches for the place.
    match unsafe {
        libc::syscall(
            libc::SYS_mmap,
            place.start,
            place.size(),
            protection,
            flags,
            fd,
            place.offset,
        )
    } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
