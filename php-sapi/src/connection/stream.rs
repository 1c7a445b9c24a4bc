//! A stream or a `Socket` that scripts read and write themselves.

use std::ffi::CStr;

use super::socket::{self, Socket};
use crate::engine::{global, host};
use crate::extension::{Value, guarded};
use crate::stream::open_stream;
use crate::{compat, ffi, table};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    /// Nothing waits on it.
    File,
    /// A pipe, a datagram socket or the body of a download.
    Passage,
    /// A socket on which replies follow requests.
    Conversation,
}

/// These last exactly as long as their stream.
const HAS_BEEN_READ: u32 = ffi::OX_STREAM_HAS_BEEN_READ;
const ONE_WAY: u32 = ffi::OX_STREAM_ONE_WAY;

/// Names a stream without keeping it open. Once it is closed, the methods do nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stream(StreamKey);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum StreamKey {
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
        Resource::of(value).map(StreamKey::Resource).map(Self)
    }

    /// A `Socket` that is also a stream goes by that. `None` if it carries datagrams.
    ///
    /// # Safety
    /// `value` must be a `Socket`, and [`Self::forget_socket`] be called before that is freed.
    pub unsafe fn of_socket(value: &Value) -> Option<Self> {
        // SAFETY: as the caller guarantees.
        match unsafe { Socket::of(value) }? {
            (_, Some(stream)) => Self::of(stream),
            (socket, None) => Some(Self(StreamKey::Socket(socket))),
        }
    }

    /// Returns the name that the object itself has gone by, which a later one may get.
    pub fn forget_socket(value: &Value) -> Option<Self> {
        let socket = Socket::at(value).filter(|socket| socket.forget())?;
        Some(Self(StreamKey::Socket(socket)))
    }

    /// `None` for a `Socket`.
    fn with<T>(self, action: impl FnOnce(&mut ffi::php_stream) -> T) -> Option<T> {
        let StreamKey::Resource(resource) = self.0 else {
            return None;
        };
        // SAFETY: the stream is open, and no action runs code that could close it.
        unsafe { resource.find()?.as_mut() }.map(action)
    }

    fn with_flags<T>(self, action: impl FnOnce(&mut u32) -> T) -> Option<T> {
        match self.0 {
            StreamKey::Resource(_) => self.with(|stream| action(&mut stream.flags)),
            StreamKey::Socket(socket) => socket.with(|_, notes| action(&mut notes.flags)),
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
            StreamKey::Resource(_) => self.with(|stream| {
                socket_of(stream).is_some_and(|socket| compat::is_set(socket.timeout_event))
            }),
            StreamKey::Socket(socket) => socket.with(|_, notes| notes.timed_out),
        };
        timed_out == Some(true)
    }

    /// Its position, and whether it is at its end.
    pub fn progress(self) -> Option<(i64, bool)> {
        self.with(|stream| (stream.position, compat::is_set(stream.eof())))
    }

    /// Whether the script has said, in its context, that it matches replies by itself.
    pub fn is_unpaired(self) -> bool {
        // SAFETY: the stream is open, and keeps its context and that its options.
        let option = self.with(|stream| unsafe {
            let (wrapper, name) = (c"oxphp".as_ptr(), c"unpaired".as_ptr());
            ffi::php_stream_context_get_option(context_of(stream)?, wrapper, name).as_ref()
        });
        option.flatten().map(ffi::zval::kind) == Some(ffi::IS_TRUE)
    }

    pub fn has_unread(self) -> bool {
        // SAFETY: it is open, and the closure owns nothing.
        let found = unsafe {
            match self.0 {
                StreamKey::Resource(_) => self.with(|stream| {
                    let stream = std::ptr::from_mut(stream);
                    guarded(|| has_unread(stream)).unwrap_or(true)
                }),
                StreamKey::Socket(socket) => socket.with(|fd, _| socket::has_unread(fd)),
            }
        };
        found == Some(true)
    }

    /// Hangs up, and drops what has arrived.
    pub fn sever(self) {
        // SAFETY: it is open.
        unsafe {
            match self.0 {
                StreamKey::Resource(_) => self.with(|stream| sever(stream)),
                StreamKey::Socket(socket) => socket.with(|fd, _| socket::sever(fd)),
            };
        }
    }

    pub fn note_read(self, got_data: bool) {
        self.with_flags(|flags| *flags = *flags & !ONE_WAY | HAS_BEEN_READ);
        if let StreamKey::Socket(socket) = self.0 {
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

fn label_of(stream: &ffi::php_stream) -> &[u8] {
    // SAFETY: every stream has operations, and they have a label.
    unsafe { CStr::from_ptr((*stream.ops).label) }.to_bytes()
}

fn socket_of(stream: &ffi::php_stream) -> Option<&ffi::php_netstream_data_t> {
    let is_socket = label_of(stream).windows(7).any(|part| part == b"_socket");
    // SAFETY: the stream owns it. OpenSSL's streams begin with the same structure.
    is_socket.then(|| unsafe {
        stream
            .abstract_
            .cast::<ffi::php_netstream_data_t>()
            .as_ref()
    })?
}

fn context_of(stream: &ffi::php_stream) -> Option<*mut ffi::php_stream_context> {
    // SAFETY: the stream holds a reference to that resource.
    let context = unsafe { stream.ctx.as_ref() }?.ptr;
    (!context.is_null()).then_some(context.cast())
}

/// # Safety
/// The stream must be open, and this the engine's thread. It may bail out.
unsafe fn has_unread(stream: *mut ffi::php_stream) -> bool {
    // SAFETY: as the caller guarantees.
    unsafe {
        let descriptor = socket_of(&*stream).map(|socket| socket.socket);
        let runs_code = !(*stream).readfilters.head.is_null()
            || context_of(&*stream).is_some_and(|context| !(*context).notifier.is_null());
        if let (Some(_), false, Some(cast)) = (descriptor, runs_code, (*(*stream).ops).cast) {
            // This moves what OpenSSL has decrypted into the buffer.
            let mode = ffi::PHP_STREAM_AS_FD_FOR_SELECT as _;
            cast(stream, mode, &mut std::ptr::null_mut());
        }
        (*stream).writepos > (*stream).readpos || descriptor.is_some_and(socket::has_unread)
    }
}

/// # Safety
/// The stream must be open, and this the engine's thread.
pub(super) unsafe fn sever(stream: *mut ffi::php_stream) {
    // SAFETY: as the caller guarantees.
    unsafe {
        if let Some(descriptor) = socket_of(&*stream).map(|socket| socket.socket) {
            socket::sever(descriptor);
            // With TLS on, a read would get the rest of the record that OpenSSL has decrypted.
            ffi::ox_stop_tls(stream);
        }
        (*stream).readpos = (*stream).writepos;
        (*stream).set_eof(true as _);
    }
}

fn kind_of(stream: &ffi::php_stream) -> StreamKind {
    let label = label_of(stream);
    match socket_of(stream) {
        None if stream.flags & ffi::PHP_STREAM_FLAG_NO_SEEK == 0 => StreamKind::File,
        // udp_socket and udg_socket carry datagrams, and a wrapper's stream serves one exchange.
        Some(_) if !label.starts_with(b"ud") && stream.wrapper.is_null() => {
            StreamKind::Conversation
        }
        _ => StreamKind::Passage,
    }
}
