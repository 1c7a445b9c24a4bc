//! Sockets on which a request that has ended may have left a reply.
//!
//! Some messages have no reply, so an unanswered write proves nothing. Bytes that are waiting when
//! another request first writes do: whatever is read next is no reply to that write.

use std::cell::RefCell;

use php_sapi::connection::Stream;
use rustc_hash::FxHashMap;

use super::turn::request;
use crate::scheduler::TaskId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leftover {
    /// With the request that has last used the socket.
    Possible(TaskId),
    Found,
}

thread_local! {
    static LEFTOVERS: RefCell<FxHashMap<Stream, Leftover>> = RefCell::default();
}

pub(super) fn suspect(stream: Stream) {
    LEFTOVERS.with_borrow_mut(|all| {
        // Nothing reports the end of a stream.
        if all.len() == all.capacity() {
            all.retain(|stream, _| stream.is_open());
        }
        all.entry(stream).or_insert(Leftover::Possible(request()));
    });
}

pub(super) fn before_write(stream: Stream) {
    LEFTOVERS.with_borrow_mut(|all| {
        if let Some(leftover) = all.get_mut(&stream)
            && matches!(*leftover, Leftover::Possible(last) if last != request())
        {
            *leftover = match stream.has_unread() {
                true => Leftover::Found,
                false => Leftover::Possible(request()),
            };
        }
    });
}

/// Call it before each read. Returns whether that would get another request's reply.
pub(super) fn take(stream: Stream) -> bool {
    LEFTOVERS.with_borrow_mut(|all| all.remove(&stream)) == Some(Leftover::Found)
}

pub(super) fn forget_all() {
    LEFTOVERS.take();
}
