//! A connection in any version of HTTP.

use std::convert::Infallible;
use std::error::Error;

use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Bytes;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use test_support::Protocol;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;

use crate::http3;

pub type Failure = Box<dyn Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, Infallible>;
pub type Answer = Response<UnsyncBoxBody<Bytes, Failure>>;

/// A slow reader soon holds up its own stream, and never the others.
pub const STREAM_WINDOW: u32 = 1 << 18;

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
    Http3(http3::Sender),
}

/// What ends a connection when its link is dropped.
enum Owned {
    Driver(AbortHandle),
    Quic(quinn::Connection),
    Nothing,
}

pub struct Link {
    sender: Sender,
    owned: Owned,
}

impl Link {
    pub async fn over_tcp(
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        protocol: Protocol,
    ) -> Result<Self, Failure> {
        let io = TokioIo::new(io);
        let (sender, driver) = if protocol == Protocol::Http1 {
            let (sender, connection) = http1::handshake(io).await?;
            let driver = tokio::spawn(connection.with_upgrades());
            (Sender::Http1(sender), driver)
        } else {
            let (sender, connection) = http2::Builder::new(TokioExecutor::new())
                .max_header_list_size(1 << 17)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(1 << 24)
                // Frames that were on their way to a client that has left are no attack.
                .max_local_error_reset_streams(None)
                .handshake(io)
                .await?;
            (Sender::Http2(sender), tokio::spawn(connection))
        };
        let owned = Owned::Driver(driver.abort_handle());
        Ok(Self { sender, owned })
    }

    pub async fn over_quic(quic: quinn::Connection) -> Result<Self, Failure> {
        let sender = Sender::Http3(http3::handshake(quic.clone()).await?);
        let owned = Owned::Quic(quic);
        Ok(Self { sender, owned })
    }

    /// A further way into a connection that has streams.
    pub fn share(&self) -> Self {
        let sender = match &self.sender {
            Sender::Http1(_) => panic!("HTTP/1.1 has no streams"),
            Sender::Http2(sender) => Sender::Http2(sender.clone()),
            Sender::Http3(sender) => Sender::Http3(sender.clone()),
        };
        let owned = Owned::Nothing;
        Self { sender, owned }
    }

    /// `host` need not be the one for which the connection was opened.
    pub async fn send(
        &mut self,
        host: &str,
        mut request: Request<Body>,
    ) -> Result<Answer, Failure> {
        let absolute = |scheme| format!("{scheme}://{host}{}", request.uri()).parse();
        let response = match &mut self.sender {
            Sender::Http1(sender) => {
                request.headers_mut().insert("host", host.try_into()?);
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Sender::Http2(sender) => {
                *request.uri_mut() = absolute("http")?;
                sender.send_request(request).await?
            }
            Sender::Http3(sender) => {
                *request.uri_mut() = absolute("https")?;
                return http3::send(sender.clone(), request).await;
            }
        };
        Ok(response.map(|body| body.map_err(Failure::from).boxed_unsync()))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        match &self.owned {
            Owned::Driver(driver) => driver.abort(),
            Owned::Quic(quic) => quic.close(http3::NO_ERROR.into(), b""),
            Owned::Nothing => {}
        }
    }
}
