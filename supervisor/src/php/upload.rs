//! Takes in a request's whole body before PHP starts, so that a slow sender holds no worker.

use std::io;
use std::sync::Arc;

use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use shm_proto::channel::{BODY_WINDOW, Remote};
use shm_proto::request::MAX_INLINE_BODY;

use super::{BodyLimit, Buffers};
use crate::disk::{self, Lease, Spool, SpoolWriter};
use crate::http::{CLIENT_CLOSED, STALL_TIMEOUT};
use crate::metrics::METRICS;

/// A body over this size always goes to disk.
const MAX_IN_MEMORY: usize = 2 << 20;

pub enum Received {
    Inline(Vec<u8>),
    Large(Upload),
}

/// A body that the worker fetches piece by piece.
#[derive(Clone)]
pub enum Upload {
    Memory(Arc<(Vec<u8>, Option<Lease>)>),
    Disk(Arc<Spool>),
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
    body: &mut Incoming,
    limit: &mut BodyLimit<'_>,
    buffers: &Buffers,
) -> Result<Received, StatusCode> {
    match body.is_end_stream() {
        true => Ok(Received::Inline(Vec::new())),
        // Boxed, to keep the future of a request without a body small.
        false => Box::pin(receive_frames(body, limit, buffers)).await,
    }
}

async fn receive_frames(
    body: &mut Incoming,
    limit: &mut BodyLimit<'_>,
    buffers: &Buffers,
) -> Result<Received, StatusCode> {
    let announced = body.size_hint().lower();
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
    while let Some(frame) = (tokio::time::timeout(STALL_TIMEOUT, body.frame()).await)
        .map_err(|_| StatusCode::REQUEST_TIMEOUT)?
    {
        let frame = frame.map_err(|error| broken_body_status(&error))?;
        let Ok(data) = frame.into_data() else {
            continue;
        };
        total += data.len() as u64;
        METRICS.request_bytes_total.inc_by(data.len() as u64);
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

fn broken_body_status(error: &hyper::Error) -> StatusCode {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    match cause.map(io::Error::kind) {
        Some(io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData) => StatusCode::BAD_REQUEST,
        _ => CLIENT_CLOSED,
    }
}

impl Upload {
    /// Fills the worker's body window from `offset` on.
    pub fn feed(self, offset: u64, worker: Remote) {
        let window = |len: u64| len.saturating_sub(offset).min(BODY_WINDOW as u64) as usize;
        match self {
            Self::Memory(held) => {
                let rest = held.0.get(offset as usize..).unwrap_or_default();
                worker.fill_body_window(&rest[..window(held.0.len() as u64)]);
            }
            Self::Disk(spool) => {
                let len = window(spool.len);
                tokio::spawn(async move {
                    if worker.fill_body_window_if_cached(spool.file(), offset, len) {
                        return;
                    }
                    let data = (disk::read(spool.file(), offset, len).await).inspect_err(
                        |error| tracing::error!(%error, "Cannot read a stored request body"),
                    );
                    worker.fill_body_window(&data.unwrap_or_default());
                });
            }
        }
    }
}
