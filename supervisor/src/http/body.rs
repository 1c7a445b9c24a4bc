use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use hyper::body::{Frame, SizeHint};

pub enum Body {
    Full(Bytes),
    /// An error cuts the response in a way that the client notices.
    Stream(BoxStream<'static, io::Result<Bytes>>),
    Failing(Option<io::Error>),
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

    pub fn into_stream(self) -> BoxStream<'static, io::Result<Bytes>> {
        http_body_util::BodyExt::into_data_stream(self).boxed()
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = match &mut *self {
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
        };
        Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Full(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Full(bytes) => SizeHint::with_exact(bytes.len() as u64),
            _ => SizeHint::default(),
        }
    }
}
