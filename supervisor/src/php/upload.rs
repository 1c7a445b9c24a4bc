//! Takes in a request's whole body before PHP starts, so that a slow sender holds no worker.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;

use http::StatusCode;
use shm_proto::request::MAX_INLINE_BODY;
use tokio::time::timeout;

use super::{BodyLimit, Buffers};
use crate::disk::{Spool, SpoolWriter};
use crate::http::{RequestBody, STALL_TIMEOUT};
use crate::pools::Upload;

/// A body over this size always goes to disk.
const MAX_IN_MEMORY: usize = 2 << 20;

pub enum Received {
    Inline(Vec<u8>),
    Large(Upload),
}

impl From<Vec<u8>> for Received {
    fn from(bytes: Vec<u8>) -> Self {
        match bytes.len() <= MAX_INLINE_BODY {
            true => Self::Inline(bytes),
            false => Self::Large(Upload::Memory(Arc::new((bytes, None)))),
        }
    }
}

impl Received {
    pub fn len(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::Large(Upload::Memory(held)) => held.0.len() as u64,
            Self::Large(Upload::Disk(spool)) => spool.len,
        }
    }

    pub(super) fn inline(&self) -> &[u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Large(_) => &[],
        }
    }

    pub(super) fn into_upload(self) -> Option<Upload> {
        match self {
            Self::Inline(_) => None,
            Self::Large(upload) => Some(upload),
        }
    }
}

pub async fn receive(
    body: &mut dyn RequestBody,
    mut limit: BodyLimit<'_>,
    buffers: &Buffers,
) -> Result<Received, StatusCode> {
    let announced = body.announced_len();
    // Before the body is touched, so that no `100 Continue` invites it.
    limit.admit(announced).await?;
    let (mut held, mut total) = (Vec::new(), 0);
    let mut lease = None;
    let mut spool: Option<SpoolWriter> = None;
    let cannot_store = |error: io::Error| {
        let directory = buffers.directory.display();
        tracing::error!(%error, %directory, "Cannot store a request body in TMPDIR");
        StatusCode::INTERNAL_SERVER_ERROR
    };
    while let Some(data) = (timeout(STALL_TIMEOUT, poll_fn(|cx| body.poll_chunk(cx))).await)
        .map_err(|_| StatusCode::REQUEST_TIMEOUT)?
    {
        let data = data?;
        total += data.len() as u64;
        buffers
            .metrics
            .request_bytes_total
            .inc_by(data.len() as u64);
        limit.admit(total).await?;
        let expected = total.max(announced);
        let mut fits_budget = || {
            let lease = lease.get_or_insert_with(|| buffers.upload_memory.lease());
            expected <= MAX_IN_MEMORY as u64 && lease.try_grow(data.len() as u64)
        };
        if spool.is_none() && (total <= MAX_INLINE_BODY as u64 || fits_budget()) {
            held.extend_from_slice(&data);
            continue;
        }
        let spooled = async {
            let spool = match &mut spool {
                Some(spool) => spool,
                None => spool.insert(SpoolWriter::new(Spool::create(&buffers.directory).await?)),
            };
            if !held.is_empty() {
                spool.push(std::mem::take(&mut held).into()).await?;
                lease = None;
            }
            spool.push(data).await
        };
        spooled.await.map_err(cannot_store)?;
    }
    Ok(match spool {
        Some(spool) => Received::Large(Upload::Disk(Arc::new(
            spool.finish().await.map_err(cannot_store)?,
        ))),
        None if held.len() <= MAX_INLINE_BODY => Received::Inline(held),
        None => Received::Large(Upload::Memory(Arc::new((held, lease)))),
    })
}
