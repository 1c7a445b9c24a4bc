//! The HTTPS client that talks to the authority.

use std::pin::Pin;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};
use tokio_rustls::rustls::ClientConfig;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 256 * 1024;

/// An answer of 429 or 5xx. The ACME library would drop its `Retry-After`.
#[derive(Debug, thiserror::Error)]
#[error("the authority answered {status}: {reason}")]
pub(super) struct Unavailable {
    pub(super) status: StatusCode,
    pub(super) retry_after: Option<Duration>,
    reason: String,
}

impl Unavailable {
    /// Whether the authority wants no further request for now.
    pub(super) fn is_busy(&self) -> bool {
        [
            StatusCode::TOO_MANY_REQUESTS,
            StatusCode::SERVICE_UNAVAILABLE,
        ]
        .contains(&self.status)
    }
}

#[derive(Clone)]
pub(super) struct AcmeTransport(Client<HttpsConnector<HttpConnector>, BodyWrapper<Bytes>>);

impl AcmeTransport {
    pub(super) fn new(tls: ClientConfig) -> Self {
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls);
        let connector = connector.https_only().enable_http1().build();
        // Hours pass between most requests.
        let mut client = Client::builder(TokioExecutor::new());
        Self(client.pool_max_idle_per_host(0).build(connector))
    }

    async fn exchange(self, request: Request<BodyWrapper<Bytes>>) -> Result<BytesResponse, Error> {
        let uri = request.uri().clone();
        let exchange = async {
            let (parts, body) = self.0.request(request).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
            anyhow::Ok((parts, body.map_err(|error| anyhow!(error))?.to_bytes()))
        };
        let (parts, body) = async { tokio::time::timeout(TIMEOUT, exchange).await? }
            .await
            .with_context(|| format!("No answer from {uri}"))
            .map_err(|error| Error::Other(format!("{error:#}").into()))?;
        if parts.status == StatusCode::TOO_MANY_REQUESTS || parts.status.is_server_error() {
            let problem: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            return Err(Error::Other(Box::new(Unavailable {
                status: parts.status,
                retry_after: retry_after(&parts.headers),
                reason: problem["detail"].as_str().unwrap_or("no reason").into(),
            })));
        }
        let body = Box::new(body);
        Ok(BytesResponse { parts, body })
    }
}

impl HttpClient for AcmeTransport {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        Box::pin(self.clone().exchange(request))
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let moment = httpdate::parse_http_date(text).ok()?;
        moment.duration_since(SystemTime::now()).ok()
    })
}
