//! The answers with which the server proves to an authority that a host leads to it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use instant_acme::{ChallengeType, KeyAuthorization};
use parking_lot::Mutex;
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use tokio_rustls::rustls::crypto::aws_lc_rs::sign::any_ecdsa_type;
use tokio_rustls::rustls::sign::CertifiedKey;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Http,
    TlsAlpn,
}

impl Method {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Http => "HTTP-01",
            Self::TlsAlpn => "TLS-ALPN-01",
        }
    }

    pub(super) fn challenge_type(self) -> ChallengeType {
        match self {
            Self::Http => ChallengeType::Http01,
            Self::TlsAlpn => ChallengeType::TlsAlpn01,
        }
    }
}

enum Proof {
    Http { token: String, body: String },
    TlsAlpn(Arc<CertifiedKey>),
}

/// The challenge under way for each host.
#[derive(Default)]
pub(super) struct Challenges(Mutex<HashMap<String, Arc<Proof>>>);

/// The challenge is answered until this is dropped.
pub(super) struct Published<'a> {
    challenges: &'a Challenges,
    proof: Arc<Proof>,
}

impl Challenges {
    pub(super) fn publish(
        &self,
        host: &str,
        method: Method,
        token: &str,
        authorization: &KeyAuthorization,
    ) -> Result<Published<'_>> {
        let proof = Arc::new(match method {
            Method::Http => Proof::Http {
                token: token.into(),
                body: authorization.as_str().into(),
            },
            Method::TlsAlpn => Proof::TlsAlpn(self_signed(host, authorization)?.into()),
        });
        self.0.lock().insert(host.into(), proof.clone());
        Ok(Published {
            challenges: self,
            proof,
        })
    }

    /// The token alone decides, since a proxy in front may have changed the host.
    pub(super) fn http_answer(&self, wanted: &str) -> Option<String> {
        self.0.lock().values().find_map(|proof| match &**proof {
            Proof::Http { token, body } if token == wanted => Some(body.clone()),
            _ => None,
        })
    }

    pub(super) fn tls_answer(&self, host: &str) -> Option<Arc<CertifiedKey>> {
        match &**self.0.lock().get(host)? {
            Proof::TlsAlpn(certificate) => Some(certificate.clone()),
            Proof::Http { .. } => None,
        }
    }
}

impl Drop for Published<'_> {
    fn drop(&mut self) {
        // After a reload, a newer order may have taken the host's place already.
        (self.challenges.0.lock()).retain(|_, proof| !Arc::ptr_eq(proof, &self.proof));
    }
}

/// RFC 8737, section 3.
fn self_signed(host: &str, authorization: &KeyAuthorization) -> Result<CertifiedKey> {
    let mut parameters = CertificateParams::new([host.to_owned()])?;
    let digest = authorization.digest();
    parameters.custom_extensions = vec![CustomExtension::new_acme_identifier(digest.as_ref())];
    let key = KeyPair::generate()?;
    let chain = vec![parameters.self_signed(&key)?.into()];
    // `from_der` would refuse the critical extension that it does not know.
    Ok(CertifiedKey::new(chain, any_ecdsa_type(&key.into())?))
}
