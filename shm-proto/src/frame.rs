//! What a worker sends through its ring.

use crate::Violation;
use crate::queue::Ticket;
use crate::wire::{Pairs, Reader};

/// The most body bytes in one frame.
pub const MAX_CHUNK: usize = 128 * 1024;

/// The most bytes of encoded response head.
pub const MAX_HEAD: usize = 256 * 1024;

/// The most frames of early hints for one request, and the most bytes in each.
pub const MAX_HINTS: u8 = 8;
pub const MAX_HINTS_HEAD: usize = 32 * 1024;

/// How far, in [`cost`], a response may run ahead of what the supervisor has granted.
pub const WINDOW: u64 = 1024 * 1024;

/// A chunk's share of the window. The minimum caps a response at 64 queued chunks.
pub fn cost(body_len: usize) -> u64 {
    match body_len {
        0 => 0,
        len => (len as u64).max(WINDOW / 64),
    }
}

pub(crate) const HEADER_LEN: usize = 20;

/// How far a response has come with this frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// More follows, and this may be held back.
    More,
    /// More follows, and the client should have this now.
    Flush,
    /// The response is whole, but the script goes on.
    Answered,
    /// The script has ended, and so has the response.
    Done,
    /// The script has ended without a whole response. The status says why.
    Broken,
    /// The response has not begun. This frame holds only the head of a 103.
    Hints,
}

impl Progress {
    /// Whether more output follows.
    pub fn goes_on(self) -> bool {
        matches!(self, Self::More | Self::Flush | Self::Hints)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// With `Progress::Broken`, one below 200 is the `errno` for a script that cannot be opened.
    Code(u16),
    /// The script ran out of time, which a 504 of its own making would not say.
    TimedOut,
    /// The script has had a fatal error, so its output may be only a part.
    Failed(u16),
}

impl Status {
    pub fn code(self) -> u16 {
        match self {
            Self::Code(code) | Self::Failed(code) => code,
            Self::TimedOut => 504,
        }
    }
}

const PROGRESS: [Progress; 6] = [
    Progress::More,
    Progress::Flush,
    Progress::Answered,
    Progress::Done,
    Progress::Broken,
    Progress::Hints,
];
const READ_BODY: u8 = 16;
const NOTICE: u8 = 17;
const SPANS_FOLLOW: u8 = 24;
const MORE_SPANS: u8 = 25;
const LAST_SPANS: u8 = 26;
const MORE_ORDER: u8 = 32;
const LAST_ORDER: u8 = 33;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame {
    Output(Output),
    /// Asks for the request's body from `offset` on, through the body window.
    ReadBody {
        ticket: Ticket,
        offset: u64,
    },
    /// An encoded [`crate::notice::Notice`].
    Notice(Vec<u8>),
    /// The request's spans will follow its last output, when its ticket is no longer valid.
    SpansFollow(Ticket),
    /// A piece of an encoded [`crate::spans::SpanTree`].
    Spans {
        piece: Vec<u8>,
        last: bool,
    },
    /// A piece of an encoded [`crate::realtime::TopicOrder`]. Only `Open` needs the ticket.
    TopicOrder {
        ticket: Ticket,
        piece: Vec<u8>,
        last: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub ticket: Ticket,
    pub progress: Progress,
    /// Repeated in every frame: a failure may still change it while nothing has been sent.
    pub status: Status,
    /// The length of the [`ResponseHead`] that starts `payload`. Only hints and the first frame after
    /// them have one.
    pub head_len: usize,
    pub payload: Vec<u8>,
}

/// A field with the status as the script worded it, or an empty one, followed by name and value fields.
pub struct ResponseHead<'a> {
    pub status_text: &'a [u8],
    pub headers: Pairs<'a>,
}

impl<'a> ResponseHead<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Violation> {
        let mut reader = Reader(bytes);
        Ok(Self {
            status_text: reader.field()?,
            headers: Pairs::parse(reader.0)?,
        })
    }
}

/// The fixed-size start of every frame.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub(crate) payload_len: usize,
    head_len: usize,
    ticket: Ticket,
    status: Status,
    kind: u8,
}

impl Header {
    pub(crate) fn output(
        ticket: Ticket,
        progress: Progress,
        status: Status,
        head_len: usize,
    ) -> Self {
        Self {
            head_len,
            status,
            ..Self::plain(progress as u8, ticket)
        }
    }

    pub(crate) fn read_body(ticket: Ticket) -> Self {
        Self::plain(READ_BODY, ticket)
    }

    pub(crate) fn notice() -> Self {
        Self::plain(NOTICE, Ticket(0))
    }

    pub(crate) fn spans_follow(ticket: Ticket) -> Self {
        Self::plain(SPANS_FOLLOW, ticket)
    }

    pub(crate) fn spans(last: bool) -> Self {
        Self::plain(if last { LAST_SPANS } else { MORE_SPANS }, Ticket(0))
    }

    pub(crate) fn topic_order(ticket: Ticket, last: bool) -> Self {
        Self::plain(if last { LAST_ORDER } else { MORE_ORDER }, ticket)
    }

    fn plain(kind: u8, ticket: Ticket) -> Self {
        Self {
            payload_len: 0,
            head_len: 0,
            ticket,
            status: Status::Code(0),
            kind,
        }
    }

    pub(crate) fn encode(&self) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        bytes[..4].copy_from_slice(&(self.payload_len as u32).to_ne_bytes());
        bytes[4..8].copy_from_slice(&(self.head_len as u32).to_ne_bytes());
        bytes[8..16].copy_from_slice(&self.ticket.0.to_ne_bytes());
        bytes[16..18].copy_from_slice(&self.status.code().to_ne_bytes());
        bytes[18] = match self.status {
            Status::Code(_) => 0,
            Status::TimedOut => 1,
            Status::Failed(_) => 2,
        };
        bytes[19] = self.kind;
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Violation> {
        let mut reader = Reader(bytes);
        let header = Self {
            payload_len: u32::from_ne_bytes(reader.array()?) as usize,
            head_len: u32::from_ne_bytes(reader.array()?) as usize,
            ticket: Ticket(u64::from_ne_bytes(reader.array()?)),
            status: match (reader.array()?, reader.array()?) {
                (code, [0]) => Status::Code(u16::from_ne_bytes(code)),
                (code, [2]) => Status::Failed(u16::from_ne_bytes(code)),
                _ => Status::TimedOut,
            },
            kind: u8::from_ne_bytes(reader.array()?),
        };
        let body_len = header.payload_len.checked_sub(header.head_len);
        if body_len.ok_or(Violation::Truncated)? > MAX_CHUNK || header.head_len > MAX_HEAD {
            return Err(Violation::FrameLength(header.payload_len));
        }
        Ok(header)
    }

    pub(crate) fn into_frame(self, payload: Vec<u8>) -> Result<Frame, Violation> {
        let ticket = self.ticket;
        Ok(match self.kind {
            READ_BODY => Frame::ReadBody {
                ticket,
                offset: u64::from_ne_bytes(Reader(&payload).array()?),
            },
            NOTICE => Frame::Notice(payload),
            SPANS_FOLLOW => Frame::SpansFollow(ticket),
            MORE_SPANS | LAST_SPANS => Frame::Spans {
                piece: payload,
                last: self.kind == LAST_SPANS,
            },
            MORE_ORDER | LAST_ORDER => Frame::TopicOrder {
                ticket,
                piece: payload,
                last: self.kind == LAST_ORDER,
            },
            kind => Frame::Output(Output {
                ticket,
                progress: *PROGRESS
                    .get(kind as usize)
                    .ok_or(Violation::FrameKind(kind))?,
                status: self.status,
                head_len: self.head_len,
                payload,
            }),
        })
    }
}
