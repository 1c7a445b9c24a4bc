//! TLS for the public listener.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, version};
use tokio_rustls::server::TlsStream;

use crate::config::{CertificateSettings, Report, TlsSettings, TlsVersion};
use crate::launcher::Launcher;

pub struct Tls {
    pub source: CertificateSource,
    pub acceptor: TlsAcceptor,
}

/// Where the certificate and key come from, at start-up and at each reload.
pub struct CertificateSource {
    certificate: PathBuf,
    key: PathBuf,
    min_version: TlsVersion,
    pub launcher: Launcher,
}

impl Tls {
    /// `None` for plain HTTP, or after an error in the report.
    pub fn new(
        settings: &TlsSettings,
        files: &CertificateSettings,
        report: &mut Report,
    ) -> Option<Self> {
        let (certificate, key) = match (files.tls_cert.clone(), files.tls_key.clone()) {
            (Some(certificate), Some(key)) => (certificate, key),
            (None, None) => {
                if ["TLS_CERT", "TLS_KEY"]
                    .iter()
                    .any(|name| std::env::var_os(name).is_some())
                {
                    report.warn("TLS_CERT and TLS_KEY are empty; serving plain HTTP");
                } else if settings.tls_min_version == TlsVersion::V13 {
                    report.warn(
                        "TLS_MIN_VERSION is set without TLS_CERT and TLS_KEY; serving plain HTTP",
                    );
                }
                return None;
            }
            _ => return report.check(Err("TLS_CERT and TLS_KEY must be set together".into())),
        };
        let source = CertificateSource {
            launcher: Launcher::default(),
            certificate,
            key,
            min_version: settings.tls_min_version,
        };
        let acceptor = report.check(source.load())?;
        Some(Self { source, acceptor })
    }
}

impl CertificateSource {
    pub fn load(&self) -> Result<TlsAcceptor, String> {
        let read = |variable, path: &Path| {
            let pem = self
                .launcher
                .read_key(path)
                .map_err(|error| format!("{variable}={path:?} cannot be read: {error}"))?;
            Ok::<_, String>(tidy(&pem))
        };
        let (certificate, key) = (&self.certificate, &self.key);
        let chain = parse_chain(&read("TLS_CERT", certificate)?)
            .map_err(|fault| format!("TLS_CERT={certificate:?} {fault}"))?;
        let private_key = PrivateKeyDer::from_pem_slice(read("TLS_KEY", key)?.as_bytes())
            .map_err(|_| format!("TLS_KEY={key:?} holds no valid, unencrypted PEM private key"))?;
        let versions: &[_] = match self.min_version {
            TlsVersion::V12 => &[&version::TLS13, &version::TLS12],
            TlsVersion::V13 => &[&version::TLS13],
        };
        let configure = || {
            let mut config =
                ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
                    .with_protocol_versions(versions)?
                    .with_no_client_auth()
                    .with_single_cert(chain, private_key)?;
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
            config.ticketer = aws_lc_rs::Ticketer::new()?;
            Ok(TlsAcceptor::from(Arc::new(config)))
        };
        configure().map_err(|error: tokio_rustls::rustls::Error| {
            format!("TLS_KEY={key:?} cannot be used with TLS_CERT={certificate:?}: {error}")
        })
    }
}

/// Puts each marker at the start of a line, where editors and `cat` may not have left it.
fn tidy(pem: &[u8]) -> String {
    let text = String::from_utf8_lossy(pem)
        .replace(['\u{feff}', '\r'], "\n")
        .replace("----------BEGIN ", "-----\n-----BEGIN ");
    text.lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

/// Reads each certificate alone, since the library passes over one whose first line is damaged.
fn parse_chain(pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let mut chain = Vec::new();
    for section in pem.split_inclusive("\n-----END CERTIFICATE-----") {
        if section.contains("\n-----END CERTIFICATE-")
            || section.contains("\n-----BEGIN CERTIFICATE-")
        {
            let place = chain.len() + 1;
            chain.push(
                CertificateDer::from_pem_slice(section.as_bytes()).map_err(|_| {
                    format!("holds no valid PEM certificate in place {place} of its chain")
                })?,
            );
        }
    }
    match chain.is_empty() {
        true => Err("holds no valid PEM certificate".into()),
        false => Ok(chain),
    }
}

pub async fn handshake(
    acceptor: &TlsAcceptor,
    mut stream: TcpStream,
) -> io::Result<TlsStream<TcpStream>> {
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
    acceptor.accept(stream).await
}
