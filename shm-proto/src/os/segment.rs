use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::libc::{RWF_NOWAIT, iovec, preadv2};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// Shared memory laid out as atomic words followed by plain bytes.
///
/// Bytes are only ever copied in or out, so a peer that changes them at the wrong moment causes a
/// wrong value, never a dangling or aliased reference.
pub(crate) struct Segment {
    map: MmapRaw,
    words: usize,
    bytes: usize,
}

fn bytes_start(words: usize) -> usize {
    (words * size_of::<u64>()).next_multiple_of(64)
}

impl Segment {
    /// Creates zeroed memory. Unless `peer_writes`, the kernel refuses every later writable mapping.
    pub(crate) fn create(
        words: usize,
        bytes: usize,
        peer_writes: bool,
    ) -> io::Result<(Self, OwnedFd)> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = File::from(memfd_create(c"oxphp", flags)?);
        file.set_len((bytes_start(words) + bytes) as u64)?;
        let map = MmapRaw::map_raw(&file)?;
        // A peer that could shrink the file would turn our next access into SIGBUS.
        let mut seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
        seals.set(SealFlag::F_SEAL_FUTURE_WRITE, !peer_writes);
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
        Ok((Self { map, words, bytes }, file.into()))
    }

    pub(crate) fn open(fd: OwnedFd, words: usize, bytes: usize, write: bool) -> io::Result<Self> {
        let options = MmapOptions::new();
        let map = match write {
            true => options.map_raw(&fd)?,
            false => options.map_raw_read_only(&fd)?,
        };
        if map.len() != bytes_start(words) + bytes {
            return Err(io::Error::other("shared memory has an unexpected size"));
        }
        Ok(Self { map, words, bytes })
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the words lie in the page-aligned mapping, which lives as long as `self`, and
        // both sides access this part of it only atomically.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.words) }
    }

    #[inline]
    pub(crate) fn word(&self, index: usize) -> &AtomicU64 {
        &self.words()[index]
    }

    /// Dumping a sparse mapping would fill it.
    pub(crate) fn keep_out_of_core_dumps(&self) {
        let _ = self.map.advise(memmap2::Advice::DontDump);
    }

    fn span(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.bytes && len <= self.bytes - offset);
        self.map
            .as_mut_ptr()
            .wrapping_add(bytes_start(self.words) + offset)
    }

    pub(crate) fn write(&self, offset: usize, data: &[u8]) {
        let target = self.span(offset, data.len());
        // SAFETY: `span` checked the bounds, and no reference to these bytes exists.
        unsafe { target.copy_from_nonoverlapping(data.as_ptr(), data.len()) }
    }

    /// Never waits for the disk. Returns whether all `len` bytes from `position` on were there.
    pub(crate) fn write_from_page_cache(
        &self,
        offset: usize,
        len: usize,
        file: &File,
        position: u64,
    ) -> bool {
        let target = iovec {
            iov_base: self.span(offset, len).cast(),
            iov_len: len,
        };
        // SAFETY: `span` checked the bounds, and no reference to these bytes exists.
        let count = unsafe { preadv2(file.as_raw_fd(), &target, 1, position as i64, RWF_NOWAIT) };
        count == len as isize
    }

    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) {
        let source = self.span(offset, into.len());
        // SAFETY: `span` checked the bounds, and `into` is private memory.
        unsafe { source.copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) }
    }

    /// As `read`, without zeroing the destination first.
    pub(crate) fn append(&self, offset: usize, len: usize, to: &mut Vec<u8>) {
        let source = self.span(offset, len);
        to.reserve(len);
        // SAFETY: `span` checked the source, `reserve` made room, and the copy initialises exactly
        // the bytes that `set_len` adds.
        unsafe {
            source.copy_to_nonoverlapping(to.as_mut_ptr().add(to.len()), len);
            to.set_len(to.len() + len);
        }
    }
}
