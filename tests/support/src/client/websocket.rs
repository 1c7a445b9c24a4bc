//! A WebSocket client, whose framing is another library's than the server's.

use std::io::ErrorKind;
use std::time::Instant;

use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Error, Message};

use super::{Connection, Endpoint, Response};
use crate::wait::PATIENCE;

/// With the key of RFC 6455's example.
pub const UPGRADE_HEADERS: [&str; 4] = [
    "Connection: keep-alive, Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
];

/// A client's frame header, with a mask that changes nothing.
pub fn client_header(flags: u8, len: u64) -> Vec<u8> {
    let length = match len {
        ..126 => vec![0x80 | len as u8],
        126..65_536 => [&[0xfe], &(len as u16).to_be_bytes()[..]].concat(),
        _ => [&[0xff], &len.to_be_bytes()[..]].concat(),
    };
    [&[flags], &length[..], &[0; 4]].concat()
}

pub fn client_frame(flags: u8, payload: &[u8]) -> Vec<u8> {
    [&client_header(flags, payload.len() as u64), payload].concat()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Received {
    Text(String),
    Binary(Vec<u8>),
    /// The code is 1005 for a close frame without one, and 1006 without a close frame.
    Closed(u16, String),
}

pub struct WebSocket {
    socket: tungstenite::WebSocket<Connection>,
    /// The 101.
    pub head: Response,
}

impl WebSocket {
    #[track_caller]
    pub fn open(server: &dyn Endpoint, target: &str) -> Self {
        Self::try_open(server, target, &[]).expect("the server accepts the WebSocket")
    }

    /// The error is the answer that has refused it. `Host` is the server's address, unless given.
    #[track_caller]
    pub fn try_open(
        server: &dyn Endpoint,
        target: &str,
        headers: &[&str],
    ) -> Result<Self, Response> {
        let host = format!("Host: {}", server.addr());
        let host = Some(&*host).filter(|_| !headers.iter().any(|it| it.starts_with("Host:")));
        let lines = (headers.iter().copied()).chain(host).chain(UPGRADE_HEADERS);
        let lines: String = lines.map(|line| format!("{line}\r\n")).collect();
        let mut connection = server.connect();
        let head =
            (connection.send(format!("GET {target} HTTP/1.1\r\n{lines}\r\n"))).read_response();
        if head.status != 101 {
            return Err(head);
        }
        let config = WebSocketConfig::default().read_buffer_size(4096);
        Ok(Self {
            socket: tungstenite::WebSocket::from_raw_socket(connection, Role::Client, Some(config)),
            head: head.assert_header("sec-websocket-accept", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="),
        })
    }

    /// For bytes that are no proper frames.
    pub fn connection(&mut self) -> &mut Connection {
        self.socket.get_mut()
    }

    #[track_caller]
    pub fn send(&mut self, text: &str) -> &mut Self {
        self.socket
            .send(Message::text(text))
            .expect("the server reads");
        self
    }

    #[track_caller]
    pub fn send_binary(&mut self, data: &[u8]) -> &mut Self {
        (self.socket.send(Message::binary(data.to_vec()))).expect("the server reads");
        self
    }

    /// Sends a close frame, and waits for the server's.
    #[track_caller]
    pub fn close(mut self, code: u16, reason: &str) {
        let (code, reason) = (code.into(), reason.into());
        self.socket
            .close(Some(CloseFrame { code, reason }))
            .unwrap();
        assert_eq!(self.wait_for_close(), u16::from(code));
    }

    /// Answers pings and a close frame on the way.
    #[track_caller]
    pub fn receive(&mut self) -> Received {
        let began = Instant::now();
        loop {
            // Each ping would start the socket's own time limit afresh.
            assert!(
                began.elapsed() < 2 * PATIENCE,
                "the server sends only pings"
            );
            return match self.socket.read() {
                Ok(Message::Text(text)) => Received::Text(text.as_str().into()),
                Ok(Message::Binary(data)) => Received::Binary(data.into()),
                Ok(Message::Close(frame)) => {
                    let _ = self.socket.flush();
                    frame.map_or(Received::Closed(1005, String::new()), |it| {
                        Received::Closed(it.code.into(), it.reason.as_str().into())
                    })
                }
                Ok(_) => continue,
                Err(Error::Io(error)) if error.kind() == ErrorKind::Interrupted => continue,
                Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => {
                    panic!("the server sends nothing")
                }
                Err(_) => Received::Closed(1006, String::new()),
            };
        }
    }

    /// The next message, which must be text.
    #[track_caller]
    pub fn text(&mut self) -> String {
        match self.receive() {
            Received::Text(text) => text,
            other => panic!("{other:?} is no text"),
        }
    }

    /// Skips any messages, and returns the code.
    #[track_caller]
    pub fn wait_for_close(&mut self) -> u16 {
        loop {
            if let Received::Closed(code, _) = self.receive() {
                return code;
            }
        }
    }
}
