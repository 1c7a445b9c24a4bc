//! Sockets on which a request that has ended may have left a reply.
//!
//! No other request may read from such a socket. Writing is harmless, so a socket whose messages
//! have no reply, as a log's, works on.

use std::cell::RefCell;

use php_sapi::connection::Stream;
use rustc_hash::FxHashMap;

use super::waiting::request;
use crate::scheduler::FiberId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leftover {
    /// This request has read a reply, but perhaps not all of it. Bytes that are waiting when
    /// another first writes will tell.
    Possible(FiberId),
    /// This request has not read the reply to its last write. Only it still may.
    Owed(FiberId),
    /// Another request has written since, and would take it for its own.
    Found,
}

thread_local! {
    static LEFTOVERS: RefCell<FxHashMap<Stream, Leftover>> = RefCell::default();
}

/// The running fiber has done with the socket.
pub(super) fn note(stream: Stream, is_owed: bool) {
    LEFTOVERS.with_borrow_mut(|all| {
        // Nothing reports the end of a stream.
        if all.len() == all.capacity() {
            all.retain(|stream, _| stream.is_open());
        }
        let leftover = all.entry(stream).or_insert(Leftover::Possible(request()));
        if is_owed && matches!(leftover, Leftover::Possible(_)) {
            *leftover = Leftover::Owed(request());
        }
    });
}

fn find(stream: Stream) -> Option<Leftover> {
    let leftover = LEFTOVERS.with_borrow(|all| all.get(&stream).copied())?;
    if !stream.has_history() {
        forget(stream);
        return None;
    }
    Some(leftover)
}

pub(super) fn before_write(stream: Stream) {
    let leftover = match find(stream) {
        Some(Leftover::Owed(last)) if last != request() => Leftover::Found,
        Some(Leftover::Possible(last)) if last != request() => match stream.has_unread() {
            true => Leftover::Found,
            false => Leftover::Possible(request()),
        },
        _ => return,
    };
    LEFTOVERS.with_borrow_mut(|all| all.insert(stream, leftover));
}

/// Whether a read could get another request's reply.
pub(super) fn forbids_read(stream: Stream) -> bool {
    match find(stream) {
        Some(Leftover::Owed(last)) => last != request(),
        leftover => leftover == Some(Leftover::Found),
    }
}

/// The socket has been read from or shut down.
pub(super) fn forget(stream: Stream) {
    LEFTOVERS.with_borrow_mut(|all| all.remove(&stream));
}

pub(super) fn forget_all() {
    LEFTOVERS.take();
}
