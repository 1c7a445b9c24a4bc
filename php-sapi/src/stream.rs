//! PHP's streams, for code that waits on them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::fd::RawFd;

use crate::engine::catch_bailout;
use crate::extension::{Result, Value, guarded};
use crate::wrap::Wrapping;
use crate::{builtin, ffi};

/// With this in `in_free`, the engine takes any attempt to free a stream for a recursive one, and
/// ignores it.
const PINNED: u8 = 2;

thread_local! {
    /// How many waiting calls use each pinned stream.
    static PINS: RefCell<BTreeMap<*mut ffi::php_stream, u32>> = const { RefCell::new(BTreeMap::new()) };
}

/// # Safety
/// `zval` must be valid.
pub(crate) unsafe fn open_stream(zval: *const ffi::zval) -> Option<*mut ffi::php_stream> {
    // SAFETY: each read follows the check of its type.
    unsafe {
        let is_resource = (*zval).kind() == ffi::IS_RESOURCE;
        let resource = is_resource.then(|| &*(*zval).value.res)?;
        [ffi::php_file_le_stream(), ffi::php_file_le_pstream()]
            .contains(&resource.type_)
            .then_some(resource.ptr.cast())
    }
}

/// Keeps alive the streams that the running built-in function was given, while `wait` lets other
/// code run. A stream that is closed meanwhile lasts until that function returns.
pub fn keeping_arguments_open<T>(wait: impl FnOnce() -> T) -> T {
    let frame = builtin::frame();
    // SAFETY: the frame outlasts `wait`. No function takes a stream later than in third place.
    unsafe {
        let pinned = [0, 1, 2].map(|index| {
            let argument = builtin::argument(frame?, index)?;
            pin(open_stream(argument)?).map(|stream| (argument, stream))
        });
        let result = wait();
        for (argument, stream) in pinned.into_iter().flatten() {
            unpin(argument, stream);
        }
        result
    }
}

/// `None` for a stream that is being freed already.
///
/// # Safety
/// `stream` must be valid.
unsafe fn pin(stream: *mut ffi::php_stream) -> Option<*mut ffi::php_stream> {
    // SAFETY: as the caller guarantees.
    let fields = unsafe { &mut *stream };
    (fields.in_free() == 0 || is_pinned(stream)).then(|| {
        fields.set_in_free(PINNED as _);
        PINS.with_borrow_mut(|pins| *pins.entry(stream).or_default() += 1);
        stream
    })
}

fn is_pinned(stream: *mut ffi::php_stream) -> bool {
    PINS.with_borrow(|pins| pins.contains_key(&stream))
}

/// # Safety
/// `stream` must have been pinned through `argument`.
unsafe fn unpin(argument: *mut ffi::zval, stream: *mut ffi::php_stream) {
    let count = PINS.with_borrow_mut(|pins| {
        let count = pins.remove(&stream).expect("it is pinned");
        pins.extend((count > 1).then_some((stream, count - 1)));
        count
    });
    // SAFETY: the pin has kept the stream, and the argument its resource.
    unsafe {
        if count == 1 {
            (*stream).set_in_free(0);
        }
        let closed = (*argument).value.res;
        if !(*closed).ptr.is_null() {
            return;
        }
        // The waiting calls get a new resource, which goes with the last of their frames. Only
        // running out of memory could bail out, and the stream is then lost.
        let _ = catch_bailout(|| {
            if (*stream).res == closed {
                let kind = match (*stream).is_persistent() {
                    0 => ffi::php_file_le_stream(),
                    _ => ffi::php_file_le_pstream(),
                };
                (*stream).res = ffi::zend_register_resource(stream.cast(), kind);
                (*(*stream).res).gc.refcount = count;
            }
            (*argument).value.res = (*stream).res;
            ffi::zend_list_delete(closed);
        });
    }
}

/// Without this, `fclose()` would do nothing to a stream that is being kept open.
pub fn defer_closing(functions: &Wrapping) {
    let any_pinned = || !PINS.with_borrow(BTreeMap::is_empty);
    functions.wrap_when("fclose", any_pinned, |call| {
        // SAFETY: the frame is this call's. Closing the resource of a pinned stream runs nothing.
        unsafe {
            match builtin::argument(call.frame, 0).and_then(|argument| open_stream(argument)) {
                Some(stream) if is_pinned(stream) => {
                    ffi::zend_list_close((*stream).res);
                    (*call.result).u1.type_info = ffi::IS_TRUE;
                    Ok(())
                }
                _ => call.proceed(),
            }
        }
    });
}

/// A stream as `stream_select()` sees it.
#[derive(Clone, Copy)]
pub struct Selectable {
    pub descriptor: RawFd,
    /// Data waits in PHP's own read buffer.
    pub buffered: bool,
}

impl Selectable {
    /// `None` for anything but an open stream with a descriptor.
    pub fn of(value: &Value) -> Result<Option<Self>> {
        const HOW: u32 = ffi::PHP_STREAM_AS_FD_FOR_SELECT | ffi::PHP_STREAM_CAST_INTERNAL;
        // SAFETY: the value is valid. A user's wrapper may run, and so may close the stream, which
        // is therefore read first. This kind of cast writes an `int`.
        unsafe {
            let Some(stream) = open_stream(value.as_ptr()) else {
                return Ok(None);
            };
            let buffered = (*stream).writepos > (*stream).readpos;
            let mut descriptor: RawFd = -1;
            let out = (&raw mut descriptor).cast();
            guarded(|| ffi::ox_cast_stream(stream, HOW as _, out))?;
            Ok((descriptor >= 0).then_some(Self {
                descriptor,
                buffered,
            }))
        }
    }
}
