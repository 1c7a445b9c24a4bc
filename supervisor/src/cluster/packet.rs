//! What one Redis message holds: a heading, and then pairs of a site's name and its news.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::topics::{News, Teller};

/// Changes with the encoding of anything in a packet.
const VERSION: u8 = 1;

/// Each server sends a packet at least this often.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);

/// After this, a silent server or Redis counts as gone.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Purpose {
    News,
    /// The others are to tell all about their channels again.
    Ask,
    /// The sender has told all about its channels in this round.
    RoundEnd,
    /// The sender stops, and has nothing left to tell.
    Farewell,
}

pub(super) fn encode(teller: Teller, purpose: Purpose, news: &[u8]) -> Vec<u8> {
    let heading = postcard::to_extend(&(VERSION, teller, purpose), Vec::new());
    [&heading.expect("a vector takes anything"), news].concat()
}

/// With the encoded news.
pub(super) fn decode(packet: &[u8]) -> Option<(Teller, Purpose, &[u8])> {
    match postcard::take_from_bytes(packet) {
        Ok(((VERSION, teller, purpose), news)) => Some((teller, purpose, news)),
        _ => None,
    }
}

pub(super) fn take_news<'a>(encoded: &mut &'a [u8]) -> Option<(&'a str, News<'a>)> {
    let (item, rest) = postcard::take_from_bytes(encoded).ok()?;
    *encoded = rest;
    Some(item)
}
