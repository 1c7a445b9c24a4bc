//! `/config`: the resolved settings, less anything that would help an attacker.

use serde_json::{Value, json};

use super::{Admin, shared};
use crate::compression::Compression;
use crate::config::Coding;
use crate::sites::Release;
use crate::static_files;
use crate::telemetry::traces;

impl Admin {
    pub(super) fn settings(&self, release: &Release) -> Value {
        let (server, listener) = (&self.config.server, &self.config.listener);
        let (site, sizing) = (&release.site.settings, &release.site.config.sizing);
        let (pool, tasks) = (&site.pool, &site.tasks);
        let engine =
            (release.generation.as_ref()).map_or(Default::default(), |it| it.engine.clone());
        let levels = Compression::levels(&site.compression);
        let mut settings = json!({
            "access_log": server.log.access_log.name(),
            "app_preset": pool.app_preset.map(|preset| preset.name()),
            "async_in_flight_cap": tasks.max_in_flight(),
            "async_max_fibers": tasks.async_max_fibers,
            "async_queue_capacity": tasks.queue_capacity(),
            "async_workers": tasks.async_workers,
            "brotli_level": levels[Coding::Brotli as usize],
            "drain_timeout_seconds": server.drain_timeout_seconds.as_secs(),
            "executor_type": pool.executor.name(),
            "gzip_level": levels[Coding::Gzip as usize],
            "header_timeout_seconds": listener.header_timeout_seconds.as_secs(),
            "htaccess": site.htaccess().name(),
            "listen_addr": listener.listen_addr.to_string(),
            "log_level": server.log.log_level.as_str().to_ascii_lowercase(),
            "max_connections": listener.max_connections,
            "max_query_body": site.max_query_body,
            "php_workers": match (sizing.least_workers(), sizing.max_workers) {
                (min, max) if min == max => min.to_string(),
                (min, max) => format!("{min}:{max}"),
            },
            "plugins": { "ox_shared": shared::describe(&site.shared) },
            "queue_capacity": sizing.queue_capacity,
            "queue_max_waiting": sizing.queue_max_waiting,
            "queue_max_waiting_bytes": pool.queue_max_waiting_bytes,
            "queue_wait_timeout_ms": pool.queue_wait_timeout_ms.as_millis() as u64,
            "rate_limit": listener.rate_limit,
            "rate_window_seconds": listener.rate_window_seconds.as_secs(),
            "request_timeout_seconds": (pool.request_timeout_seconds)
                .map_or(shm_proto::control::DEFAULT_REQUEST_TIMEOUT_SECONDS, |it| it.as_secs()),
            "response_buffer_bytes": server.buffers.response_buffer_bytes,
            "response_spool_max_bytes": server.buffers.response_spool_max_bytes,
            "runtime_hooks": engine.runtime_hooks.names(),
            "static_max_age": static_files::max_age(&site.files).unwrap_or_default().as_secs(),
            "static_revalidate": site.files.static_revalidate,
            "superglobals_enabled": pool.superglobals_enabled,
            "tls_enabled": site.certificate.tls_cert.is_some(),
            "tls_min_version": listener.tls.tls_min_version.name(),
            "tokio_workers": sizing.tokio_workers,
            "trace_context": server.traces.trace_context || server.traces.otel_enabled,
            "trusted_proxies": listener.trusted_proxies.as_ref().is_some_and(|it| it.names_any()),
            "worker_max_concurrency": pool.worker_max_concurrency,
            "worker_max_memory_mib": pool.worker_max_memory_mib,
            "worker_mode_enabled": pool.is_worker_mode(),
            "worker_snapshot": pool.snapshot().is_some(),
            "zstd_level": levels[Coding::Zstd as usize],
        });
        settings["http3"] = listener.tls.http3.into();
        settings["page_cache"] = site.has_page_cache().into();
        settings["page_cache_bytes"] = server.page_cache_bytes.into();
        let realtime = &site.realtime;
        settings["broadcast_enabled"] = realtime.broadcast_app_key.is_some().into();
        settings["cluster_enabled"] = server.cluster_redis_url.is_some().into();
        settings["event_stream_replay_bytes"] = realtime.event_stream_replay_bytes.into();
        settings["realtime_max_backlog_bytes"] = realtime.realtime_max_backlog_bytes.into();
        settings["realtime_max_message_bytes"] = realtime.realtime_max_message_bytes.into();
        settings["websocket_rate_limit"] = realtime.websocket_rate_limit.into();
        if let Some(name) = release.site.metrics.site {
            settings["site"] = name.into();
        }
        for (key, value) in release.site.router.settings() {
            settings[key] = value;
        }
        for (name, plugin) in traces::describe(&server.traces, engine.apm_hooks) {
            settings["plugins"][name] = plugin;
        }
        settings
    }
}
