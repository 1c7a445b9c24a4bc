//! File reads and writes that never make the event loop wait for the disk.

mod budget;
mod found;
pub mod links;
mod owners;
mod spool;
mod version;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

pub use budget::{Budget, Lease};
pub use found::{Found, Script};
pub use owners::Owners;
pub use spool::{Spool, SpoolWriter};
pub use version::Version;

pub async fn off_loop<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Reads exactly `len` bytes: at once what the page cache holds, and the rest on another thread.
pub async fn read(file: &Arc<File>, offset: u64, len: usize) -> io::Result<Bytes> {
    let mut data = Vec::<u8>::with_capacity(len);
    // SAFETY: the kernel writes at most `len` bytes to `target`, and returns how many it did.
    unsafe {
        let target = libc::iovec {
            iov_base: data.as_mut_ptr().cast(),
            iov_len: len,
        };
        let count = libc::preadv2(
            file.as_raw_fd(),
            &target,
            1,
            offset as i64,
            libc::RWF_NOWAIT,
        );
        data.set_len(count.max(0) as usize);
    }
    if data.len() == len {
        return Ok(data.into());
    }
    let file = file.clone();
    off_loop(move || {
        let cached = data.len();
        data.resize(len, 0);
        file.read_exact_at(&mut data[cached..], offset + cached as u64)?;
        Ok(data.into())
    })
    .await
}

/// Reads a whole file of settings, on the caller's thread. `limit` is in whole MiB.
pub fn read_small(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_within(links::open_for_site(path)?, limit)
}

/// The same for a file that is open.
pub fn read_within(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        true => Err(io::Error::other(format!("larger than {} MiB", limit >> 20))),
        false => Ok(bytes),
    }
}
