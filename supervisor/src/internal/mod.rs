//! The listener for probes and monitoring. It shares no limit with the public one.

mod gauges;
mod metrics;
mod settings;
mod workers;

use std::borrow::Cow;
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
use serde_json::{Value, json};
use shm_proto::shared::Heap;
use tokio::net::TcpListener;

use crate::config::{Sizing, Variables};
use crate::http::Handler;
use crate::metrics::METRICS;
use crate::pool::{Health, Pool};
use crate::profiler::Profiler;
use crate::server::listener;
use crate::shared;
use crate::traces::Exporter;

const TEXT: &str = "text/plain";
const JSON: &str = "application/json";
const JSON_IN_UTF8: &str = "application/json; charset=utf-8";
const EXPOSITION: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn query_parameter<'a>(query: &'a str, name: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(query.as_bytes()).find_map(|(key, value)| (key == name).then_some(value))
}

pub struct Internal {
    variables: Arc<Variables>,
    sizing: Sizing,
    handler: Arc<Handler>,
    pool: Option<Arc<Pool>>,
    exporter: Option<Arc<Exporter>>,
    profiler: Option<Arc<Profiler>>,
    started: Instant,
    pub draining: AtomicBool,
}

impl Internal {
    pub fn new(
        variables: Arc<Variables>,
        sizing: Sizing,
        handler: Arc<Handler>,
        pool: Option<Arc<Pool>>,
        exporter: Option<Arc<Exporter>>,
        profiler: Option<Arc<Profiler>>,
    ) -> Self {
        Self {
            variables,
            sizing,
            handler,
            pool,
            exporter,
            profiler,
            started: Instant::now(),
            draining: AtomicBool::new(false),
        }
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (stream, peer) = listener::accept(&listener).await;
            let internal = self.clone();
            let service = service_fn(move |request: http::Request<_>| {
                let responding = internal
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
        if let Some(Profiler { routes, .. }) = self.profiler.as_deref()
            && routes.covers(head.uri.path())
            && self.allows(peer)
        {
            return routes.clone().answer(head, peer).await;
        }
        let (status, kind, body) = self.answer(&head.method, &head.uri, peer);
        let mut response = http::Response::new(Full::new(Bytes::from(body)));
        *response.status_mut() = status;
        (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        response
    }

    fn allows(&self, peer: IpAddr) -> bool {
        (self.variables.internal_allow_ips.as_ref())
            .is_none_or(|networks| networks.iter().any(|network| network.contains(&peer)))
    }

    fn answer(
        &self,
        method: &Method,
        target: &Uri,
        peer: IpAddr,
    ) -> (StatusCode, &'static str, String) {
        let path = target.path();
        let refusal = |status: StatusCode| (status, TEXT, status.to_string());
        let verdict = |healthy| {
            if healthy {
                StatusCode::OK
            } else {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        if !self.allows(peer) && (matches!(path, "/metrics" | "/config") || path.starts_with("/__"))
        {
            return refusal(StatusCode::FORBIDDEN);
        } else if !matches!(*method, Method::GET | Method::HEAD) {
            return refusal(StatusCode::NOT_FOUND);
        }
        let heap = self
            .heap()
            .filter(|_| self.variables.shared_introspection_enabled);
        if let (Some(heap), Some(route)) = (heap, path.strip_prefix("/__ox_shared/")) {
            let target = (route, target.query().unwrap_or_default());
            let (status, body) = shared::routes::answer(heap, &self.variables, target, peer);
            return (status, JSON_IN_UTF8, body.to_string());
        }
        let health = || {
            self.pool
                .as_ref()
                .map_or(Health::FINE, |pool| pool.health())
        };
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
                (
                    verdict(health.is_fine()),
                    JSON,
                    self.health(health).to_string(),
                )
            }
            "/metrics" => (StatusCode::OK, EXPOSITION, self.metrics()),
            "/config" => (
                StatusCode::OK,
                JSON,
                settings::show(&self.variables, &self.sizing, &self.handler).to_string(),
            ),
            "/__workers" => (
                StatusCode::OK,
                JSON,
                workers::list(self.pool.as_deref()).to_string(),
            ),
            _ => refusal(StatusCode::NOT_FOUND),
        }
    }

    fn health(&self, health: Health) -> Value {
        let mut plugins = json!({});
        if let Some(exporter) = &self.exporter {
            plugins["otel"] = exporter.health().into();
        }
        json!({
            "status": if health.is_fine() { "ok" } else { "degraded" },
            "uptime_secs": self.started.elapsed().as_secs(),
            "total_requests": METRICS.requests_total.get(),
            "active_connections": METRICS.active_connections.get(),
            "executor_healthy": health.has_workers,
            "pool_stalled": health.stalled,
            "plugins": plugins,
        })
    }

    fn heap(&self) -> Option<&Heap> {
        self.pool.as_ref()?.heap.as_ref()
    }
}
