//! HTTP/3 stream by stream, for the misbehaviour that no real client can be talked into.

use std::net::SocketAddr;
use std::sync::LazyLock;

use quic_client::{
    CONTROL_PREFACE, DATA, GOAWAY, HEADERS, frame, request, take_frame, take_integer,
};
use quinn::{ClientConfig, ConnectionError, ReadError, RecvStream, SendStream};
use tokio::runtime::{Builder, Runtime};

use super::Response;
use crate::Server;
use crate::wait::PATIENCE;

const NO_ERROR: u32 = 0x100;
const REQUEST_CANCELLED: u32 = 0x10c;

/// It has a thread of its own, so connections stay alive while a test does something else.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    (Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build())
    .unwrap()
});

/// Runs what a test does with quinn itself.
#[track_caller]
pub fn within_patience<T>(work: impl Future<Output = T>) -> T {
    let outcome = RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await });
    outcome.expect("the server kept a QUIC client waiting")
}

/// Dropping it closes it.
pub struct QuicConnection {
    pub quic: quinn::Connection,
    pub endpoint: quinn::Endpoint,
    control: Option<SendStream>,
}

impl QuicConnection {
    /// One that has sent its settings.
    #[track_caller]
    pub fn open(server: &Server) -> Self {
        Self::open_at(server.http3_addr())
    }

    #[track_caller]
    pub fn open_at(address: SocketAddr) -> Self {
        let mut connection = Self::bare(address, "localhost", quic_client::config()).unwrap();
        connection.control = Some(connection.send_one_way(&CONTROL_PREFACE));
        connection
    }

    /// One that has only shaken hands.
    #[track_caller]
    pub fn bare(
        address: SocketAddr,
        name: &str,
        config: ClientConfig,
    ) -> Result<Self, ConnectionError> {
        within_patience(async {
            let endpoint = quic_client::endpoint(address);
            Ok(Self {
                quic: endpoint
                    .connect_with(config, address, name)
                    .unwrap()
                    .await?,
                endpoint,
                control: None,
            })
        })
    }

    /// Opens a one-way stream, which ends when it is dropped.
    #[track_caller]
    pub fn send_one_way(&self, bytes: &[u8]) -> SendStream {
        let mut stream = within_patience(self.quic.open_uni()).unwrap();
        let _ = within_patience(stream.write_all(bytes));
        stream
    }

    /// Opens a request stream, and does not end it.
    #[track_caller]
    pub fn send(&self, bytes: &[u8]) -> QuicStream {
        let (sending, receiving) = within_patience(self.quic.open_bi()).unwrap();
        let mut stream = QuicStream {
            sending,
            frames: QuicFrames::new(receiving),
        };
        stream.write(bytes);
        stream
    }

    /// The head of a request whose body is still to come.
    #[track_caller]
    pub fn send_head(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> QuicStream {
        self.send(&frame(
            HEADERS,
            &request(method, "localhost", path, headers),
        ))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> QuicStream {
        self.send_head("GET", path, &[]).end()
    }

    /// The ids in the server's GOAWAY frames, each as it arrives. Call it once.
    #[track_caller]
    pub fn goaways(&self) -> impl Iterator<Item = u64> + use<> {
        let mut stream = within_patience(self.quic.accept_uni()).unwrap();
        let mut kind = [1];
        within_patience(stream.read_exact(&mut kind)).unwrap();
        assert_eq!(kind, [0], "the server's first stream is its control stream");
        let mut frames = QuicFrames::new(stream);
        std::iter::from_fn(move || frames.read().ok()?)
            .filter(|(kind, _)| *kind == GOAWAY)
            .map(|(_, id)| take_integer(&mut &id[..]).unwrap())
    }

    /// Waits until the server closes it, and returns HTTP/3's code for that.
    #[track_caller]
    pub fn close_code(&self) -> u64 {
        match within_patience(self.quic.closed()) {
            ConnectionError::ApplicationClosed(close) => close.error_code.into(),
            other => panic!("the connection ended with: {other}"),
        }
    }
}

impl Drop for QuicConnection {
    fn drop(&mut self) {
        self.quic.close(NO_ERROR.into(), b"");
    }
}

pub struct QuicStream {
    pub sending: SendStream,
    pub frames: QuicFrames,
}

impl QuicStream {
    /// False if the server takes no more.
    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        within_patience(self.sending.write_all(bytes)).is_ok()
    }

    /// Ends the request.
    pub fn end(mut self) -> Self {
        let _ = self.sending.finish();
        self
    }

    /// As a browser does when its user goes elsewhere.
    pub fn cancel(mut self) {
        let _ = self.sending.reset(REQUEST_CANCELLED.into());
        let _ = self.frames.stream.stop(REQUEST_CANCELLED.into());
    }

    /// The status of the next head, interim or final.
    #[track_caller]
    pub fn status(&mut self) -> u16 {
        match self.frames.read() {
            Ok(Some((HEADERS, section))) => quic_client::status(&section).unwrap(),
            other => panic!("not a head: {other:?}"),
        }
    }

    /// Without its headers.
    #[track_caller]
    pub fn response(mut self) -> Response {
        let (status, headers, mut body) = (self.status(), Vec::new(), Vec::new());
        while let Some((kind, payload)) = self.frames.read().expect("the whole body arrives") {
            assert_eq!(kind, DATA);
            body.extend_from_slice(&payload);
        }
        Response {
            status,
            headers,
            body,
        }
    }

    /// Reads until the server resets the stream or closes the connection, and returns the code.
    #[track_caller]
    pub fn error_code(&mut self) -> u64 {
        loop {
            match self.frames.read() {
                Ok(frame) => assert!(frame.is_some(), "the response is complete"),
                Err(code) => return code,
            }
        }
    }
}

pub struct QuicFrames {
    stream: RecvStream,
    unread: Vec<u8>,
}

impl QuicFrames {
    fn new(stream: RecvStream) -> Self {
        let unread = Vec::new();
        Self { stream, unread }
    }

    /// A kind and a payload, or `None` at the proper end. An error is the server's code.
    #[track_caller]
    pub fn read(&mut self) -> Result<Option<(u64, Vec<u8>)>, u64> {
        loop {
            let mut rest = &self.unread[..];
            if let Some((kind, payload)) = take_frame(&mut rest) {
                let payload = payload.to_vec();
                self.unread = rest.to_vec();
                return Ok(Some((kind, payload)));
            }
            match within_patience(self.stream.read_chunk(usize::MAX, true)) {
                Ok(Some(chunk)) => self.unread.extend_from_slice(&chunk.bytes),
                Ok(None) if self.unread.is_empty() => return Ok(None),
                Err(ReadError::Reset(code)) => return Err(code.into()),
                Err(ReadError::ConnectionLost(ConnectionError::ApplicationClosed(close))) => {
                    return Err(close.error_code.into());
                }
                other => panic!("the stream broke off: {other:?}"),
            }
        }
    }
}
