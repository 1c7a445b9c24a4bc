//! The HTTP and HTTPS client with which traces and profiles are sent. It follows no redirect.

use std::time::Duration;

use headers::{Authorization, Header};
use http::{HeaderValue, Uri};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use opentelemetry_http::hyper::HyperClient;
use tokio_rustls::rustls::client::WantsClientCert;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

use crate::config::parse::decoded;

pub type HttpsClient = HyperClient<HttpsConnector<HttpConnector>>;

pub struct Endpoint {
    /// Without credentials.
    pub uri: Uri,
    pub authorization: Option<HeaderValue>,
    pub tls: ClientConfig,
    pub timeout: Duration,
}

impl Endpoint {
    pub fn connector(&self, is_grpc: bool) -> HttpsConnector<HttpConnector> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        tcp.set_keepalive_interval(Some(Duration::from_secs(10)));
        tcp.set_tcp_user_timeout(Some(self.timeout));
        let tls = (HttpsConnectorBuilder::new().with_tls_config(self.tls.clone())).https_or_http();
        match is_grpc {
            true => tls.enable_http2().wrap_connector(tcp),
            false => tls.enable_http1().wrap_connector(tcp),
        }
    }

    pub fn client(&self) -> HttpsClient {
        let authorization = self.authorization.clone();
        HyperClient::new(self.connector(false), self.timeout, authorization)
    }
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
