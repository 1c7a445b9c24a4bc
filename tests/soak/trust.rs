//! The clients' judgement of certificates.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{Resumption, WebPkiServerVerifier};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// Judges as a browser does, and remembers the certificates of each host.
#[derive(Debug)]
pub struct Trust {
    verifier: Arc<WebPkiServerVerifier>,
    /// For how long a certificate still passes after its end.
    grace: Duration,
    seen: Mutex<HashMap<String, HashSet<Vec<u8>>>>,
}

impl Trust {
    pub fn new(root: &Path, grace: Duration) -> Arc<Self> {
        let mut roots = RootCertStore::empty();
        (roots.add(CertificateDer::from_pem_file(root).unwrap())).unwrap();
        let provider = default_provider().into();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
        Arc::new(Self {
            verifier: verifier.build().unwrap(),
            grace,
            seen: Mutex::default(),
        })
    }

    /// A resumed session shows no certificate.
    pub fn config(self: &Arc<Self>, resumes: bool) -> ClientConfig {
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(self.clone())
            .with_no_client_auth();
        if !resumes {
            config.resumption = Resumption::disabled();
        }
        config
    }

    /// How many new certificates the clients have seen for a host, after its first.
    pub fn renewals(&self, host: &str) -> usize {
        let seen = self.seen.lock().unwrap();
        seen.get(host).map_or(0, |all| all.len() - 1)
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify_at = |time| (self.verifier).verify_server_cert(own, chain, name, ocsp, time);
        let verified = match verify_at(now) {
            Err(Error::InvalidCertificate(CertificateError::ExpiredContext {
                not_after, ..
            })) if now.as_secs() <= not_after.as_secs() + self.grace.as_secs() => {
                verify_at(not_after)
            }
            outcome => outcome,
        }?;
        let mut seen = self.seen.lock().unwrap();
        (seen.entry(name.to_str().into()).or_default()).insert(own.to_vec());
        Ok(verified)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.verifier).verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.verifier).verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}
