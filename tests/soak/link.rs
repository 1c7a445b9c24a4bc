//! Connections: HTTP/1.1 or HTTP/2, plain or over TLS.

use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use test_support::{Endpoint, Protocol};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::stage::Stage;

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

pub struct Dialer {
    addr: SocketAddr,
    tls: Option<ClientConfig>,
}

impl Dialer {
    pub fn new(stage: &Stage) -> Self {
        let tls = stage.certificate.as_ref().map(|certificate| {
            let mut roots = RootCertStore::empty();
            let certificate = CertificateDer::from_pem_file(&certificate.chain).unwrap();
            roots.add(certificate).unwrap();
            ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth()
        });
        let addr = stage.server.addr();
        Self { addr, tls }
    }

    pub async fn open(&self, protocol: Protocol) -> Result<Link, Box<dyn Error>> {
        let socket = TcpStream::connect(self.addr).await?;
        socket.set_nodelay(true)?;
        let Some(mut config) = self.tls.clone() else {
            return Ok(Link::over(socket, protocol).await?);
        };
        config.alpn_protocols = vec![["http/1.1", "h2"][protocol as usize].into()];
        let connector = TlsConnector::from(Arc::new(config));
        let stream = connector.connect("localhost".try_into()?, socket).await?;
        Ok(Link::over(stream, protocol).await?)
    }
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

pub struct Link {
    sender: Sender,
    /// `None` for one that shares another's connection.
    driver: Option<JoinHandle<hyper::Result<()>>>,
}

impl Link {
    async fn over(
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        protocol: Protocol,
    ) -> hyper::Result<Self> {
        let io = TokioIo::new(io);
        let (sender, driver) = match protocol {
            Protocol::Http1 => {
                let (sender, connection) = http1::handshake(io).await?;
                (Sender::Http1(sender), tokio::spawn(connection))
            }
            Protocol::Http3 => unreachable!("this link is a TCP connection"),
            Protocol::Http2 => {
                let (sender, connection) = http2::Builder::new(TokioExecutor::new())
                    .max_header_list_size(1 << 17)
                    // A slow reader soon holds up its own stream, and never the others.
                    .initial_stream_window_size(1 << 18)
                    .initial_connection_window_size(1 << 24)
                    // Frames that were on their way to a client that has left are no attack.
                    .max_local_error_reset_streams(None)
                    .handshake(io)
                    .await?;
                (Sender::Http2(sender), tokio::spawn(connection))
            }
        };
        let driver = Some(driver);
        Ok(Self { sender, driver })
    }

    /// A further way into an HTTP/2 connection.
    pub fn share(&self) -> Self {
        let Sender::Http2(sender) = &self.sender else {
            panic!("HTTP/1.1 has no streams");
        };
        let (sender, driver) = (Sender::Http2(sender.clone()), None);
        Self { sender, driver }
    }

    pub async fn send(&mut self, mut request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        match &mut self.sender {
            Sender::Http1(sender) => {
                let host = "localhost".try_into().unwrap();
                request.headers_mut().insert("host", host);
                sender.ready().await?;
                sender.send_request(request).await
            }
            Sender::Http2(sender) => {
                let uri = format!("http://localhost{}", request.uri());
                *request.uri_mut() = uri.parse().unwrap();
                sender.send_request(request).await
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.iter().for_each(JoinHandle::abort);
    }
}
