//! A chain and its key, read from PEM.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;
use x509_parser::time::ASN1Time;

pub struct Certificate {
    pub signer: Arc<CertifiedKey>,
    pub valid_from: SystemTime,
    pub expires: SystemTime,
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("holds no valid PEM certificate")]
    NoChain,
    #[error("holds no valid PEM certificate in place {0} of its chain")]
    Chain(usize),
    #[error("holds no valid, unencrypted PEM private key")]
    Key,
    #[error("has a key that does not fit its certificate: {0}")]
    Pair(tokio_rustls::rustls::Error),
}

impl Certificate {
    pub fn parse(chain: &[u8], key: &[u8]) -> Result<Self, Unusable> {
        let chain = parse_chain(chain)?;
        let key = PrivateKeyDer::from_pem_slice(tidy(key).as_bytes()).map_err(|_| Unusable::Key)?;
        let (_, leaf) =
            x509_parser::parse_x509_certificate(&chain[0]).map_err(|_| Unusable::Chain(1))?;
        let time = |time: ASN1Time| {
            SystemTime::UNIX_EPOCH + Duration::from_secs(time.timestamp().max(0) as u64)
        };
        let (valid_from, expires) = (
            time(leaf.validity.not_before),
            time(leaf.validity.not_after),
        );
        let signer = CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider());
        Ok(Self {
            signer: signer.map_err(Unusable::Pair)?.into(),
            valid_from,
            expires,
        })
    }

    pub fn leaf(&self) -> &CertificateDer<'static> {
        &self.signer.cert[0]
    }

    pub fn lifetime(&self) -> Duration {
        (self.expires.duration_since(self.valid_from)).unwrap_or_default()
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
pub fn parse_chain(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Unusable> {
    let mut chain = Vec::new();
    for section in tidy(pem).split_inclusive("\n-----END CERTIFICATE-----") {
        if section.contains("\n-----END CERTIFICATE-")
            || section.contains("\n-----BEGIN CERTIFICATE-")
        {
            let certificate = CertificateDer::from_pem_slice(section.as_bytes());
            chain.push(certificate.map_err(|_| Unusable::Chain(chain.len() + 1))?);
        }
    }
    match chain.is_empty() {
        true => Err(Unusable::NoChain),
        false => Ok(chain),
    }
}
