//! What PHP orders of its site's topics, and what it is told of a WebSocket.

use serde::{Deserialize, Serialize, Serializer};

use crate::Violation;

pub const MAX_TOPIC_BYTES: usize = 256;
/// Of one connection.
pub const MAX_TOPICS: usize = 1000;
pub const MAX_CONTEXT_BYTES: usize = 16 * 1024;
/// What a close frame has room for.
pub const MAX_REASON_BYTES: usize = 123;

/// The most that an encoded [`TopicOrder`] takes besides a message's data.
pub const ORDER_OVERHEAD: usize = 512 * 1024;

/// An id can be told from a topic by its form alone, also once its connection has closed, and on
/// a server that does not hold it.
const ID_PREFIX: &str = "conn-";

pub fn connection_id(random: [u8; 16]) -> String {
    format!("{ID_PREFIX}{:032x}", u128::from_ne_bytes(random))
}

pub fn is_connection_id(topic: &str) -> bool {
    (topic.strip_prefix(ID_PREFIX))
        .is_some_and(|it| it.len() == 32 && it.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum TopicOrder<'a> {
    /// The running request is to become a WebSocket or an event stream.
    Open {
        connection: &'a str,
        topics: Vec<&'a str>,
        #[serde(serialize_with = "as_bytes")]
        context: &'a [u8],
        protocol: Option<&'a str>,
        /// An event stream's `Last-Event-ID`.
        resume_after: Option<u64>,
    },
    Publish {
        topic: &'a str,
        #[serde(serialize_with = "as_bytes")]
        data: &'a [u8],
        is_binary: bool,
    },
    Subscribe {
        connection: &'a str,
        topics: Vec<&'a str>,
    },
    Unsubscribe {
        connection: &'a str,
        topics: Vec<&'a str>,
    },
    Disconnect {
        connection: &'a str,
        code: u16,
        reason: &'a str,
    },
}

/// A slice would otherwise be written byte by byte.
fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), String> {
    holds.then_some(()).ok_or_else(problem)
}

fn check_names(names: &[&str]) -> Result<(), String> {
    require(names.len() <= MAX_TOPICS, || {
        format!("A connection can have at most {MAX_TOPICS} topics")
    })?;
    let fits = |name: &&str| (1..=MAX_TOPIC_BYTES).contains(&name.len());
    require(names.iter().all(fits), || {
        format!("A topic or a connection's id must have 1 to {MAX_TOPIC_BYTES} bytes")
    })
}

impl<'a> TopicOrder<'a> {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::with_capacity(256)).expect("a vector takes anything")
    }

    /// The result has passed `check`.
    pub fn decode(bytes: &'a [u8], max_message_bytes: usize) -> Result<Self, String> {
        let order: Self = postcard::from_bytes(bytes).map_err(|_| "The order is malformed")?;
        order.check(max_message_bytes).map(|()| order)
    }

    /// The error is for the script that has given the order.
    pub fn check(&self, max_message_bytes: usize) -> Result<(), String> {
        match self {
            Self::Open {
                connection,
                topics,
                context,
                ..
            } => {
                require(context.len() <= MAX_CONTEXT_BYTES, || {
                    format!("The context can have at most {MAX_CONTEXT_BYTES} bytes")
                })?;
                check_names(&[connection]).and(check_names(topics))
            }
            Self::Publish {
                topic,
                data,
                is_binary,
            } => {
                require(data.len() <= max_message_bytes, || {
                    let len = data.len();
                    format!(
                        "The message has {len} bytes, and REALTIME_MAX_MESSAGE_BYTES is {max_message_bytes}"
                    )
                })?;
                require(*is_binary || str::from_utf8(data).is_ok(), || {
                    "A message must be valid UTF-8, unless it is published as binary".into()
                })?;
                check_names(&[topic])
            }
            Self::Subscribe { connection, topics } | Self::Unsubscribe { connection, topics } => {
                check_names(&[connection]).and(check_names(topics))
            }
            Self::Disconnect {
                connection,
                code,
                reason,
            } => {
                // RFC 6455, section 7.4. The others may not be sent.
                require(
                    matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999),
                    || {
                        "A close code must be from 1000 to 1003, 1007 to 1014, or 3000 to 4999"
                            .into()
                    },
                )?;
                require(reason.len() <= MAX_REASON_BYTES, || {
                    format!("The reason can have at most {MAX_REASON_BYTES} bytes")
                })?;
                check_names(&[connection])
            }
        }
    }
}

/// What a request has to do with a WebSocket. An event's data is the request's body.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SocketRequest<'a> {
    Upgrade,
    Event {
        kind: SocketEvent,
        connection: &'a str,
        #[serde(serialize_with = "as_bytes")]
        context: &'a [u8],
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SocketEvent {
    Message { is_binary: bool },
    Close { code: u16 },
}

impl<'a> SocketRequest<'a> {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::with_capacity(64)).expect("a vector takes anything")
    }

    /// `None` for an ordinary request, whose field is empty.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// Joins the frames in which a long order arrives.
#[derive(Default)]
pub struct OrderPieces(Vec<u8>);

impl OrderPieces {
    /// Returns the encoded order with its last piece.
    pub fn add(
        &mut self,
        piece: Vec<u8>,
        last: bool,
        max_message_bytes: usize,
    ) -> Result<Option<Vec<u8>>, Violation> {
        match self.0.len() {
            0 => self.0 = piece,
            len if len + piece.len() <= max_message_bytes + ORDER_OVERHEAD => self.0.extend(piece),
            _ => return Err(Violation::Sequence("an order is over its limit")),
        }
        Ok(last.then(|| std::mem::take(&mut self.0)))
    }
}
