//! `poll` and `select`, where nearly every client does its waiting.

use std::cell::Cell;
use std::ffi::{c_int, c_ulong};
use std::os::fd::RawFd;

use libc::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, POLLPRI, fd_set, nfds_t, pollfd, timeval};
use nix::errno::Errno;

use super::sockets::abandon;
use super::waiting::{INTERRUPTED, moment_in, to_c, wait};
use super::{Category, is_called_by, parks};
use crate::os::original;
use crate::scheduler;

/// What PHP's socket streams ask for before a read, and no library does.
const STREAM_READ: i16 = POLLIN | POLLERR | POLLHUP;

/// For each of `select`'s three sets: what to ask `poll` for, and which answers count.
pub(super) const SETS: [(i16, i16); 3] = [
    (POLLIN, POLLIN | POLLHUP | POLLERR),
    (POLLOUT, POLLOUT | POLLERR),
    (POLLPRI, POLLPRI),
];

thread_local! {
    /// The socket that was last sent to, unless something has been polled since.
    static AWAITS_REPLY: Cell<Option<RawFd>> = const { Cell::new(None) };
}

pub(super) fn note_sent(fd: RawFd) {
    AWAITS_REPLY.set(Some(fd));
}

pub(super) fn entry(fd: RawFd, events: i16) -> pollfd {
    pollfd {
        fd,
        events,
        revents: 0,
    }
}

/// How many are ready now.
pub(super) fn look(entries: &mut [pollfd]) -> nix::Result<c_int> {
    let poll = original!(poll: fn(*mut pollfd, nfds_t, c_int) -> c_int);
    loop {
        // SAFETY: the length is the slice's.
        match Errno::result(unsafe { poll(entries.as_mut_ptr(), entries.len() as _, 0) }) {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}

/// Parks until some are ready, after a `look` has found none.
pub(super) fn await_any(entries: &mut [pollfd], until: Option<u64>) -> nix::Result<c_int> {
    let descriptors: Vec<_> = (entries.iter().filter(|entry| entry.fd >= 0))
        .map(|entry| (entry.fd, entry.events))
        .collect();
    let (mut woken, mut ready) = (false, Ok(0));
    wait(&descriptors, until, || {
        if std::mem::replace(&mut woken, true) {
            ready = look(entries);
        }
        ready != Ok(0)
    })?;
    ready
}

/// A reply is seldom there right after the request, so this does not look first. Nor does it look
/// again, since only the fiber that sent the request reads from the socket.
fn await_reply(entry: &mut pollfd, until: Option<u64>) -> nix::Result<c_int> {
    let mut woken = false;
    entry.revents = 0;
    let is_ready = wait(&[(entry.fd, entry.events)], until, || {
        if std::mem::replace(&mut woken, true) {
            match scheduler::woken_by() {
                Some((_, events)) => entry.revents = events & (entry.events | POLLERR | POLLHUP),
                None => _ = look(std::slice::from_mut(entry)),
            }
        }
        entry.revents != 0
    })?;
    match is_ready {
        true => Ok(1),
        false => look(std::slice::from_mut(entry)),
    }
}

fn park_in_poll(entries: &mut [pollfd], timeout: c_int) -> nix::Result<c_int> {
    let until = || moment_in(0, i64::from(timeout) * 1_000_000);
    let result = match (AWAITS_REPLY.take(), &mut *entries) {
        (Some(fd), [only]) if only.fd == fd && only.events & POLLOUT == 0 => {
            await_reply(only, until())
        }
        _ => match look(entries)? {
            0 => await_any(entries, until()),
            ready => Ok(ready),
        },
    };
    // libcurl closes its own connections, and its only descriptor may be its wake-up socket.
    if let (Err(INTERRUPTED), [only]) = (result, entries)
        && !is_called_by("curl")
    {
        abandon(only.fd);
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn poll(first: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe {
        if timeout != 0 && parks(Category::Streams) {
            let entries = match count {
                0 => &mut [],
                _ => std::slice::from_raw_parts_mut(first, count as usize),
            };
            let is_stream =
                matches!(entries, [only] if matches!(only.events, STREAM_READ | POLLOUT));
            if is_stream || super::installed().net {
                return to_c(park_in_poll(entries, timeout));
            }
        }
        original!(poll: fn(*mut pollfd, nfds_t, c_int) -> c_int)(first, count, timeout)
    }
}

/// Waits as `select` does, for entries that each ask for one of the [`SETS`]. It leaves `revents`
/// set in those that count as ready, and returns their number.
pub(super) fn select_among(entries: &mut [pollfd], until: Option<u64>) -> nix::Result<c_int> {
    look(entries)?;
    loop {
        let mut ready = 0;
        for entry in entries.iter_mut().filter(|entry| entry.revents != 0) {
            if entry.revents & POLLNVAL != 0 {
                return Err(Errno::EBADF);
            }
            let set = SETS.iter().find(|(asked, _)| *asked == entry.events);
            entry.revents &= set.map_or(0, |(_, counted)| *counted);
            match entry.revents {
                // A hang-up that this set ignores would be reported for ever.
                0 => entry.fd = -1,
                _ => ready += 1,
            }
        }
        if ready > 0 {
            return Ok(ready);
        }
        if await_any(entries, until)? == 0 {
            return Ok(0);
        }
    }
}

/// # Safety
/// Each set must be null, or hold `limit` bits.
unsafe fn park_in_select(
    limit: usize,
    sets: [*mut fd_set; 3],
    until: Option<u64>,
) -> nix::Result<c_int> {
    const BITS: usize = c_ulong::BITS as usize;
    // SAFETY: as the caller guarantees.
    let mut sets = sets.map(|set| unsafe {
        match set.is_null() {
            true => &mut [],
            false => std::slice::from_raw_parts_mut(set.cast::<c_ulong>(), limit.div_ceil(BITS)),
        }
    });
    let mut entries = Vec::new();
    for (set, (events, _)) in sets.iter().zip(SETS) {
        let members =
            (0..limit.min(set.len() * BITS)).filter(|fd| set[fd / BITS] >> (fd % BITS) & 1 == 1);
        entries.extend(members.map(|fd| entry(fd as RawFd, events)));
    }
    let ready = select_among(&mut entries, until)?;
    for (set, (events, _)) in sets.iter_mut().zip(SETS) {
        set.fill(0);
        for entry in (entries.iter()).filter(|entry| entry.events == events && entry.revents != 0) {
            set[entry.fd as usize / BITS] |= 1 << (entry.fd as usize % BITS);
        }
    }
    Ok(ready)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn select(
    limit: c_int,
    read: *mut fd_set,
    write: *mut fd_set,
    except: *mut fd_set,
    timeout: *mut timeval,
) -> c_int {
    let original =
        original!(select: fn(c_int, *mut fd_set, *mut fd_set, *mut fd_set, *mut timeval) -> c_int);
    // SAFETY: the caller's arguments.
    unsafe {
        let length =
            (timeout.as_ref()).map(|time| (time.tv_sec, time.tv_usec.saturating_mul(1000)));
        if length != Some((0, 0))
            && limit >= 0
            && parks(Category::Streams)
            && (super::installed().net || !is_called_by("sockets"))
            && let until = length.map(|(seconds, nanos)| moment_in(seconds, nanos))
            && until != Some(None)
        {
            let sets = [read, write, except];
            return to_c(park_in_select(limit as usize, sets, until.flatten()));
        }
        original(limit, read, write, except, timeout)
    }
}

/// What a fortified build calls in place of `poll`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __poll_chk(
    first: *mut pollfd,
    count: nfds_t,
    timeout: c_int,
    room: usize,
) -> c_int {
    assert!(
        room / size_of::<pollfd>() >= count as usize,
        "buffer overflow"
    );
    // SAFETY: the caller's arguments.
    unsafe { poll(first, count, timeout) }
}
