//! An OTLP receiver, which decodes with OpenTelemetry's own types and gRPC service.

mod spans;

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use http_body_util::{BodyExt, Empty, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::{HeaderMap, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;
use tonic::codegen::Service;

use crate::{Certificate, Response, ServerBuilder, wait_for};
pub use spans::{Span, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Otlp {
    Grpc,
    Http,
}

impl Otlp {
    pub const ALL: [Self; 2] = [Self::Grpc, Self::Http];
}

/// What a collector does with a batch in place of taking it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Unavailable,
    Rejection,
    Silence,
}

#[derive(Default)]
struct State {
    spans: Vec<Span>,
    discards: bool,
    /// Of each attempt.
    headers: Vec<HeaderMap>,
    mishaps: Vec<Mishap>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

pub struct Collector {
    shared: Shared,
    protocol: Otlp,
    pub url: String,
    _running: oneshot::Sender<()>,
}

impl Collector {
    pub fn start(protocol: Otlp) -> Self {
        Self::listen(protocol, None)
    }

    /// With `client`, it serves only the holder of that certificate.
    pub fn start_tls(protocol: Otlp, own: &Certificate, client: Option<&Certificate>) -> Self {
        let read = |identity: &Certificate| CertificateDer::from_pem_file(&identity.chain).unwrap();
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
            let mut roots = RootCertStore::empty();
            roots.add(read(client)).unwrap();
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            verifier.build().unwrap()
        });
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(
                vec![read(own)],
                PrivateKeyDer::from_pem_file(&own.key).unwrap(),
            )
            .unwrap();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Self::listen(protocol, Some(Arc::new(config).into()))
    }

    fn listen(protocol: Otlp, tls: Option<TlsAcceptor>) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (shared, (_running, stopped)) = (Shared::default(), oneshot::channel());
        let state = shared.clone();
        let accepting = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                match &tls {
                    None => state.serve(protocol, stream),
                    Some(tls) => _ = tls.accept(stream).await.map(|it| state.serve(protocol, it)),
                }
            }
        };
        std::thread::spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_io().build().unwrap();
            runtime.spawn(accepting);
            let _ = runtime.block_on(stopped);
        });
        Self {
            shared,
            protocol,
            url,
            _running,
        }
    }

    /// Takes batches over gRPC without decoding them. A benchmark shares its CPUs with it.
    pub fn start_discarding() -> Self {
        let collector = Self::start(Otlp::Grpc);
        collector.shared.state().discards = true;
        collector
    }

    /// The next attempts meet these, in order.
    pub fn plan(&self, mishaps: &[Mishap]) {
        self.shared.state().mishaps = mishaps.iter().rev().copied().collect();
    }

    pub fn spans(&self) -> Vec<Span> {
        self.shared.state().spans.clone()
    }

    /// Returns them and forgets them.
    pub fn take_spans(&self) -> Vec<Span> {
        std::mem::take(&mut self.shared.state().spans)
    }

    pub fn span_count(&self) -> usize {
        self.shared.state().spans.len()
    }

    pub fn attempts(&self) -> usize {
        self.shared.state().headers.len()
    }

    /// Its value in each attempt so far, or an empty text.
    pub fn header_values(&self, name: &str) -> Vec<String> {
        let value = |all: &HeaderMap| all.get(name).map_or("", |it| it.to_str().unwrap()).into();
        self.shared.state().headers.iter().map(value).collect()
    }

    /// Waits for the span that the response's `traceparent` names, which is sent after its children.
    #[track_caller]
    pub fn trace_of(&self, response: &Response) -> Trace {
        let header = response.header("traceparent").expect("a traceparent");
        self.trace_where(|span| header.contains(&format!("-{}-{}-", span.trace_id, span.id)))
    }

    #[track_caller]
    pub fn trace_where(&self, is_root: impl Fn(&Span) -> bool) -> Trace {
        wait_for("the root span to be exported", || {
            let spans = &self.shared.state().spans;
            Some(Trace::around(
                spans.iter().find(|span| is_root(span))?,
                spans,
            ))
        })
    }
}

impl ServerBuilder {
    /// Has spans sent to `collector`, without much delay.
    pub fn exporting_to(self, collector: &Collector) -> Self {
        let protocol = ["grpc", "http/protobuf"][collector.protocol as usize];
        self.env("OTEL_ENABLED", "true")
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_BSP_SCHEDULE_DELAY", "10")
    }

    pub fn with_apm(self, collector: &Collector) -> Self {
        self.exporting_to(collector).env("OTEL_APM_ENABLED", "true")
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn serve(&self, protocol: Otlp, io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (shared, io) = (self.clone(), TokioIo::new(io));
        if protocol == Otlp::Grpc {
            let service = hyper::service::service_fn(move |request| shared.clone().call(request));
            tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(io, service));
        } else {
            let service = hyper::service::service_fn(move |request| shared.clone().post(request));
            tokio::spawn(http1::Builder::new().serve_connection(io, service));
        }
    }

    async fn call(
        self,
        request: Request<Incoming>,
    ) -> Result<hyper::Response<tonic::body::Body>, Infallible> {
        const EMPTY_MESSAGE: &[u8] = &[0; 5];
        if !self.state().discards {
            return TraceServiceServer::new(self).call(request).await;
        }
        let (head, body) = request.into_parts();
        let _ = body.collect().await;
        let empty = Request::from_parts(head, Full::new(Bytes::from_static(EMPTY_MESSAGE)));
        TraceServiceServer::new(self).call(empty).await
    }

    async fn post(
        self,
        request: Request<Incoming>,
    ) -> Result<hyper::Response<Empty<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        assert_eq!(
            (head.method.as_str(), head.uri.path()),
            ("POST", "/v1/traces")
        );
        assert_eq!(head.headers["content-type"], "application/x-protobuf");
        let batch = Message::decode(body.collect().await.unwrap().to_bytes()).unwrap();
        let status = match self.take(head.headers, batch).await {
            None => 200,
            Some(Mishap::Unavailable) => 503,
            Some(_) => 400,
        };
        Ok(hyper::Response::builder()
            .status(status)
            .body(Empty::new())
            .unwrap())
    }

    async fn take(&self, headers: HeaderMap, batch: ExportTraceServiceRequest) -> Option<Mishap> {
        let mishap = {
            let mut state = self.state();
            state.headers.push(headers);
            state.mishaps.pop()
        };
        match mishap {
            Some(Mishap::Silence) => std::future::pending().await,
            Some(_) => {}
            None => self.state().spans.extend(spans::flatten(batch)),
        }
        mishap
    }
}

#[tonic::async_trait]
impl TraceService for Shared {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        let (metadata, _, batch) = request.into_parts();
        match self.take(metadata.into_headers(), batch).await {
            None => Ok(tonic::Response::new(Default::default())),
            Some(Mishap::Unavailable) => Err(tonic::Status::unavailable("")),
            Some(_) => Err(tonic::Status::invalid_argument("")),
        }
    }
}
