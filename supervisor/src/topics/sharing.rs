//! What a hub hears from the other servers, and what it tells them again on request.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::channel::Channel;
use super::channels::Channels;
use super::hub::Hub;
use super::message::Closing;
use super::news::{News, Teller};
use super::pusher_event::{ChannelKind, MAX_USER_BYTES, MAX_USER_ID_BYTES};
use super::roster::PresentUser;

/// Of one site on all servers.
const MAX_CHANNELS: usize = 1 << 20;

/// A Pusher event can be a little longer than the request that has brought it.
const ENVELOPE: usize = 1024;

impl Channels {
    fn admit(&mut self, name: &str) -> Option<&mut Channel> {
        ChannelKind::of(name)?;
        (self.by_name.len() < MAX_CHANNELS || self.by_name.contains_key(name))
            .then(|| self.by_name.entry(name.into()).or_default())
    }
}

impl Hub {
    /// `None` if it is malformed or over a limit. Purges are not a hub's business.
    pub fn hear(&self, news: &News, teller: Teller) -> Option<()> {
        let mut topics = self.topics.lock();
        let (by, limit) = (topics.delivery, topics.max_message_bytes + ENVELOPE);
        let channels = &mut topics.channels;
        match *news {
            News::Order {
                ref order,
                id,
                except,
            } => {
                drop(topics);
                order.check(limit).ok()?;
                self.carry_out(order, except, Some(id));
            }
            News::Missed => topics.history.note_gap(),
            News::Member {
                channel: name,
                user,
                info: Some(info),
            } => {
                let is_sound = ChannelKind::of(name)? == ChannelKind::Presence
                    && (1..=MAX_USER_ID_BYTES).contains(&user.len())
                    && info.len() <= MAX_USER_BYTES;
                let info = RawValue::from_string(is_sound.then(|| info.into())?).ok()?;
                let id = user.into();
                let user = PresentUser { id, info };
                let channel =
                    (channels.admit(name)).filter(|it| it.roster.has_room(&user, true))?;
                let announcement = channel.roster.add(name, user, Some(teller));
                channel.announce(announcement, by);
            }
            News::Member {
                channel: name,
                user,
                info: None,
            } => {
                if let Some(channel) = channels.by_name.get_mut(name) {
                    let announcement = channel.roster.remove(name, user, Some(teller.server));
                    channel.announce(announcement, by);
                    channels.drop_if_empty(name);
                }
            }
            News::Sockets { channel, count } => {
                let elsewhere = &mut channels.admit(channel)?.elsewhere;
                elsewhere.retain(|it| it.0.server != teller.server);
                elsewhere.extend((count > 0).then_some((teller, count)));
                channels.drop_if_empty(channel);
            }
            News::Terminate { user } => channels.dismiss(Some(user), Closing::TERMINATED, by),
            News::PurgeTags(_) | News::PurgeTargets(_) => {}
        }
        Some(())
    }

    /// Drops what that server has told only in earlier rounds.
    pub fn forget_before(&self, teller: Teller) {
        let topics = &mut *self.topics.lock();
        topics.channels.by_name.retain(|name, channel| {
            channel.elsewhere.retain(|it| !it.0.is_outdated_by(teller));
            for user in channel.roster.outdated_by(teller) {
                let announcement = channel.roster.remove(name, &user, Some(teller.server));
                channel.announce(announcement, topics.delivery);
            }
            !channel.is_empty()
        });
    }

    /// Messages of other servers may be missing up to now.
    pub fn note_gap(&self) {
        self.topics.lock().history.note_gap();
    }

    /// The channels whose count has changed, and with `all` every other that has a socket here.
    pub fn channels_to_tell(&self, all: bool) -> Vec<Arc<str>> {
        let channels = &self.topics.lock().channels;
        let mut names = Vec::from_iter(channels.untold.keys().cloned());
        if all {
            let used = channels
                .by_name
                .iter()
                .filter(|it| !it.1.sockets.is_empty());
            let others = used.filter(|it| !channels.untold.contains_key(it.0));
            names.extend(others.map(|it| it.0.clone()));
        }
        names
    }

    /// Tells its count, and with `all` its users too.
    pub fn tell_channel(&self, name: &str, all: bool) {
        let channels = &mut self.topics.lock().channels;
        channels.untold.remove(name);
        let channel = channels.by_name.get(name);
        self.tell_others(&News::Sockets {
            channel: name,
            count: channel.map_or(0, |it| it.sockets.len() as u32),
        });
        for (user, info) in (channel.filter(|_| all).into_iter()).flat_map(|it| it.roster.here()) {
            channels.tell_member(name, user, Some(info));
        }
    }
}
