//! The listener for probes and monitoring. It shares no limit with the public one.

pub mod control;
mod gauges;
mod metrics;
mod settings;
mod shared;
pub mod site_socket;
mod status;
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
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use crate::config::Config;
use crate::listeners::keep_trying;
use crate::pipeline::{Pipeline, Sites};
use crate::pools::Health;
use crate::telemetry::Telemetry;
use crate::telemetry::profiler::Profiler;

const TEXT: &str = "text/plain";
const JSON: &str = "application/json";
const JSON_IN_UTF8: &str = "application/json; charset=utf-8";
const EXPOSITION: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Admin {
    /// As at the start. The sites of now are the pipeline's.
    pub config: Arc<Config>,
    pub pipeline: Arc<Pipeline>,
    /// Where the server listens.
    pub urls: Mutex<Vec<String>>,
    pub telemetry: Telemetry,
    pub started: Instant,
    pub draining: AtomicBool,
}

impl Admin {
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (stream, peer) = keep_trying(|| listener.accept()).await;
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
            // The runs are of all sites, and each site's PHP is a local peer.
            let is_trusted = self.trusts(peer) && !self.lists_sites();
            return routes.clone().answer(head, is_trusted).await;
        }
        let (status, kind, body) = self.answer(&head.method, &head.uri, peer);
        let mut response = http::Response::new(Full::new(Bytes::from(body)));
        *response.status_mut() = status;
        (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        response
    }

    fn lists_sites(&self) -> bool {
        (self.pipeline.sites.load().all().iter()).any(|it| it.site.metrics.site.is_some())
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
        let sites = self.pipeline.sites.load_full();
        let mut query = form_urlencoded::parse(target.query().unwrap_or_default().as_bytes());
        let named = query.find(|(key, _)| key == "site").map(|(_, name)| name);
        let release = match named.as_deref() {
            Some(name) => sites.by_name(name),
            None => sites.all().first(),
        };
        let Some(release) = release else {
            return refusal(StatusCode::NOT_FOUND);
        };
        let asked = if named.is_some() {
            std::slice::from_ref(release)
        } else {
            sites.all()
        };
        let shared = &release.site.settings.shared;
        let heap = release
            .heap()
            .filter(|_| shared.shared_introspection_enabled);
        if let (Some(heap), Some(route)) = (heap, path.strip_prefix("/__ox_shared/")) {
            let target = (route, target.query().unwrap_or_default());
            let (status, body) = shared::routes::answer(heap, shared, target, self.trusts(peer));
            return (status, JSON_IN_UTF8, body.to_string());
        }
        let healths = || asked.iter().map(|it| Health::of(it.pool.as_ref()));
        // One failing site must not take the server away from the others.
        let has_started = || !asked.iter().any(|it| it.is_starting());
        match path {
            "/health/liveness" | "/healthz" => (StatusCode::OK, TEXT, "liveness".into()),
            "/health/readiness" | "/readyz" => (
                verdict(
                    !self.draining.load(Relaxed) && has_started() && healths().any(Health::is_fine),
                ),
                TEXT,
                "readiness".into(),
            ),
            "/health/startup" | "/startupz" => (
                verdict(has_started() && healths().any(|it| it.has_workers)),
                TEXT,
                "startup".into(),
            ),
            "/health" => {
                let health = Health {
                    has_workers: healths().all(|it| it.has_workers),
                    stalled: healths().any(|it| it.stalled),
                };
                (verdict(health.is_fine()), JSON, self.health(health, &sites))
            }
            "/metrics" => (StatusCode::OK, EXPOSITION, self.metrics()),
            "/config" => (StatusCode::OK, JSON, self.settings(release).to_string()),
            "/__workers" => (StatusCode::OK, JSON, workers::list(asked).to_string()),
            _ => refusal(StatusCode::NOT_FOUND),
        }
    }

    fn health(&self, health: Health, sites: &Sites) -> String {
        let listed = sites
            .all()
            .iter()
            .map(|it| it.site.metrics)
            .filter(|it| it.site.is_some());
        let requests = listed
            .chain([self.telemetry.metrics])
            .map(|it| it.requests_total.get());
        let mut plugins = json!({});
        if let Some(exporter) = &self.telemetry.exporter {
            plugins["otel"] = exporter.health().into();
        }
        json!({
            "status": if health.is_fine() { "ok" } else { "degraded" },
            "uptime_secs": self.started.elapsed().as_secs(),
            "total_requests": requests.sum::<u64>(),
            "active_connections": self.telemetry.metrics.active_connections.get(),
            "executor_healthy": health.has_workers,
            "pool_stalled": health.stalled,
            "plugins": plugins,
        })
        .to_string()
    }
}
