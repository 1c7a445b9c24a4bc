//! Messages that show whether they are whole, and from which site they come.

use tokio_tungstenite::tungstenite::{Error, Message};

use crate::order::draw_size;
use crate::pattern::Token;
use crate::verdict::excerpt;

/// Beyond the size from which the server counts a message's memory, and small enough that all
/// which are under way fit into what it keeps for event streams.
const LARGEST: usize = 40_000;

#[derive(Debug)]
pub enum Heard {
    Broadcast(Token),
    Echo(Token),
    Closed(u16),
    /// A ping.
    Nothing,
}

fn is_binary(token: Token) -> bool {
    token.0.is_multiple_of(4)
}

fn text(token: Token) -> Vec<u8> {
    token.text(16 + draw_size(&mut fastrand::Rng::with_seed(token.0), LARGEST))
}

pub fn of(token: Token) -> Message {
    match is_binary(token) {
        true => Message::binary(text(token)),
        false => Message::text(String::from_utf8(text(token)).unwrap()),
    }
}

pub fn read(site: usize, next: Option<Result<Message, Error>>) -> Result<Heard, String> {
    match next {
        Some(Ok(Message::Text(data))) => parse(site, data.as_bytes(), false),
        Some(Ok(Message::Binary(data))) => parse(site, &data, true),
        Some(Ok(Message::Close(Some(frame)))) => Ok(Heard::Closed(frame.code.into())),
        Some(Ok(Message::Ping(_))) => Ok(Heard::Nothing),
        other => Err(format!("it ended with {other:?}")),
    }
}

/// The script puts `B` or `E`, and its site's number, before what it was sent.
pub fn parse(site: usize, data: &[u8], came_as_binary: bool) -> Result<Heard, String> {
    let heard = || {
        let (kind, rest) = data.split_first()?;
        let rest = rest.strip_prefix(format!("{site} ").as_bytes())?;
        let token = Token::parse(str::from_utf8(rest.get(..16)?).ok()?)?;
        (rest == text(token) && came_as_binary == is_binary(token)).then_some(())?;
        match kind {
            b'B' => Some(Heard::Broadcast(token)),
            b'E' => Some(Heard::Echo(token)),
            _ => None,
        }
    };
    heard().ok_or_else(|| format!("a wrong message of {}: {}", data.len(), excerpt(data, 0)))
}
