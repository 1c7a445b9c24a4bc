//! Opens connections to one server.

use std::net::SocketAddr;
use std::sync::Arc;

use quinn::TransportConfig;
use quinn::crypto::rustls::QuicClientConfig;
use test_support::Protocol;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;

use crate::link::{Failure, Link, STREAM_WINDOW};
use crate::stage::Stage;

pub struct Dialer {
    addr: SocketAddr,
    tls: Option<ClientConfig>,
    quic: quinn::Endpoint,
}

impl Dialer {
    /// It belongs to the runtime in which it is made.
    pub fn new(stage: &Stage) -> Self {
        let resumes = stage.pebble.is_none();
        Self {
            addr: stage.addr(),
            tls: stage.trust.as_ref().map(|trust| trust.config(resumes)),
            quic: quic_client::endpoint(stage.addr()),
        }
    }

    pub async fn open(&self, protocol: Protocol, host: &'static str) -> Result<Link, String> {
        let link = self.try_open(protocol, host).await;
        link.map_err(|error| format!("no {protocol:?} connection to {host}: {error}"))
    }

    async fn try_open(&self, protocol: Protocol, host: &'static str) -> Result<Link, Failure> {
        let Some(mut tls) = self.tls.clone() else {
            return Link::over_tcp(self.connect().await?, protocol).await;
        };
        tls.alpn_protocols = vec![["http/1.1", "h2", "h3"][protocol as usize].into()];
        if protocol != Protocol::Http3 {
            let connector = TlsConnector::from(Arc::new(tls));
            let stream = connector.connect(host.try_into()?, self.connect().await?);
            return Link::over_tcp(stream.await?, protocol).await;
        }
        let mut transport = TransportConfig::default();
        (transport.stream_receive_window(STREAM_WINDOW.into())).max_idle_timeout(None);
        let mut config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
        config.transport_config(transport.into());
        Link::over_quic(self.quic.connect_with(config, self.addr, host)?.await?).await
    }

    async fn connect(&self) -> std::io::Result<TcpStream> {
        let socket = TcpStream::connect(self.addr).await?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }

    /// No kernel tells the server that a QUIC connection has ended.
    pub async fn hang_up(self) {
        self.quic.wait_idle().await;
    }
}
