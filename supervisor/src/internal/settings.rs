//! `/config`: the resolved settings, less anything that would help an attacker.

use serde_json::{Value, json};

use crate::compression::{Coding, Compression};
use crate::config::{Executor, Sizing, Variables};
use crate::http::Handler;
use crate::tls::MinVersion;

pub(super) fn show(variables: &Variables, sizing: &Sizing, handler: &Handler) -> Value {
    let levels = Compression::levels(variables);
    let tasks = crate::tasks::Limits::new(variables);
    let mut settings = json!({
        "access_log": variables.access_log.name(),
        "app_preset": variables.app_preset.map(|preset| preset.name()),
        "async_in_flight_cap": tasks.in_flight,
        "async_max_fibers": tasks.max_fibers,
        "async_queue_capacity": tasks.queue_capacity,
        "async_workers": tasks.workers,
        "brotli_level": levels[Coding::Brotli as usize],
        "drain_timeout_seconds": variables.drain_timeout_seconds.as_secs(),
        "executor_type": if variables.executor == Executor::Stub { "stub" } else { "sapi" },
        "gzip_level": levels[Coding::Gzip as usize],
        "header_timeout_seconds": variables.header_timeout_seconds.as_secs(),
        "listen_addr": variables.listen_addr.to_string(),
        "log_level": variables.log_level.as_str().to_ascii_lowercase(),
        "max_connections": variables.max_connections,
        "max_query_body": variables.max_query_body,
        "php_workers": match (sizing.min_workers, sizing.max_workers) {
            (min, max) if min == max => min.to_string(),
            (min, max) => format!("{min}:{max}"),
        },
        "plugins": { "ox_shared": crate::shared::describe(variables) },
        "queue_capacity": sizing.queue_capacity,
        "queue_max_waiting": sizing.queue_max_waiting,
        "queue_max_waiting_bytes": variables.queue_max_waiting_bytes,
        "queue_wait_timeout_ms": variables.queue_wait_timeout_ms.as_millis() as u64,
        "rate_limit": variables.rate_limit,
        "rate_window_seconds": variables.rate_window_seconds.as_secs(),
        "request_timeout_seconds": (variables.request_timeout_seconds)
            .map_or(shm_proto::control::DEFAULT_REQUEST_TIMEOUT_SECONDS, |it| it.as_secs()),
        "response_buffer_bytes": variables.response_buffer_bytes,
        "response_spool_max_bytes": variables.response_spool_max_bytes,
        "runtime_hooks": handler.runtime_hooks(),
        "static_max_age": crate::static_files::max_age(variables).unwrap_or_default().as_secs(),
        "static_revalidate": variables.static_revalidate,
        "superglobals_enabled": variables.superglobals_enabled,
        "tls_enabled": variables.tls_cert.is_some(),
        "tls_min_version": if variables.tls_min_version == MinVersion::V13 { "1.3" } else { "1.2" },
        "tokio_workers": sizing.tokio_workers,
        "trace_context": variables.trace_context || variables.otel_enabled,
        "trusted_proxies": variables.trusted_proxies.as_ref().is_some_and(|it| it.names_any()),
        "worker_max_concurrency": variables.worker_max_concurrency,
        "worker_max_memory_mib": variables.worker_max_memory_mib,
        "worker_mode_enabled": variables.is_worker_mode(),
        "worker_snapshot": variables.snapshot().is_some(),
        "zstd_level": levels[Coding::Zstd as usize],
    });
    for (key, value) in handler.site().router.settings() {
        settings[key] = value;
    }
    for (name, plugin) in crate::traces::describe(variables, handler.apm_hooks()) {
        settings["plugins"][name] = plugin;
    }
    settings
}
