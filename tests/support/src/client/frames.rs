//! HTTP/2 frame by frame, for the misbehaviour that no real client can be talked into.

use std::io::{ErrorKind, Read, Write};

use super::{Connection, Endpoint};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    pub const HEADERS: u8 = 1;
    pub const RST_STREAM: u8 = 3;
    pub const SETTINGS: u8 = 4;
    pub const PING: u8 = 6;

    pub const REFUSED_STREAM: u32 = 7;
    pub const CANCEL: u32 = 8;

    const END_STREAM: u8 = 1;
    const END_HEADERS: u8 = 4;

    /// A complete GET.
    pub fn get(stream: u32, path: &str) -> Self {
        let mut head = Self::head(stream, "GET", path);
        head.flags |= Self::END_STREAM;
        head
    }

    /// The head of a request whose body is still to come.
    pub fn head(stream: u32, method: &str, path: &str) -> Self {
        let mut payload = Vec::new();
        for (name, value) in [
            (":method", method),
            (":scheme", "http"),
            (":authority", "localhost"),
            (":path", path),
        ] {
            // An HPACK literal that is neither indexed nor Huffman-coded.
            payload.push(0);
            for text in [name, value] {
                assert!(text.len() < 127, "the length must fit in one byte");
                payload.push(text.len() as u8);
                payload.extend(text.as_bytes());
            }
        }
        Self {
            kind: Self::HEADERS,
            flags: Self::END_HEADERS,
            stream,
            payload,
        }
    }

    pub fn reset(stream: u32, code: u32) -> Self {
        Self {
            kind: Self::RST_STREAM,
            flags: 0,
            stream,
            payload: code.to_be_bytes().into(),
        }
    }

    fn encode(&self) -> Vec<u8> {
        let length = (self.payload.len() as u32).to_be_bytes();
        [
            &length[1..],
            &[self.kind, self.flags],
            &self.stream.to_be_bytes(),
            &self.payload,
        ]
        .concat()
    }
}

/// A prior-knowledge connection that acknowledges nothing and never opens its window.
pub struct FrameConnection(Connection);

impl FrameConnection {
    pub fn open(server: &impl Endpoint) -> Self {
        let settings = Frame {
            kind: Frame::SETTINGS,
            flags: 0,
            stream: 0,
            payload: Vec::new(),
        };
        let mut connection = server.connect();
        connection
            .send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            .send(settings.encode());
        Self(connection)
    }

    /// Sends the frames in one write. False if the server has closed the connection.
    pub fn send(&mut self, frames: impl IntoIterator<Item = Frame>) -> bool {
        let bytes: Vec<u8> = frames
            .into_iter()
            .flat_map(|frame| frame.encode())
            .collect();
        self.0.socket().write_all(&bytes).is_ok()
    }
}

/// The frames that the server sends, until it closes the connection.
impl Iterator for FrameConnection {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let read = |length: usize| {
            let mut bytes = vec![0; length];
            match self
                .0
                .socket()
                .read_exact(&mut bytes)
                .map_err(|error| error.kind())
            {
                Ok(()) => Some(bytes),
                Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => None,
                Err(kind) => panic!("the connection stayed open and silent: {kind}"),
            }
        };
        let head = read(9)?;
        Some(Frame {
            kind: head[3],
            flags: head[4],
            stream: u32::from_be_bytes([head[5], head[6], head[7], head[8]]),
            payload: read(u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize)?,
        })
    }
}
