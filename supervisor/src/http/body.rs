use std::io;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{BoxStream, Stream, StreamExt};

use super::Successor;

pub enum Body {
    Full(Bytes),
    /// An error cuts the response in a way that the client notices.
    Stream(BoxStream<'static, io::Result<Bytes>>),
    Failing(Option<io::Error>),
    /// Of a 101 response. The listener takes it out.
    Upgrade(Successor),
}

impl Default for Body {
    fn default() -> Self {
        Self::Full(Bytes::new())
    }
}

impl Body {
    pub fn stream(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Self {
        Self::Stream(chunks.boxed())
    }

    pub fn into_stream(mut self) -> BoxStream<'static, io::Result<Bytes>> {
        futures_util::stream::poll_fn(move |cx| self.poll_chunk(cx)).boxed()
    }

    /// What is left of a body that is in memory.
    pub fn known_len(&self) -> Option<u64> {
        match self {
            Self::Full(bytes) => Some(bytes.len() as u64),
            _ => None,
        }
    }

    pub fn poll_chunk(&mut self, cx: &mut Context) -> Poll<Option<io::Result<Bytes>>> {
        Poll::Ready(match self {
            Self::Full(bytes) => Some(std::mem::take(bytes))
                .filter(|bytes| !bytes.is_empty())
                .map(Ok),
            Self::Stream(chunks) => match ready!(chunks.poll_next_unpin(cx)) {
                // hyper drops what it has buffered on an error, so let it write that out first.
                Some(Err(error)) => {
                    *self = Self::Failing(Some(error));
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                chunk => chunk,
            },
            Self::Failing(error) => error.take().map(Err),
            Self::Upgrade(_) => None,
        })
    }
}
