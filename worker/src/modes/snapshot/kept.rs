//! Memory that a restore leaves alone.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::FileExt;

use memmap2::{MmapMut, MmapOptions};

/// A vector of fixed capacity that never calls the allocator. Only the part in use takes memory.
pub(super) struct Kept<T> {
    memory: MmapMut,
    len: usize,
    _items: PhantomData<T>,
}

/// Zeroed memory that a fork shares, and that is therefore no part of any snapshot.
pub(super) fn shared_memory(bytes: usize) -> io::Result<MmapMut> {
    let file = memory_file(c"oxphp-kept")?;
    file.set_len(bytes as u64)?;
    // SAFETY: the file has no name and is closed here, so nothing can shorten it.
    unsafe { MmapOptions::new().map_mut(&file) }
}

pub(super) fn memory_file(name: &std::ffi::CStr) -> io::Result<File> {
    use nix::sys::memfd::{MFdFlags, memfd_create};
    Ok(memfd_create(name, MFdFlags::MFD_CLOEXEC)?.into())
}

impl<T: Copy> Kept<T> {
    pub(super) fn with_capacity(capacity: usize) -> io::Result<Self> {
        Ok(Self {
            memory: shared_memory(capacity * size_of::<T>())?,
            len: 0,
            _items: PhantomData,
        })
    }

    pub(super) fn push(&mut self, item: T) -> io::Result<()> {
        if (self.len + 1) * size_of::<T>() > self.memory.len() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        // SAFETY: the place is inside the mapping, which is aligned to a page.
        unsafe { (self.memory.as_mut_ptr().cast::<T>().add(self.len)).write(item) };
        self.len += 1;
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }
}

impl Kept<u8> {
    /// Replaces the contents with those of `file`.
    pub(super) fn read(&mut self, file: &File) -> io::Result<()> {
        self.clear();
        while self.len < self.memory.len() {
            match file.read_at(&mut self.memory[self.len..], self.len as u64)? {
                0 => return Ok(()),
                count => self.len += count,
            }
        }
        Err(io::ErrorKind::OutOfMemory.into())
    }
}

impl<T> Deref for Kept<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items have been written.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for Kept<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr().cast(), self.len) }
    }
}
