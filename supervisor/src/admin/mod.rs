//! The listener for probes and monitoring. It shares no limit with the public one.

mod gauges;
mod metrics;
mod settings;
mod shared;
mod workers;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Uri};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use shm_proto::shared::Heap;
use tokio::net::TcpListener;

use crate::config::Config;
use crate::listeners::tcp;
use crate::pipeline::Pipeline;
use crate::pools::{Health, Pool};
use crate::telemetry::Telemetry;
use crate::telemetry::profiler::Profiler;

const TEXT: &str = "text/plain";
const JSON: &str = "application/json";
const JSON_IN_UTF8: &str = "application/json; charset=utf-8";
const EXPOSITION: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Admin {
    pub config: Arc<Config>,
    pub pipeline: Arc<Pipeline>,
    pub pools: Vec<Arc<Pool>>,
    pub telemetry: Telemetry,
    pub started: Instant,
    pub draining: AtomicBool,
}

impl Admin {
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (stream, peer) = tcp::accept(&listener).await;
            let admin = self.clone();
            let service = service_fn(move |request: http::Request<_>| {
                let responding = admin
                    .clone()
                    .respond(request.into_parts().0, peer.ip().to_canonical());
                async { Ok::<_, Infallible>(responding.await) }
            });
            tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    }

    async fn respond(self: Arc<Self>, head: Parts, peer: IpAddr) -> http::Response<Full<Bytes>> {
        if let Some(Profiler { routes, .. }) = self.telemetry.profiler.as_deref()
            && routes.covers(head.uri.path())
            && self.allows(peer)
        {
            return routes.clone().answer(head, self.trusts(peer)).await;
        }
        let (status, kind, body) = self.answer(&head.method, &head.uri, peer);
        let mut response = http::Response::new(Full::new(Bytes::from(body)));
        *response.status_mut() = status;
        (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        response
    }

    fn allows(&self, peer: IpAddr) -> bool {
        (self.config.server.admin.internal_allow_ips.as_ref())
            .is_none_or(|networks| networks.iter().any(|network| network.contains(&peer)))
    }

    /// Whether a peer that is allowed may also see what applications hold.
    fn trusts(&self, peer: IpAddr) -> bool {
        peer.is_loopback() || self.config.server.admin.internal_allow_ips.is_some()
    }

    fn answer(
        &self,
        method: &Method,
        target: &Uri,
        peer: IpAddr,
    ) -> (StatusCode, &'static str, String) {
        let path = target.path();
        let refusal = |status: StatusCode| (status, TEXT, status.to_string());
        let verdict = |is_healthy| match is_healthy {
            true => StatusCode::OK,
            false => StatusCode::SERVICE_UNAVAILABLE,
        };
        if !self.allows(peer) && (matches!(path, "/metrics" | "/config") || path.starts_with("/__"))
        {
            return refusal(StatusCode::FORBIDDEN);
        } else if !matches!(*method, Method::GET | Method::HEAD) {
            return refusal(StatusCode::NOT_FOUND);
        }
        let shared = &self.config.sites[0].settings.shared;
        let heap = self.heap().filter(|_| shared.shared_introspection_enabled);
        if let (Some(heap), Some(route)) = (heap, path.strip_prefix("/__ox_shared/")) {
            let target = (route, target.query().unwrap_or_default());
            let (status, body) = shared::routes::answer(heap, shared, target, self.trusts(peer));
            return (status, JSON_IN_UTF8, body.to_string());
        }
        let health = || Health::of(&self.pools);
        match path {
            "/health/liveness" | "/healthz" => (StatusCode::OK, TEXT, "liveness".into()),
            "/health/readiness" | "/readyz" => (
                verdict(!self.draining.load(Relaxed) && health().is_fine()),
                TEXT,
                "readiness".into(),
            ),
            "/health/startup" | "/startupz" => {
                (verdict(health().has_workers), TEXT, "startup".into())
            }
            "/health" => {
                let health = health();
                (verdict(health.is_fine()), JSON, self.health(health))
            }
            "/metrics" => (StatusCode::OK, EXPOSITION, self.metrics()),
            "/config" => (StatusCode::OK, JSON, self.settings().to_string()),
            "/__workers" => (StatusCode::OK, JSON, workers::list(&self.pools).to_string()),
            _ => refusal(StatusCode::NOT_FOUND),
        }
    }

    fn health(&self, health: Health) -> String {
        let mut plugins = json!({});
        if let Some(exporter) = &self.telemetry.exporter {
            plugins["otel"] = exporter.health().into();
        }
        json!({
            "status": if health.is_fine() { "ok" } else { "degraded" },
            "uptime_secs": self.started.elapsed().as_secs(),
            "total_requests": self.telemetry.metrics.requests_total.get(),
            "active_connections": self.telemetry.metrics.active_connections.get(),
            "executor_healthy": health.has_workers,
            "pool_stalled": health.stalled,
            "plugins": plugins,
        })
        .to_string()
    }

    fn heap(&self) -> Option<&Heap> {
        self.pools.iter().find_map(|pool| pool.heap.as_ref())
    }
}
