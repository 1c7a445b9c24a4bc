//! Unlinked files for bodies that do not fit in memory.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use nix::fcntl::{FallocateFlags, fallocate};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::off_loop;

/// How much a `SpoolWriter` gathers for one write, in bytes and in pieces.
const BATCH: (usize, usize) = (512 * 1024, 64);

/// The most disk space that is reserved ahead of the data.
const MAX_RESERVE: u64 = 16 << 20;

/// An unlinked file that grows at its end.
pub struct Spool {
    /// `None` only while it is dropped.
    file: Option<Arc<File>>,
    pub len: u64,
}

impl Spool {
    pub async fn create(directory: &Path) -> io::Result<Self> {
        let directory = directory.to_owned();
        let file = off_loop(|| tempfile::tempfile_in(directory)).await?;
        Ok(Self {
            file: Some(Arc::new(file)),
            len: 0,
        })
    }

    pub fn file(&self) -> &Arc<File> {
        self.file.as_ref().expect("the spool is alive")
    }

    pub async fn append(&mut self, data: Bytes) -> io::Result<()> {
        let (file, len) = (self.file().clone(), data.len() as u64);
        off_loop(move || (&*file).write_all(&data)).await?;
        self.len += len;
        Ok(())
    }
}

/// Closing frees the file's pages, which for a large one takes milliseconds.
impl Drop for Spool {
    fn drop(&mut self) {
        if let (file, Ok(runtime)) = (self.file.take(), Handle::try_current()) {
            runtime.spawn_blocking(|| drop(file));
        }
    }
}

/// Fills a spool in batches, writing one while the caller gathers the next.
pub struct SpoolWriter {
    spool: Spool,
    batch: Vec<Bytes>,
    batch_len: usize,
    reserved: u64,
    writing: Option<JoinHandle<io::Result<()>>>,
}

impl SpoolWriter {
    pub fn new(spool: Spool) -> Self {
        Self {
            spool,
            batch: Vec::new(),
            batch_len: 0,
            reserved: 0,
            writing: None,
        }
    }

    /// An error may be that of an earlier batch.
    pub async fn push(&mut self, data: Bytes) -> io::Result<()> {
        self.batch_len += data.len();
        self.batch
            .extend(Some(data).filter(|data| !data.is_empty()));
        if self.batch_len >= BATCH.0 || self.batch.len() >= BATCH.1 {
            self.begin_write().await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> io::Result<Spool> {
        self.begin_write().await?;
        self.end_write().await?;
        Ok(self.spool)
    }

    async fn end_write(&mut self) -> io::Result<()> {
        match self.writing.take() {
            Some(writing) => writing.await?,
            None => Ok(()),
        }
    }

    async fn begin_write(&mut self) -> io::Result<()> {
        self.end_write().await?;
        let (file, batch) = (self.spool.file().clone(), std::mem::take(&mut self.batch));
        self.spool.len += std::mem::take(&mut self.batch_len) as u64;
        // Space that is reserved in large steps takes a quarter less time to write to. It follows
        // what has arrived, so that a client cannot take up the disk by announcing a length.
        let (len, from) = (self.spool.len, self.reserved);
        if len > from {
            self.reserved = len + len.min(MAX_RESERVE);
        }
        let more = (self.reserved - from) as i64;
        self.writing = Some(tokio::task::spawn_blocking(move || {
            if more > 0 {
                let _ = fallocate(
                    &file,
                    FallocateFlags::FALLOC_FL_KEEP_SIZE,
                    from as i64,
                    more,
                );
            }
            write_all(&file, &batch)
        }));
        Ok(())
    }
}

fn write_all(mut file: &File, pieces: &[Bytes]) -> io::Result<()> {
    let mut slices: Vec<_> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match file.write_vectored(rest)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => IoSlice::advance_slices(&mut rest, count),
        }
    }
    Ok(())
}
