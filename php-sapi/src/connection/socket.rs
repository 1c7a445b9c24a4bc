//! The objects of the sockets extension.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::offset_of;
use std::os::fd::RawFd;

use crate::extension::Value;
use crate::ffi;

/// The native part of a `Socket`.
#[repr(C)]
struct Native {
    descriptor: RawFd,
    family: c_int,
    error: c_int,
    blocking: c_int,
    stream: ffi::zval,
    object: ffi::zend_object,
}

/// Names a `Socket` without keeping it alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Socket(*const Native);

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
        let native = value
            .object()?
            .wrapping_byte_sub(offset_of!(Native, object));
        Some(Self(native.cast()))
    }

    /// With the stream that it was imported from or exported as, if any. `None` if it is closed or
    /// carries datagrams.
    ///
    /// # Safety
    /// `value` must be a `Socket`, and [`Self::forget`] be called before that is freed.
    pub(super) unsafe fn of(value: &Value) -> Option<(Self, Option<&Value>)> {
        let socket = Self::at(value)?;
        // SAFETY: as the caller guarantees, and the engine's offset confirms the layout.
        let native = unsafe {
            let offset = (*(*value.object()?).handlers).offset as usize;
            (offset == offset_of!(Native, object)).then(|| &*socket.0)?
        };
        let converses = || option::<c_int>(native.descriptor, libc::SO_TYPE) == libc::SOCK_STREAM;
        let is_noted = native.descriptor >= 0
            && KNOWN.with_borrow_mut(|known| {
                (known
                    .entry(socket)
                    .or_insert_with(|| converses().then(Notes::default)))
                .is_some()
            });
        // SAFETY: the field is undefined or a resource, which lives as long as the object.
        let stream = unsafe {
            (u32::from(native.stream.u1.v.type_) == ffi::IS_RESOURCE)
                .then(|| Value::borrow(&native.stream))
        };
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

/// Zero if it cannot be read.
fn option<T: Default>(descriptor: RawFd, name: c_int) -> T {
    let (mut value, mut length) = (T::default(), size_of::<T>() as libc::socklen_t);
    let target = (&raw mut value).cast();
    // SAFETY: the length is the value's, and each caller's type is made of integers.
    unsafe { libc::getsockopt(descriptor, libc::SOL_SOCKET, name, target, &mut length) };
    value
}
