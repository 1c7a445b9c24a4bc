//! The users on one presence channel, whichever servers hold their sockets.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::message::Message;
use super::news::Teller;
use super::pusher_event::protocol_event;

/// Each newcomer is sent the whole list.
const MAX_WEIGHT: usize = 2 << 20;
const USER_OVERHEAD: usize = 64;

#[derive(Clone)]
pub struct PresentUser {
    pub id: Arc<str>,
    pub info: Box<RawValue>,
}

struct Attendance {
    info: Box<RawValue>,
    sockets_here: u32,
    elsewhere: Vec<Teller>,
}

#[derive(Default)]
pub(super) struct Roster {
    users: BTreeMap<Arc<str>, Attendance>,
    weight: usize,
}

/// For the channel's sockets, if a user has come or gone.
pub(super) type Announcement = Option<Arc<Message>>;

fn weight(id: &str, info: &RawValue) -> usize {
    2 * id.len() + info.get().len() + USER_OVERHEAD
}

impl Roster {
    pub(super) fn ids(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.users.keys()
    }

    /// The users who have a socket on this server, with their information.
    pub(super) fn here(&self) -> impl Iterator<Item = (&str, &str)> {
        let here = self.users.iter().filter(|(_, it)| it.sockets_here > 0);
        here.map(|(id, it)| (&**id, it.info.get()))
    }

    pub(super) fn sockets_here(&self, id: &str) -> u32 {
        self.users.get(id).map_or(0, |it| it.sockets_here)
    }

    /// Several servers may each fill the last place at once, so their users get more room.
    pub(super) fn has_room(&self, user: &PresentUser, is_from_elsewhere: bool) -> bool {
        let limit = MAX_WEIGHT << u8::from(is_from_elsewhere);
        self.users.contains_key(&user.id) || self.weight + weight(&user.id, &user.info) <= limit
    }

    /// Adds a socket of this server's, or a teller's word. A user's first information stands.
    pub(super) fn add(
        &mut self,
        channel: &str,
        user: PresentUser,
        teller: Option<Teller>,
    ) -> Announcement {
        #[derive(Serialize)]
        struct Newcomer<'a> {
            user_id: &'a str,
            user_info: &'a RawValue,
        }
        let mut announcement = None;
        let attendance = self.users.entry(user.id).or_insert_with_key(|user_id| {
            let (event, user_info) = ("pusher_internal:member_added", &*user.info);
            let newcomer = Newcomer { user_id, user_info };
            announcement = Some(protocol_event(event, Some(channel), &newcomer));
            self.weight += weight(user_id, user_info);
            Attendance {
                info: user.info,
                sockets_here: 0,
                elsewhere: Vec::new(),
            }
        });
        match teller {
            None => attendance.sockets_here += 1,
            Some(teller) => {
                (attendance.elsewhere).retain(|it| it.server != teller.server);
                attendance.elsewhere.push(teller);
            }
        }
        announcement
    }

    /// Removes a socket of this server's, or all of another server's.
    pub(super) fn remove(&mut self, channel: &str, id: &str, server: Option<u64>) -> Announcement {
        let attendance = self.users.get_mut(id)?;
        match server {
            None => attendance.sockets_here -= 1,
            Some(server) => attendance.elsewhere.retain(|it| it.server != server),
        }
        if attendance.sockets_here > 0 || !attendance.elsewhere.is_empty() {
            return None;
        }
        self.weight -= weight(id, &attendance.info);
        self.users.remove(id);
        let (event, data) = ("pusher_internal:member_removed", json!({ "user_id": id }));
        Some(protocol_event(event, Some(channel), &data))
    }

    /// The users whom this server has named only in earlier rounds.
    pub(super) fn outdated_by(&self, teller: Teller) -> Vec<Arc<str>> {
        let is_outdated = |it: &Attendance| it.elsewhere.iter().any(|it| it.is_outdated_by(teller));
        let outdated = self.users.iter().filter(|(_, it)| is_outdated(it));
        outdated.map(|(id, _)| id.clone()).collect()
    }

    /// As a newcomer gets it.
    pub(super) fn list(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct UserList<'a> {
            count: usize,
            ids: Vec<&'a str>,
            hash: BTreeMap<&'a str, &'a RawValue>,
        }
        let list = UserList {
            count: self.users.len(),
            ids: self.ids().map(|id| &**id).collect(),
            hash: (self.users.iter().map(|(id, it)| (&**id, &*it.info))).collect(),
        };
        BTreeMap::from([("presence", list)])
    }
}
