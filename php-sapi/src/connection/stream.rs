//! A stream or a `Socket` that scripts read and write themselves.

use super::socket::Socket;
use crate::engine::host;
use crate::extension::{Value, guarded};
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
pub struct Stream(Key);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Resource(usize),
    Socket(Socket),
}

impl Stream {
    pub fn of(value: &Value) -> Option<Self> {
        // SAFETY: it only reads.
        let key = unsafe { ffi::ox_stream_key(value.as_ptr()) };
        (key != 0).then_some(Self(Key::Resource(key)))
    }

    /// A `Socket` that is also a stream goes by that. `None` if it carries datagrams.
    ///
    /// # Safety
    /// `value` must be a `Socket`, and [`Self::forget_socket`] be called before that is freed.
    pub unsafe fn of_socket(value: &Value) -> Option<Self> {
        // SAFETY: as the caller guarantees.
        match unsafe { Socket::of(value) }? {
            (_, Some(stream)) => Self::of(stream),
            (socket, None) => Some(Self(Key::Socket(socket))),
        }
    }

    /// Returns the name that the object itself has gone by, which a later one may get.
    pub fn forget_socket(value: &Value) -> Option<Self> {
        let socket = Socket::at(value).filter(|socket| socket.forget())?;
        Some(Self(Key::Socket(socket)))
    }

    /// `None` for a `Socket`.
    fn with<T>(self, action: impl FnOnce(&mut ffi::php_stream) -> T) -> Option<T> {
        let Key::Resource(key) = self.0 else {
            return None;
        };
        host();
        // SAFETY: a look-up among the open streams, and no action runs code that could close one.
        unsafe { ffi::ox_find_stream(key).as_mut() }.map(action)
    }

    fn with_flags<T>(self, action: impl FnOnce(&mut u32) -> T) -> Option<T> {
        match self.0 {
            Key::Resource(_) => self.with(|stream| action(&mut stream.flags)),
            Key::Socket(socket) => socket.with(|_, notes| action(&mut notes.flags)),
        }
    }

    pub fn is_open(self) -> bool {
        self.with_flags(|_| ()).is_some()
    }

    pub fn kind(self) -> StreamKind {
        // SAFETY: the stream is open, here and in the methods below.
        match self.with(|stream| unsafe { ffi::ox_stream_kind_of(stream) }) {
            Some(ffi::OX_STREAM_CONVERSATION) => StreamKind::Conversation,
            Some(ffi::OX_STREAM_PASSAGE) => StreamKind::Passage,
            None if self.is_open() => StreamKind::Conversation,
            _ => StreamKind::File,
        }
    }

    /// In seconds.
    pub fn timeout(self) -> Option<f64> {
        // SAFETY: the stream is open.
        (self.with(|stream| unsafe { ffi::ox_stream_timeout(stream) })).filter(|&time| time >= 0.0)
    }

    pub fn has_timed_out(self) -> bool {
        Some(true)
            == match self.0 {
                // SAFETY: the stream is open.
                Key::Resource(_) => self.with(|stream| unsafe { ffi::ox_stream_timed_out(stream) }),
                Key::Socket(socket) => socket.with(|_, notes| notes.timed_out),
            }
    }

    /// Its position, and whether it is at its end.
    pub fn progress(self) -> Option<(i64, bool)> {
        self.with(|stream| (stream.position, stream.eof() != 0))
    }

    /// Whether the script has said, in its context, that it matches replies by itself.
    pub fn is_unpaired(self) -> bool {
        // SAFETY: the stream is open.
        self.with(|stream| unsafe { ffi::ox_stream_is_unpaired(stream) }) == Some(true)
    }

    pub fn has_unread(self) -> bool {
        // SAFETY: it is open, and the closure owns nothing.
        let found = unsafe {
            match self.0 {
                Key::Resource(_) => self.with(|stream| {
                    let stream = std::ptr::from_mut(stream);
                    guarded(|| ffi::ox_stream_has_unread(stream)).unwrap_or(true)
                }),
                Key::Socket(socket) => socket.with(|fd, _| ffi::ox_socket_has_unread(fd)),
            }
        };
        found == Some(true)
    }

    /// Hangs up, and drops what has arrived.
    pub fn sever(self) {
        // SAFETY: it is open.
        unsafe {
            match self.0 {
                Key::Resource(_) => self.with(|stream| ffi::ox_stream_sever(stream)),
                Key::Socket(socket) => socket.with(|fd, _| ffi::ox_socket_sever(fd)),
            };
        }
    }

    pub fn note_read(self, got_data: bool) {
        self.with_flags(|flags| *flags = *flags & !ONE_WAY | HAS_BEEN_READ);
        if let Key::Socket(socket) = self.0 {
            socket.note_read(got_data);
        }
    }

    /// Its writer has gone without reading a reply. That makes it one-way, until somebody reads.
    pub fn note_unanswered(self) {
        let has_buffer = self.with(|stream| !stream.readbuf.is_null()) == Some(true);
        self.with_flags(|flags| match has_buffer || *flags & HAS_BEEN_READ != 0 {
            true => *flags |= HAS_BEEN_READ,
            false => *flags |= ONE_WAY,
        });
    }

    pub fn is_one_way(self) -> bool {
        self.with_flags(|flags| *flags & ONE_WAY != 0) == Some(true)
    }

    /// Whether a read or an unanswered write has been noted. A new stream may have the name of one
    /// that is gone, but not its notes.
    pub fn has_history(self) -> bool {
        self.with_flags(|flags| *flags & (ONE_WAY | HAS_BEEN_READ) != 0) == Some(true)
    }
}
