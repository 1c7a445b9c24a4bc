//! The calls that block on a socket in blocking mode. Its own timeouts hold as usual.

use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;
use std::ptr::null_mut;

use libc::{MSG_DONTWAIT, POLLIN, POLLOUT, iovec, msghdr, sockaddr, socklen_t};
use nix::errno::Errno;

use super::polling::{await_any, entry, look, note_sent};
use super::waiting::{INTERRUPTED, moment_in, to_c};
use super::{Category, parks};
use crate::os::original;

/// `None` if it is no socket.
pub(super) fn option<T: Copy>(fd: RawFd, name: c_int, mut value: T) -> Option<T> {
    let (target, mut length) = ((&raw mut value).cast(), size_of::<T>() as socklen_t);
    // SAFETY: the length is the value's, and each caller's type is made of integers.
    let result = unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, name, target, &mut length) };
    (result == 0).then_some(value)
}

/// The descriptor's flags, if it is in blocking mode.
pub(super) fn flags_if_blocking(fd: RawFd) -> Option<c_int> {
    // SAFETY: it takes no pointer.
    let flags = unsafe { libc::fcntl(fd, libc::F_GETFL) };
    (flags >= 0 && flags & libc::O_NONBLOCK == 0).then_some(flags)
}

/// When a call that starts to wait for `events` now would time out.
pub(super) fn time_limit(fd: RawFd, events: i16) -> Option<u64> {
    let name = match events {
        POLLIN => libc::SO_RCVTIMEO,
        _ => libc::SO_SNDTIMEO,
    };
    let none = *nix::sys::time::TimeVal::new(0, 0).as_ref();
    let limit = option(fd, name, none).filter(|limit| limit.tv_sec != 0 || limit.tv_usec != 0)?;
    moment_in(limit.tv_sec, limit.tv_usec * 1000)
}

/// Ends a connection whose exchange has been cut short, so that the late reply reaches nobody else.
/// That also stops PHP's TLS streams, which ignore a failed `poll`.
pub(super) fn abandon(fd: RawFd) {
    // SAFETY: it takes no pointer.
    let shut_down = || unsafe { libc::shutdown(fd, libc::SHUT_RDWR) };
    // Only what has a peer: a listener must go on listening.
    if nix::sys::socket::getpeername::<nix::sys::socket::SockaddrStorage>(fd).is_ok() {
        shut_down();
    }
}

/// Parks a call that has found `fd` not ready. `EAGAIN` means that it should fail as such.
pub(super) fn await_ready(
    fd: RawFd,
    events: i16,
    until: &mut Option<Option<u64>>,
) -> nix::Result<()> {
    if until.is_none() {
        let mode = flags_if_blocking(fd).ok_or(Errno::EAGAIN)? & libc::O_ACCMODE;
        // The wrong end of a pipe never gets ready.
        if let (POLLIN, libc::O_WRONLY) | (POLLOUT, libc::O_RDONLY) = (events, mode) {
            return Err(Errno::EBADF);
        }
        *until = Some(time_limit(fd, events));
    }
    match await_any(&mut [entry(fd, events)], until.flatten()) {
        Ok(0) => Err(Errno::EAGAIN),
        Err(INTERRUPTED) => {
            abandon(fd);
            Err(INTERRUPTED)
        }
        result => result.map(drop),
    }
}

/// Parks until a call on `fd` would not block.
pub(super) fn until_ready(fd: RawFd, events: i16) -> nix::Result<()> {
    match look(&mut [entry(fd, events)])? {
        0 => await_ready(fd, events, &mut None),
        _ => Ok(()),
    }
}

/// Repeats `step`, which never blocks and is told how many bytes have been moved, until it has
/// moved `wanted` or reached the end. As in the kernel, an error after some progress is not reported.
pub(super) fn transfer(
    fd: RawFd,
    events: i16,
    wanted: usize,
    mut step: impl FnMut(usize) -> isize,
) -> isize {
    let errno = Errno::last_raw();
    let (mut moved, mut until) = (0, None);
    loop {
        let result = match Errno::result(step(moved)) {
            Ok(0) => break,
            Ok(count) => {
                moved += count as usize;
                if moved >= wanted {
                    break;
                }
                Ok(())
            }
            Err(Errno::EAGAIN) => await_ready(fd, events, &mut until),
            Err(error) => Err(error),
        };
        match result {
            Ok(()) => {}
            Err(error) if moved == 0 => return to_c(Err(error)),
            Err(_) => break,
        }
    }
    Errno::set_raw(errno);
    moved as isize
}

fn parks_to_send(flags: c_int) -> bool {
    flags & MSG_DONTWAIT == 0 && parks(Category::Streams)
}

fn parks_to_receive(flags: c_int) -> bool {
    flags & (MSG_DONTWAIT | libc::MSG_OOB | libc::MSG_ERRQUEUE) == 0 && parks(Category::Net)
}

/// How many bytes a receive waits for.
fn least_to_receive(fd: RawFd, room: usize, flags: c_int) -> usize {
    let wants_all = flags & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL;
    match wants_all && option(fd, libc::SO_TYPE, 0) == Some(libc::SOCK_STREAM) {
        true => room,
        false => 1,
    }
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn send(
    fd: c_int,
    data: *const c_void,
    length: usize,
    flags: c_int,
) -> isize {
    // SAFETY: the caller's arguments.
    unsafe { sendto(fd, data, length, flags, std::ptr::null(), 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendto(
    fd: c_int,
    data: *const c_void,
    length: usize,
    flags: c_int,
    to: *const sockaddr,
    to_length: socklen_t,
) -> isize {
    let original = original!(sendto: fn(c_int, *const c_void, usize, c_int, *const sockaddr, socklen_t) -> isize);
    // SAFETY: the caller's arguments, less what has been sent.
    let rest = |sent, flags| unsafe {
        let data = data.wrapping_byte_add(sent);
        original(fd, data, length - sent, flags, to, to_length)
    };
    let sent = match parks_to_send(flags) {
        true => transfer(fd, POLLOUT, length, |sent| rest(sent, flags | MSG_DONTWAIT)),
        false => rest(0, flags),
    };
    note_sent(fd);
    sent
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize {
    let original = original!(sendmsg: fn(c_int, *const msghdr, c_int) -> isize);
    // SAFETY: the caller's arguments. The copy describes the rest of one of the caller's parts.
    unsafe {
        if !parks_to_send(flags) || (*message).msg_iovlen == 0 {
            return original(fd, message, flags);
        }
        let parts = std::slice::from_raw_parts((*message).msg_iov, (*message).msg_iovlen);
        let length = parts.iter().map(|part| part.iov_len).sum();
        transfer(fd, POLLOUT, length, |sent| match sent {
            0 => original(fd, message, flags | MSG_DONTWAIT),
            _ => {
                let part = part_from(parts, sent);
                send(fd, part.iov_base, part.iov_len, flags | MSG_DONTWAIT)
            }
        })
    }
}

/// The rest of the part in which `offset` lies.
fn part_from(parts: &[iovec], mut offset: usize) -> iovec {
    for part in parts {
        if offset < part.iov_len {
            return iovec {
                iov_base: part.iov_base.wrapping_byte_add(offset),
                iov_len: part.iov_len - offset,
            };
        }
        offset -= part.iov_len;
    }
    unreachable!("the offset is less than the total length")
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recv(fd: c_int, buffer: *mut c_void, room: usize, flags: c_int) -> isize {
    // SAFETY: the caller's arguments.
    unsafe { recvfrom(fd, buffer, room, flags, null_mut(), null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recvfrom(
    fd: c_int,
    buffer: *mut c_void,
    room: usize,
    flags: c_int,
    from: *mut sockaddr,
    from_length: *mut socklen_t,
) -> isize {
    let original = original!(recvfrom: fn(c_int, *mut c_void, usize, c_int, *mut sockaddr, *mut socklen_t) -> isize);
    // SAFETY: the caller's arguments, less what has been filled.
    let rest = |filled, flags| unsafe {
        let buffer = buffer.wrapping_byte_add(filled);
        original(fd, buffer, room - filled, flags, from, from_length)
    };
    if !parks_to_receive(flags) {
        return rest(0, flags);
    }
    let wanted = least_to_receive(fd, room, flags);
    transfer(fd, POLLIN, wanted, |filled| {
        rest(filled, flags | MSG_DONTWAIT)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize {
    let original = original!(recvmsg: fn(c_int, *mut msghdr, c_int) -> isize);
    let ready = match parks_to_receive(flags) {
        true => until_ready(fd, POLLIN),
        false => Ok(()),
    };
    // SAFETY: the caller's arguments.
    to_c(ready.map(|()| unsafe { original(fd, message, flags) }))
}
