//! A stream or a `Socket` that scripts read and write themselves.

use std::ffi::CStr;

use super::socket::Socket;
use crate::engine::{global, host};
use crate::extension::{Value, guarded};
use crate::stream::open_stream;
use crate::{ffi, table};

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
    Resource(Resource),
    Socket(Socket),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Resource {
    Handle(ffi::zend_ulong),
    /// A persistent stream outlives its resources, so it goes by its address.
    Persistent(usize),
}

impl Resource {
    fn of(value: &Value) -> Option<Self> {
        // SAFETY: a value that holds an open stream is a resource.
        unsafe {
            let stream = open_stream(value.as_ptr())?;
            let resource = &*(*value.as_ptr()).value.res;
            Some(match resource.type_ == ffi::php_file_le_pstream() {
                true => Self::Persistent(stream as usize),
                false => Self::Handle(resource.handle as _),
            })
        }
    }

    /// `None` once it is closed.
    fn find(self) -> Option<*mut ffi::php_stream> {
        host();
        // SAFETY: `host` checked the thread, and both tables hold resources.
        unsafe {
            let (resource, kind) = match self {
                Self::Handle(handle) => {
                    let list = &raw const global!(executor_globals.regular_list);
                    let entry = ffi::zend_hash_index_find(list, handle).as_ref()?;
                    (entry.value.res, ffi::php_file_le_stream())
                }
                Self::Persistent(address) => {
                    let list = &raw const global!(executor_globals.persistent_list);
                    let found = table::pointers::<ffi::zend_resource>(list)
                        .find(|&resource| (*resource).ptr as usize == address);
                    (found?, ffi::php_file_le_pstream())
                }
            };
            ((*resource).type_ == kind).then(|| (*resource).ptr.cast())
        }
    }
}

impl Stream {
    pub fn of(value: &Value) -> Option<Self> {
        Resource::of(value).map(Key::Resource).map(Self)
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
        let Key::Resource(resource) = self.0 else {
            return None;
        };
        // SAFETY: the stream is open, and no action runs code that could close it.
        unsafe { resource.find()?.as_mut() }.map(action)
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
        match self.with(|stream| kind_of(stream)) {
            Some(kind) => kind,
            None if self.is_open() => StreamKind::Conversation,
            None => StreamKind::File,
        }
    }

    /// In seconds.
    pub fn timeout(self) -> Option<f64> {
        let time = self.with(|stream| Some(socket_of(stream)?.timeout))??;
        Some(time.tv_sec as f64 + time.tv_usec as f64 / 1e6).filter(|&seconds| seconds >= 0.0)
    }

    pub fn has_timed_out(self) -> bool {
        let timed_out = match self.0 {
            Key::Resource(_) => self
                .with(|stream| socket_of(stream).is_some_and(|socket| socket.timeout_event != 0)),
            Key::Socket(socket) => socket.with(|_, notes| notes.timed_out),
        };
        timed_out == Some(true)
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

fn socket_of(stream: &ffi::php_stream) -> Option<&ffi::php_netstream_data_t> {
    // SAFETY: it only reads, and the stream owns the result.
    unsafe { ffi::ox_stream_socket(stream).as_ref() }
}

fn kind_of(stream: &ffi::php_stream) -> StreamKind {
    // SAFETY: every stream has operations, and they have a label.
    let label = unsafe { CStr::from_ptr((*stream.ops).label) }.to_bytes();
    match socket_of(stream) {
        None if stream.flags & ffi::PHP_STREAM_FLAG_NO_SEEK == 0 => StreamKind::File,
        // udp_socket and udg_socket carry datagrams, and a wrapper's stream serves one exchange.
        Some(_) if !label.starts_with(b"ud") && stream.wrapper.is_null() => {
            StreamKind::Conversation
        }
        _ => StreamKind::Passage,
    }
}
