//! One Pusher channel: its sockets on this server, and what is known of the other servers'.

use std::sync::Arc;

use super::inbox::{Deliverer, Subscribers};
use super::message::Message;
use super::news::Teller;
use super::roster::{Announcement, Roster};

#[derive(Default)]
pub(super) struct Channel {
    /// By their socket id.
    pub(super) sockets: Subscribers,
    /// The number of sockets on each other server that has some.
    pub(super) elsewhere: Vec<(Teller, u32)>,
    pub(super) roster: Roster,
}

/// A channel's use on all servers together.
#[derive(Clone, Copy, Default)]
pub struct Occupancy {
    pub sockets: usize,
    pub users: usize,
}

impl Channel {
    pub(super) fn is_empty(&self) -> bool {
        self.occupancy().sockets == 0
    }

    pub(super) fn occupancy(&self) -> Occupancy {
        let elsewhere: usize = self.elsewhere.iter().map(|it| it.1 as usize).sum();
        let users = self.roster.ids().len();
        // Users are told at once, and counts later.
        let sockets = users.max(self.sockets.len() + elsewhere);
        Occupancy { sockets, users }
    }

    /// Returns the number of recipients.
    pub(super) fn send(
        &self,
        message: &Arc<Message>,
        except: Option<&str>,
        by: Deliverer,
    ) -> usize {
        let recipients = self.sockets.iter().filter(|(id, _)| Some(&***id) != except);
        recipients.map(|(_, inbox)| by.push(inbox, message)).count()
    }

    pub(super) fn announce(&self, announcement: Announcement, by: Deliverer) {
        if let Some(message) = announcement {
            self.send(&message, None, by);
        }
    }
}
