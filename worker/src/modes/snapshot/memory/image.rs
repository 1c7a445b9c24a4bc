//! The saved contents of memory, in a file of which the process's mappings become private views.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use memmap2::{Mmap, MmapOptions};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};

use super::maps::Mapping;
use super::pagemap::Pagemap;
use crate::modes::snapshot::kept::{Kept, memory_file};

/// `realloc` can stretch a view with `mremap`, and a view faults beyond the end of its file. So the
/// file is far longer than its contents, which costs nothing.
const FILE_LENGTH: u64 = 1 << 40;

pub(super) struct Image {
    file: File,
    /// Device and inode, as in a `Mapping`.
    pub(super) identity: (usize, usize),
    contents: Mmap,
    filled: Option<Filled>,
    /// That of the image before this one.
    earlier: Option<Filled>,
}

/// Which pages of an image are more than holes. The next capture finds views of that image, and
/// reading a hole would make the kernel fill it.
struct Filled {
    identity: (usize, usize),
    pages: Kept<bool>,
}

thread_local! {
    static DROPPED: Cell<Option<Filled>> = const { Cell::new(None) };
}

impl Drop for Image {
    fn drop(&mut self) {
        DROPPED.set(self.filled.take());
    }
}

impl Image {
    pub(super) fn create_file() -> io::Result<File> {
        // The first use of a thread-local calls the allocator, which `new` must not.
        DROPPED.with(|_| ());
        memory_file(c"oxphp-snapshot")
    }

    pub(super) fn new(file: File, size: usize, page_size: usize) -> io::Result<Self> {
        let length = FILE_LENGTH.min(getrlimit(Resource::RLIMIT_FSIZE)?.0);
        if length < size as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.set_len(length)?;
        // SAFETY: the file has no name, and is written only before its contents are first read.
        let contents = unsafe { MmapOptions::new().len(size).map(&file) }?;
        let status = file.metadata()?;
        let device = libc::major(status.dev()) << 20 | libc::minor(status.dev());
        let identity = (device as usize, status.ino() as usize);
        let filled = Filled {
            identity,
            pages: Kept::with_capacity(size / page_size)?,
        };
        Ok(Self {
            file,
            identity,
            contents,
            filled: Some(filled),
            earlier: DROPPED.take(),
        })
    }

    /// Copies `region` to the end of what has been saved, and returns its offset there. Pages of
    /// zeros stay holes.
    ///
    /// # Safety
    /// The region must be mapped and readable.
    pub(super) unsafe fn save(&mut self, region: &Mapping, pagemap: &Pagemap) -> io::Result<usize> {
        let filled = self.filled.as_mut().expect("it is there until the drop");
        let offset = filled.pages.len() * pagemap.page_size;
        let bytes = |range: Range<usize>| {
            // SAFETY: the range lies in the region, and nothing else runs that could write to it.
            unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) }
        };
        let write = |run: Range<usize>| {
            let offset = offset + (run.start - region.start);
            self.file.write_all_at(bytes(run), offset as u64)
        };
        // Whether a page that has not been written can hold anything.
        let has_backing = |start: usize| match &self.earlier {
            Some(earlier) if earlier.identity == region.file => {
                let page = (region.offset + (start - region.start)) / pagemap.page_size;
                earlier.pages.get(page) == Some(&true)
            }
            _ => !region.is_anonymous(),
        };
        let mut run = region.start..region.start;
        pagemap.each_page(region.start..region.end, |start, is_own| {
            let end = start + pagemap.page_size;
            let is_zero = |page: &[u8]| page[0] == 0 && page[1..] == page[..page.len() - 1];
            let is_filled = (is_own || has_backing(start)) && !is_zero(bytes(start..end));
            match is_filled {
                true => run.end = end,
                false => write(std::mem::replace(&mut run, end..end))?,
            }
            filled.pages.push(is_filled)
        })?;
        write(run).map(|()| offset)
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
        let end = self.contents.len() as i64;
        Ok(fallocate(&self.file, flags, end, FILE_LENGTH as i64)?)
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
    let (start, len, offset) = (place.start, place.size(), place.offset);
    // SAFETY: the caller vouches for the place.
    match unsafe { libc::syscall(libc::SYS_mmap, start, len, protection, flags, fd, offset) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
