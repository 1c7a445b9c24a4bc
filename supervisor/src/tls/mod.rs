//! The TLS handshake, and the certificates that it presents.

mod certificate;

use std::io;
use std::sync::Arc;

use quinn::crypto::rustls::QuicServerConfig;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::server::ResolvesServerCert;
use tokio_rustls::rustls::{Error, ServerConfig, SupportedProtocolVersion, version};
use tokio_rustls::server::TlsStream;

use crate::config::TlsVersion;
pub use certificate::{Certificate, Unusable, parse_chain};

/// What an authority asks for when it checks a TLS-ALPN-01 challenge.
pub const ACME_PROTOCOL: &[u8] = b"acme-tls/1";

pub fn acceptor(
    resolver: Arc<dyn ResolvesServerCert>,
    min_version: TlsVersion,
) -> Result<TlsAcceptor, Error> {
    let versions: &[_] = match min_version {
        TlsVersion::V12 => &[&version::TLS13, &version::TLS12],
        TlsVersion::V13 => &[&version::TLS13],
    };
    let protocols: [&[u8]; 4] = [b"h2", b"http/1.1", b"http/1.0", ACME_PROTOCOL];
    let config = server_config(resolver, versions, &protocols)?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

pub fn for_quic(resolver: Arc<dyn ResolvesServerCert>) -> anyhow::Result<Arc<QuicServerConfig>> {
    let config = server_config(resolver, &[&version::TLS13], &[b"h3"])?;
    Ok(Arc::new(config.try_into()?))
}

/// It takes no early data, which anyone who has seen it could replay.
fn server_config(
    resolver: Arc<dyn ResolvesServerCert>,
    versions: &[&'static SupportedProtocolVersion],
    protocols: &[&[u8]],
) -> Result<ServerConfig, Error> {
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(versions)?
        .with_no_client_auth()
        .with_cert_resolver(resolver);
    config.alpn_protocols = protocols.iter().map(|it| it.to_vec()).collect();
    config.ticketer = aws_lc_rs::Ticketer::new()?;
    Ok(config)
}

/// `None` if the handshake was an authority's challenge, or the host has no certificate yet.
pub async fn handshake(
    acceptor: &TlsAcceptor,
    mut stream: TcpStream,
) -> io::Result<Option<TlsStream<TcpStream>>> {
    const PROTOCOL_VERSION_ALERT: [u8; 7] = [21, 3, 1, 0, 2, 2, 70];
    // rustls would refuse a hello from before TLS 1.2 for an extension that it lacks, which hides
    // the cause from the client. The hello's version follows the record and handshake headers.
    let mut start = [0; 11];
    stream.peek(&mut start).await?;
    if matches!(start, [22, .., 3, 0..=2]) {
        stream.write_all(&PROTOCOL_VERSION_ALERT).await?;
        // Closing with the hello unread would reset the connection.
        let _ = stream.try_read(&mut [0; 2048]);
        return Err(io::Error::other(
            "the client offers nothing newer than TLS 1.1",
        ));
    }
    let stream = match acceptor.accept(stream).await {
        // The cause is logged where it arises, and not again for each visitor.
        Err(error) if error.to_string().contains("no server certificate") => return Ok(None),
        accepted => accepted?,
    };
    Ok((stream.get_ref().1.alpn_protocol() != Some(ACME_PROTOCOL)).then_some(stream))
}
