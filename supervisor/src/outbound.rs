//! What the server's own HTTP clients share.

use headers::{Authorization, Header};
use http::{HeaderValue, Uri};
use hyper_rustls::ConfigBuilderExt;
use percent_encoding::percent_decode_str;
use tokio_rustls::rustls::client::WantsClientCert;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Turns a user and password in the URL into Basic authorization. `None` unless it is HTTP or HTTPS.
pub fn split_credentials(url: &str) -> Option<(Uri, Option<HeaderValue>)> {
    let url: Uri = url.parse().ok()?;
    let scheme = (url.scheme_str()).filter(|&scheme| matches!(scheme, "http" | "https"))?;
    let authority = url.authority()?.as_str();
    let (credentials, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let mut authorization = Vec::new();
    if !credentials.is_empty() {
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        Authorization::basic(&decoded(user), &decoded(password)).encode(&mut authorization);
    }
    let bare = format!("{scheme}://{host}{}", url.path_and_query()?);
    Some((bare.parse().ok()?, authorization.pop()))
}

pub fn tls_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the provider has them")
}

/// A client that never speaks TLS trusts nobody, and needs no certificates to be installed.
pub fn trusting_the_system(
    speaks_tls: bool,
) -> std::io::Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    match speaks_tls {
        true => tls_builder().with_native_roots(),
        false => Ok(tls_builder().with_root_certificates(RootCertStore::empty())),
    }
}
