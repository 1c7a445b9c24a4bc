//! `accept` and `connect`.

use std::ffi::c_int;

use libc::{POLLIN, POLLOUT, sockaddr, socklen_t};
use nix::errno::Errno;

use super::sockets::{await_ready, flags_if_blocking, option, time_limit, until_ready};
use super::waiting::{keep_trying, to_c};
use super::{Category, is_called_by, parks};
use crate::os::original;
use crate::scheduler::after;

/// Clients connect without blocking, and so fail at once if a unix socket's queue is full. Hooks let
/// one process fill that queue in a burst, so such a connect is tried for this many seconds.
const FULL_QUEUE_SECONDS: f64 = 1.0;

#[unsafe(no_mangle)]
unsafe extern "C" fn accept(fd: c_int, peer: *mut sockaddr, length: *mut socklen_t) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { accept4(fd, peer, length, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(
    fd: c_int,
    peer: *mut sockaddr,
    length: *mut socklen_t,
    flags: c_int,
) -> c_int {
    let original = original!(accept4: fn(c_int, *mut sockaddr, *mut socklen_t, c_int) -> c_int);
    let ready = match parks(Category::Net) && option(fd, libc::SO_ACCEPTCONN, 0) == Some(1) {
        true => until_ready(fd, POLLIN),
        false => Ok(()),
    };
    // SAFETY: the caller's arguments.
    to_c(ready.map(|()| unsafe { original(fd, peer, length, flags) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn connect(fd: c_int, peer: *const sockaddr, length: socklen_t) -> c_int {
    let original = original!(connect: fn(c_int, *const sockaddr, socklen_t) -> c_int);
    // SAFETY: the caller's arguments.
    let connect = || unsafe { original(fd, peer, length) };
    if !parks(Category::Streams) {
        return connect();
    }
    let Some(flags) = flags_if_blocking(fd) else {
        // libcurl has other transfers to attend to.
        let seconds = match is_called_by("curl") {
            true => 0.0,
            false => FULL_QUEUE_SECONDS,
        };
        let attempt = || Errno::result(connect());
        return to_c(keep_trying(Some(fd), Some(after(seconds)), attempt));
    };
    if !parks(Category::Net) {
        return connect();
    }
    // SAFETY: it takes no pointer.
    let set_flags = |flags: c_int| unsafe { libc::fcntl(fd, libc::F_SETFL, flags) };
    let until = time_limit(fd, POLLOUT);
    // A unix socket whose listener's queue is full gives EAGAIN, and no readiness.
    let started = keep_trying(Some(fd), until, || {
        set_flags(flags | libc::O_NONBLOCK);
        let result = Errno::result(connect());
        set_flags(flags);
        result
    });
    to_c(match started {
        Err(Errno::EINPROGRESS) => match await_ready(fd, POLLOUT, &mut Some(until)) {
            // A second call gives the outcome, and leaves the socket as a blocking one would.
            Ok(()) => Ok(connect()),
            Err(Errno::EAGAIN) => Err(Errno::EINPROGRESS),
            Err(error) => Err(error),
        },
        result => result,
    })
}
