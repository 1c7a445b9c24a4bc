//! `read` and `write`, which park for pipes and sockets and never for a regular file.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use libc::{POLLIN, POLLOUT};
use nix::errno::Errno;

use super::polling::{entry, look};
use super::sockets::{send, transfer, until_ready};
use super::waiting::to_c;
use super::{Category, parks};
use crate::os::original;

#[unsafe(no_mangle)]
unsafe extern "C" fn read(fd: c_int, buffer: *mut c_void, room: usize) -> isize {
    let original = original!(read: fn(c_int, *mut c_void, usize) -> isize);
    if room > 0
        && parks(Category::Streams)
        && fd >= 0
        && let Err(error) = until_ready(fd, POLLIN)
        && (error != Errno::EAGAIN || kind(fd) == Some(libc::S_IFSOCK))
    {
        return to_c(Err(error));
    }
    // SAFETY: the caller's arguments.
    unsafe { original(fd, buffer, room) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(fd: c_int, data: *const c_void, length: usize) -> isize {
    let original = original!(write: fn(c_int, *const c_void, usize) -> isize);
    // Log lines go to the standard descriptors, and must stay whole.
    let may_park = fd > libc::STDERR_FILENO && length > 0 && parks(Category::Streams);
    // SAFETY: the caller's arguments, less what has been written.
    unsafe {
        match may_park.then(|| kind(fd)).flatten() {
            Some(libc::S_IFSOCK) => send(fd, data, length, 0),
            // A pipe that is ready has room for this much.
            Some(libc::S_IFIFO) => transfer(fd, POLLOUT, length, |written| {
                let part = libc::PIPE_BUF.min(length - written);
                match look(&mut [entry(fd, POLLOUT)]) {
                    Ok(0) => to_c(Err(Errno::EAGAIN)),
                    _ => original(fd, data.byte_add(written), part),
                }
            }),
            _ => original(fd, data, length),
        }
    }
}

fn kind(fd: c_int) -> Option<libc::mode_t> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: a call that succeeds has filled it.
    unsafe {
        (libc::fstat(fd, status.as_mut_ptr()) == 0)
            .then(|| status.assume_init().st_mode & libc::S_IFMT)
    }
}
