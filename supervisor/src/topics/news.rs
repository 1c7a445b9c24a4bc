//! What one server tells the others about a site.

use serde::{Deserialize, Serialize};
use shm_proto::realtime::TopicOrder;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum News<'a> {
    /// A message, or an order for a connection that the sender does not hold.
    Order {
        #[serde(borrow)]
        order: TopicOrder<'a>,
        /// A message keeps it on every server.
        id: u64,
        /// The Pusher socket that does not get the message.
        except: Option<&'a str>,
    },
    /// The sender has had to leave some orders out.
    Missed,
    /// A user's first socket on the sender has joined. Without `info`, the last has left.
    Member {
        channel: &'a str,
        user: &'a str,
        info: Option<&'a str>,
    },
    /// How many of the sender's sockets subscribe to a channel.
    Sockets {
        channel: &'a str,
        count: u32,
    },
    Terminate {
        user: &'a str,
    },
    /// No tag stands for every page.
    PurgeTags(#[serde(borrow)] Vec<&'a [u8]>),
    PurgeTargets(#[serde(borrow)] Vec<&'a [u8]>),
}

/// Who has told something. A server tells all about its channels afresh in each round, and what it
/// has told only in earlier rounds is then void.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Teller {
    pub server: u64,
    pub round: u64,
}

impl Teller {
    pub(super) fn is_outdated_by(self, newer: Self) -> bool {
        self.server == newer.server && self.round < newer.round
    }
}
