//! The objects of the sockets extension.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::RawFd;

use crate::extension::Value;
use crate::{compat, ffi};

/// Names a `Socket` without keeping it alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Socket(*const compat::PhpSocket);

/// What a stream would know by itself.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) flags: u32,
    pub(super) timed_out: bool,
}

thread_local! {
    /// The live sockets that have been asked about. One that carries datagrams has no notes.
    static KNOWN: RefCell<BTreeMap<Socket, Option<Notes>>> = const { RefCell::new(BTreeMap::new()) };
}

impl Socket {
    /// Only names it, so `value` may be anything.
    pub(super) fn at(value: &Value) -> Option<Self> {
        let object = value.object()?.cast::<compat::PhpSocket>();
        Some(Self(object.wrapping_sub(1)))
    }

    /// With the stream that it was imported from or exported as, if any. `None` if it is closed or
    /// carries datagrams.
    ///
    /// # Safety
    /// `value` must be a `Socket`, and [`Self::forget`] be called before that is freed.
    pub(super) unsafe fn of(value: &Value) -> Option<(Self, Option<&Value>)> {
        let socket = Self::at(value)?;
        // SAFETY: as the caller guarantees.
        let native = unsafe { &*compat::SOCKET.find(value.object()?)? };
        let converses = || option::<c_int>(native.descriptor, libc::SO_TYPE) == libc::SOCK_STREAM;
        let is_noted = native.descriptor >= 0
            && KNOWN.with_borrow_mut(|known| {
                let new_notes = || converses().then(Notes::default);
                known.entry(socket).or_insert_with(new_notes).is_some()
            });
        // SAFETY: the field is undefined or a resource, which lives as long as the object.
        let stream = (native.stream.kind() == ffi::IS_RESOURCE)
            .then(|| unsafe { Value::borrow(&native.stream) });
        is_noted.then_some((socket, stream))
    }

    /// Returns whether it was known.
    pub(super) fn forget(self) -> bool {
        KNOWN.with_borrow_mut(|known| known.remove(&self)).is_some()
    }

    /// `None` once it is closed or freed.
    pub(super) fn with<T>(self, action: impl FnOnce(RawFd, &mut Notes) -> T) -> Option<T> {
        KNOWN.with_borrow_mut(|known| {
            let notes = known.get_mut(&self)?.as_mut()?;
            // SAFETY: it is known, so it is alive.
            let descriptor = unsafe { (*self.0).descriptor };
            (descriptor >= 0).then(|| action(descriptor, notes))
        })
    }

    pub(super) fn note_read(self, got_data: bool) {
        self.with(|descriptor, notes| {
            // SAFETY: `with` has found it alive.
            let native = unsafe { &*self.0 };
            let has_timeout =
                || option::<[libc::c_long; 2]>(descriptor, libc::SO_RCVTIMEO) != [0; 2];
            notes.timed_out =
                !got_data && native.blocking != 0 && native.error == libc::EAGAIN && has_timeout();
        });
    }
}

/// Returns how many bytes it has read, without waiting.
fn receive(descriptor: RawFd, buffer: &mut [u8], flags: c_int) -> isize {
    let flags = flags | libc::MSG_DONTWAIT;
    // SAFETY: the buffer is writable.
    unsafe { libc::recv(descriptor, buffer.as_mut_ptr().cast(), buffer.len(), flags) }
}

pub(super) fn has_unread(descriptor: RawFd) -> bool {
    receive(descriptor, &mut [0], libc::MSG_PEEK) > 0
}

/// What has arrived stays readable after a shutdown, so it is read here.
pub(super) fn sever(descriptor: RawFd) {
    // SAFETY: it takes no pointer.
    unsafe { libc::shutdown(descriptor, libc::SHUT_RDWR) };
    while receive(descriptor, &mut [0; 4096], 0) > 0 {}
}

/// Zero if it cannot be read.
fn option<T: Default>(descriptor: RawFd, name: c_int) -> T {
    let (mut value, mut length) = (T::default(), size_of::<T>() as libc::socklen_t);
    let target = (&raw mut value).cast();
    // SAFETY: the length is the value's, and each caller's type is made of integers.
    unsafe { libc::getsockopt(descriptor, libc::SOL_SOCKET, name, target, &mut length) };
    value
}
