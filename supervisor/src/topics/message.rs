//! What a subscriber is sent: messages, and at last a reason to close.

use std::borrow::Cow;
use std::sync::OnceLock;

use bytes::Bytes;

/// About what a message takes in memory besides its text.
const OVERHEAD: usize = 128;

pub struct Message {
    /// The microsecond at which it was published, on whichever server. No two of a hub's own are
    /// equal.
    pub id: u64,
    pub topic: Box<str>,
    /// Valid UTF-8, unless it is binary.
    pub data: Bytes,
    pub is_binary: bool,
    /// As all event streams send it, once one has.
    pub as_event: OnceLock<Bytes>,
}

impl Message {
    /// What it counts against a backlog or the history.
    pub fn weight(&self) -> usize {
        self.data.len() + self.topic.len() + OVERHEAD
    }
}

/// The code and the reason of a WebSocket's close.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Closing {
    pub code: u16,
    pub reason: Cow<'static, str>,
}

impl Closing {
    pub const GOING_AWAY: Self = Self::new(1001, "The server is stopping");
    pub const MALFORMED: Self = Self::new(1002, "The frame is malformed");
    /// The connection has ended without a close frame. This one is never sent.
    pub const LOST: Self = Self::new(1006, "");
    pub const NOT_UTF8: Self = Self::new(1007, "The text is not valid UTF-8");
    pub const TOO_SLOW: Self = Self::new(1008, "Too many messages are waiting");
    pub const TOO_MANY_TOPICS: Self = Self::new(1008, "Too many topics");
    pub const REFUSED: Self = Self::new(1008, "The message was refused");
    pub const TOO_BIG: Self = Self::new(1009, "The message is too big");
    pub const FAILED: Self = Self::new(1011, "The message could not be handled");
    pub const OVERLOADED: Self = Self::new(1013, "The server is overloaded");
    /// Pusher clients stay away after the first of these, and reconnect at once after the second.
    pub const TERMINATED: Self = Self::new(4009, "The application has ended this connection");
    pub const NEW_CREDENTIALS: Self = Self::new(4200, "The credentials have changed");

    pub const fn new(code: u16, reason: &'static str) -> Self {
        let reason = Cow::Borrowed(reason);
        Self { code, reason }
    }
}
