//! A stream that scripts read and write themselves.

use crate::engine::host;
use crate::extension::Value;
use crate::ffi;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    /// Nothing waits on it.
    File,
    /// A pipe, a datagram socket or the body of a download.
    Passage,
    /// A socket on which replies follow requests.
    Conversation,
}

/// Flags that the engine leaves unused. They last exactly as long as their stream.
const HAS_BEEN_READ: u32 = 1 << 29;
const ONE_WAY: u32 = 1 << 30;

/// Names a stream without keeping it open. Once it is closed, the methods do nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stream(usize);

impl Stream {
    pub fn of(value: &Value) -> Option<Self> {
        // SAFETY: it only reads.
        Some(Self(unsafe { ffi::ox_stream_key(value.as_ptr()) })).filter(|stream| stream.0 != 0)
    }

    fn with<T>(self, action: impl FnOnce(&mut ffi::php_stream) -> T) -> Option<T> {
        host();
        // SAFETY: a look-up among the open streams, and no action runs code that could close one.
        unsafe { ffi::ox_find_stream(self.0).as_mut() }.map(action)
    }

    pub fn is_open(self) -> bool {
        self.with(|_| ()).is_some()
    }

    pub fn kind(self) -> StreamKind {
        // SAFETY: the stream is open, here and in the methods below.
        match self.with(|stream| unsafe { ffi::ox_stream_kind_of(stream) }) {
            Some(ffi::OX_STREAM_CONVERSATION) => StreamKind::Conversation,
            Some(ffi::OX_STREAM_PASSAGE) => StreamKind::Passage,
            _ => StreamKind::File,
        }
    }

    /// In seconds.
    pub fn timeout(self) -> Option<f64> {
        // SAFETY: the stream is open.
        (self.with(|stream| unsafe { ffi::ox_stream_timeout(stream) })).filter(|&time| time >= 0.0)
    }

    pub fn has_timed_out(self) -> bool {
        // SAFETY: the stream is open.
        self.with(|stream| unsafe { ffi::ox_stream_timed_out(stream) }) == Some(true)
    }

    pub fn has_unread(self) -> bool {
        // SAFETY: the stream is open.
        self.with(|stream| unsafe { ffi::ox_stream_has_unread(stream) }) == Some(true)
    }

    /// Hangs up, and drops what has arrived.
    pub fn sever(self) {
        // SAFETY: the stream is open.
        self.with(|stream| unsafe { ffi::ox_stream_sever(stream) });
    }

    pub fn note_read(self) {
        self.with(|stream| stream.flags = stream.flags & !ONE_WAY | HAS_BEEN_READ);
    }

    /// Its writer has gone without expecting a reply. That counts until somebody reads.
    pub fn note_unanswered(self) {
        self.with(|stream| {
            if stream.flags & HAS_BEEN_READ == 0 && stream.readbuf.is_null() {
                stream.flags |= ONE_WAY;
            }
        });
    }

    pub fn is_one_way(self) -> bool {
        self.with(|stream| stream.flags & ONE_WAY != 0) == Some(true)
    }
}
