//! Channels: a list of blobs.

use super::blob::ITEM_LINKS;
use super::entry::{ITEMS, LIMIT, STATE, TALLY};
use super::list::List;
use super::{Address, Entry, Heap, Hold, Kind, Line, Loaded, Refusal, Result, Stored, Transaction};

/// What a slot counts for against `max_channel_bytes`.
const SLOT_BYTES: u64 = 32;

// Words of the tally.
pub(super) const SENT: u64 = 0;
pub(super) const DROPPED: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sent {
    Queued,
    Full,
    Closed,
}

#[derive(Debug)]
pub enum Received {
    Item(Loaded),
    Empty,
    Closed,
}

pub(super) fn items(channel: Address) -> List {
    List {
        head: channel + ITEMS,
        links: ITEM_LINKS,
    }
}

impl Heap {
    pub fn item_count(&self, channel: Entry) -> u64 {
        items(channel.at).len(self)
    }

    pub fn is_closed(&self, channel: Entry) -> bool {
        self.get(channel.at + STATE) != 0 || self.is_stopping()
    }

    pub fn count_unsent(&self, channel: Entry, items: u64) {
        self.count(self.get(channel.at + TALLY) + DROPPED, items);
    }

    pub(super) fn channel_openings(&self, channel: Address, line: Line) -> u64 {
        match line {
            _ if self.is_closed(self.entry_at(channel)) => u64::MAX,
            Line::Takers => items(channel).len(self),
            Line::Senders => (self.get(channel + LIMIT)).saturating_sub(items(channel).len(self)),
        }
    }
}

impl Transaction<'_> {
    pub fn create_channel(&mut self, capacity: u64) -> Result<Hold> {
        let most = (self.settings.max_channel_bytes / SLOT_BYTES).max(1);
        if capacity > most {
            return Err(Refusal::ChannelCapacity(most));
        }
        let (at, hold) = self.create(Kind::Channel, capacity)?;
        self.create_tally(at, DROPPED + 1)?;
        Ok(hold)
    }

    pub fn send(&mut self, channel: Entry, item: &Stored) -> Result<Sent> {
        if self.is_closed(channel) {
            return Ok(Sent::Closed);
        } else if self.item_count(channel) >= self.limit(channel) {
            return Ok(Sent::Full);
        }
        let blob = self.new_blob(channel.at, &[], item)?;
        items(channel.at).push(self, blob);
        self.add(self.get(channel.at + TALLY) + SENT, 1);
        self.rouse(channel.at);
        Ok(Sent::Queued)
    }

    pub fn receive(&mut self, channel: Entry) -> Result<Received> {
        let Some(blob) = self.take_item(channel.at) else {
            return Ok(match self.is_closed(channel) {
                true => Received::Closed,
                false => Received::Empty,
            });
        };
        let item = self.load(blob)?;
        self.drop_blob(channel.at, blob);
        self.rouse(channel.at);
        Ok(Received::Item(item))
    }

    /// Makes an item the next one again, even if the channel has been filled or closed since.
    pub fn put_back(&mut self, channel: Entry, item: &Stored) -> Result<()> {
        let blob = self.new_blob(channel.at, &[], item)?;
        items(channel.at).push(self, blob);
        // In a circular list, the last is just before the first.
        self.set(items(channel.at).head, blob);
        self.rouse(channel.at);
        Ok(())
    }

    /// Returns whether it was open.
    pub fn close(&mut self, channel: Entry) -> bool {
        let was_open = !self.is_closed(channel);
        self.set(channel.at + STATE, 1);
        self.rouse(channel.at);
        was_open
    }

    pub(super) fn take_item(&mut self, channel: Address) -> Option<Address> {
        let blob = items(channel).first(self)?;
        items(channel).remove(self, blob);
        Some(blob)
    }
}
