//! Every setting, for the environment and the file alike. Adding one is one line in this table.
//!
//! The settings are those of the server, of its listeners and of a site. A feature has a part of
//! one of these to itself.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use shm_proto::shared::LockDiagnostics;
use tracing::Level;
use tracing_subscriber::filter::Targets;

use super::choices::*;
use super::forms::{Each, FileOnly, FilePath, FilePathOrOff, Form, List, Pairs};
use super::mounts::{self, MountSettings};
use super::reading::{self, OnBad, settings};
use super::site_rules::{self, AuthSettings, HeaderSettings, RedirectSettings};
use super::sizing::PoolSize;
use super::{
    Address, Host, NamePatterns, Origins, PathPatterns, ProcessSettings, Report, TrustedProxies,
    Written,
};
use super::{broadcast, hosts, parse, site_php};

settings! {
    ServerSettings(written: Written, acme: AcmeSettings, log: LogSettings, admin: AdminSettings, buffers: BufferSettings, traces: TraceSettings, profiler: ProfilerSettings) {
        tokio_workers: usize, parse::between::<_, 0, 1024>, Warn;
        watch_paths: Vec<PathBuf>, Each(parse::existing_path), Stop;
        drain_delay_seconds: Duration = "0", parse::seconds::<0>, Stop;
        drain_timeout_seconds: Duration = "25", parse::seconds::<0>, Stop;
        page_cache_bytes: u64 = "268435456", parse::bytes_between::<_, { 1 << 20 }, { 1 << 42 }>, Stop;
        state_dir: PathBuf = "/var/lib/oxphp", FilePath, Stop;
        cluster_redis_url: String, parse::redis_url, StopWithoutValue;
    }
    AcmeSettings {
        acme_email: String, parse::text, Stop;
        acme_directory: String = "https://acme-v02.api.letsencrypt.org/directory", parse::text, Stop;
        acme_ca: PathBuf, FilePath, Stop;
    }
    LogSettings {
        log_level: Level = "info", parse::log_level, Warn;
        rust_log: Targets, List(parse::log_filter), Warn;
        access_log: AccessLog = "off", AccessLog::parse, Warn;
    }
    AdminSettings {
        internal_addr: SocketAddr, parse::socket_address, Stop;
        internal_allow_ips: Vec<IpNet>, List(parse::networks), Stop;
    }
    BufferSettings {
        response_buffer_bytes: u64 = "0", parse::bytes_or::<{ 1 << 20 }>, Stop;
        response_spool_max_bytes: u64 = "0", parse::bytes_or::<{ 1 << 30 }>, Stop;
        tmpdir: PathBuf = "/tmp", FilePath, Stop;
    }
    TraceSettings {
        trace_context: bool = "false", parse::boolean, Stop;
        otel_enabled: bool = "false", parse::boolean, Stop;
        otel_sdk_disabled: bool = "false", parse::boolean, Warn;
        otel_traces_exporter: String = "otlp", parse::text, Stop;
        otel_exporter_otlp_protocol: String = "grpc", parse::text, Stop;
        otel_exporter_otlp_endpoint: String, parse::text, StopWithoutValue;
        otel_exporter_otlp_timeout: Duration = "10000", parse::milliseconds, Stop;
        otel_exporter_otlp_headers: Vec<(String, String)>, Pairs(parse::pairs), StopWithoutValue;
        otel_exporter_otlp_certificate: PathBuf, FilePath, Stop;
        otel_exporter_otlp_client_certificate: PathBuf, FilePath, Stop;
        otel_exporter_otlp_client_key: PathBuf, FilePath, Stop;
        otel_exporter_otlp_insecure: bool = "false", parse::boolean, Warn;
        otel_exporter_otlp_traces_protocol: String, parse::text, Stop;
        otel_exporter_otlp_traces_endpoint: String, parse::text, StopWithoutValue;
        otel_exporter_otlp_traces_timeout: Duration, parse::milliseconds, Stop;
        otel_exporter_otlp_traces_headers: Vec<(String, String)>, Pairs(parse::pairs), StopWithoutValue;
        otel_exporter_otlp_traces_certificate: PathBuf, FilePath, Stop;
        otel_exporter_otlp_traces_client_certificate: PathBuf, FilePath, Stop;
        otel_exporter_otlp_traces_client_key: PathBuf, FilePath, Stop;
        otel_exporter_otlp_traces_insecure: bool, parse::boolean, Warn;
        otel_service_name: String, parse::text, Stop;
        otel_service_version: String, parse::text, Stop;
        otel_resource_attributes: Vec<(String, String)>, Pairs(parse::pairs), Warn;
        otel_traces_sampler: SamplerRule = "parentbased_traceidratio", SamplerRule::parse, Warn;
        otel_traces_sampler_arg: f64 = "1.0", parse::ratio, Warn;
        otel_bsp_max_queue_size: usize = "2048", parse::between::<_, 1, 1_000_000>, Stop;
        otel_bsp_max_export_batch_size: usize = "512", parse::count::<_, 1>, Stop;
        otel_bsp_schedule_delay: Duration = "5000", parse::some_milliseconds, Stop;
        otel_apm_enabled: bool = "false", parse::boolean, Stop;
        otel_apm_slow_query_ms: Duration = "100", parse::milliseconds, Stop;
        otel_apm_db_capture_params_enabled: bool = "false", parse::boolean, Stop;
        otel_apm_message_max_bytes: usize = "4096", parse::bytes, Stop;
        otel_apm_stacktrace_max_bytes: usize = "8192", parse::bytes, Stop;
    }
    ProfilerSettings {
        profiler_enabled: bool = "false", parse::boolean, Stop;
        profiler_auth_token: String, parse::text, StopWithoutValue;
        profiler_sample_rate: f64 = "0.0", parse::ratio, Warn;
        profiler_exclude_paths: PathPatterns, List(PathPatterns::parse), Stop;
        profiler_internal: bool = "false", parse::boolean, Stop;
        profiler_max_spans: u32 = "50000", parse::between::<_, 1, 1_000_000>, Warn;
        profiler_max_depth: u32 = "0", parse::count::<_, 0>, Warn;
        profiler_output_dir: PathBuf = "/tmp/oxphp-profiles", FilePath, Stop;
        profiler_output_formats: String = "xhprof,speedscope", List(parse::text), Warn;
        profiler_retention_count: usize = "100", parse::between::<_, 1, 100_000>, Warn;
        profiler_disk_max_per_sec: u32 = "10", parse::count::<_, 0>, Warn;
        profiler_export_url: String, parse::text, StopWithoutValue;
        profiler_export_format: ProfileFormat = "xhprof", ProfileFormat::parse, Warn;
        profiler_export_auth_token: String, parse::text, StopWithoutValue;
        profiler_export_xhgui: bool, parse::boolean, Stop;
        profiler_export_buggregator: bool, parse::boolean, Stop;
        profiler_export_app_name: String, parse::text, Stop;
        profiler_export_tags: BTreeMap<String, String>, Pairs(parse::tags), Stop;
    }

    ListenerSettings(tls: TlsSettings) {
        listen_addr: SocketAddr = "0.0.0.0:80", parse::socket_address, Stop;
        listen: Vec<Address>, FileOnly(Each(Address::read)), Stop;
        listen_tls: Vec<Address>, Each(Address::read), Stop;
        max_connections: usize = "10000", parse::count::<_, 1>, Stop;
        header_timeout_seconds: Duration = "5", parse::seconds::<0>, Stop;
        rate_limit: u64 = "0", parse::number, Stop;
        rate_window_seconds: Duration = "60", parse::seconds::<1>, Stop;
        trusted_proxies: TrustedProxies, List(TrustedProxies::parse), Stop;
        trusted_proxy_header: ProxyHeader = "x-forwarded", ProxyHeader::parse, Stop;
        h2_max_concurrent_streams: u32, parse::count::<_, 1>, Stop;
        h2_max_pending_reset: usize = "20", parse::count::<_, 0>, Stop;
        h2_max_header_list_bytes: u32 = "65536", parse::bytes_between::<_, 1, { u32::MAX as u64 }>, Stop;
        h2_keepalive_interval_secs: Duration = "20", parse::seconds::<0>, Stop;
        h2_keepalive_timeout_secs: Duration = "10", parse::seconds::<1>, Stop;
    }
    TlsSettings {
        http3: bool = "false", parse::boolean, Stop;
        tls_min_version: TlsVersion = "1.2", TlsVersion::parse, Stop;
    }

    SiteSettings(written: Written, certificate: CertificateSettings, pool: PoolSettings, tasks: TaskSettings, shared: SharedSettings, files: FileSettings, cache: CacheSettings, realtime: RealtimeSettings, compression: CompressionSettings) {
        name: String, FileOnly(hosts::site_name), Stop;
        hosts: Vec<Host> = "", Each(Host::read), Stop;
        redirect_hosts: Vec<Host> = "", Each(Host::read), Stop;
        user: String, FileOnly(site_php::user), Stop;
        php: String, FileOnly(site_php::version), Stop;
        env: Vec<(String, String)>, site_php::ENV, StopWithoutValue;
        ini: Vec<(String, String)>, site_php::INI, Stop;
        process: Vec<ProcessSettings>, site_php::PROCESSES, Stop;
        headers: Vec<HeaderSettings>, site_rules::HEADERS, Stop;
        redirect: Vec<RedirectSettings>, site_rules::REDIRECTS, Stop;
        auth: Vec<AuthSettings>, site_rules::AUTH, Stop;
        mount: Vec<MountSettings>, mounts::MOUNTS, Stop;
        document_root: PathBuf, FilePathOrOff, Stop;
        entry_file: PathBuf, parse::path, Stop;
        max_body_bytes: u64, parse::bytes, Stop;
        max_query_body: u64 = "524288", parse::bytes, Stop;
        frame_options: Framing = "SAMEORIGIN", Framing::parse, Warn;
        htaccess: Htaccess, Htaccess::parse, Stop;
        php_deny_paths: PathPatterns, List(PathPatterns::parse), Stop;
        php_deny_fallback: String = "404", parse::text, Stop;
        symlink_allow_paths: Vec<PathBuf>, Each(|it| it.parse(parse::path)), Stop;
        accel_redirect_root: PathBuf, FilePath, Stop;
        error_pages_dir: PathBuf, FilePath, Stop;
        page_cache: bool, parse::boolean, Stop;
        index_file: PathBuf, parse::path, Stop;
        worker_file: PathBuf, parse::path, Stop;
    }
    CertificateSettings {
        tls_cert: PathBuf, FilePath, Stop;
        tls_key: PathBuf, FilePath, Stop;
    }
    PoolSettings {
        worker_mode_enabled: bool, parse::boolean, Stop;
        executor: Executor = "sapi", Executor::parse, Stop;
        php_workers: PoolSize, PoolSize::parse, Stop;
        php_workers_idle_seconds: Duration = "30", parse::seconds::<0>, Stop;
        queue_capacity: usize = "0", parse::between::<_, 0, 500_000>, Stop;
        queue_wait_timeout_ms: Duration = "30000", parse::milliseconds, Stop;
        queue_max_waiting_bytes: u64 = "0", parse::bytes_or::<{ 64 << 20 }>, Stop;
        queue_max_waiting: usize = "0", parse::count::<_, 0>, Stop;
        worker_max_memory_mib: u64 = "0", parse::mebibytes, Stop;
        worker_max_concurrency: usize = "256", parse::between::<_, 1, 1_000_000>, Stop;
        runtime_hooks: String = "0", List(parse::text), Stop;
        worker_snapshot: bool, parse::boolean, Stop;
        worker_snapshot_verify: bool = "false", parse::boolean, Stop;
        app_preset: Preset, Preset::parse, Stop;
        superglobals_enabled: bool = "true", parse::boolean, Stop;
        request_timeout_seconds: Duration, parse::seconds::<0>, Stop;
        worker_max_requests: String, parse::text, Stop;
    }
    TaskSettings {
        async_workers: usize = "0", parse::between::<_, 0, 4096>, Stop;
        async_queue_capacity: usize = "0", parse::between::<_, 0, 500_000>, Stop;
        async_max_fibers: usize = "256", parse::between::<_, 1, 1_000_000>, Stop;
        async_bootstrap: PathBuf, FilePath, Stop;
    }
    SharedSettings {
        shared_enabled: bool = "true", parse::boolean, Stop;
        shared_max_entries: u64 = "100000", parse::between::<_, 0, 1_000_000_000>, Stop;
        shared_max_bytes: u64 = "1073741824", parse::bytes_between::<_, 0, { 1 << 42 }>, Stop;
        shared_max_value_size: u64 = "1048576", parse::bytes_between::<_, 1, { u32::MAX as u64 }>, Stop;
        shared_max_channel_bytes: u64 = "67108864", parse::bytes, Stop;
        shared_cycle_detect_depth: u64 = "16", parse::number, Stop;
        shared_cycle_detect_edges: u64 = "10000", parse::number, Stop;
        shared_lock_diagnostics: LockDiagnostics, parse::lock_diagnostics, Warn;
        shared_lock_poll_interval_ms: u64 = "100", parse::between::<_, 1, 3_600_000>, Stop;
        shared_metrics_enabled: bool = "true", parse::boolean, Stop;
        shared_introspection_enabled: bool = "true", parse::boolean, Stop;
        shared_introspection_preview_enabled: bool, parse::boolean, Stop;
        shared_preview_string_limit: usize = "256", parse::bytes_between::<_, 0, { 1 << 20 }>, Stop;
        shared_preview_array_limit: usize = "20", parse::between::<_, 0, 10_000>, Stop;
    }
    FileSettings {
        static_max_age: Option<Duration>, parse::seconds_or_off, Stop;
        static_revalidate: bool = "on", parse::boolean, Stop;
    }
    CacheSettings {
        page_cache_ignore_cookies: NamePatterns = "_ga,_ga_*,_gid,_gat*,_gcl_*,__utm*,_fbp,_fbc,_pk_*,_hj*,_clck,_clsk,_uetsid,_uetvid,__cf_bm", List(NamePatterns::parse), Stop;
        page_cache_ignore_parameters: NamePatterns = "utm_*,gclid,gbraid,wbraid,gad_source,dclid,fbclid,msclkid,ttclid,mc_cid,mc_eid,_ga,_gl", List(NamePatterns::parse), Stop;
    }
    RealtimeSettings {
        websocket_origins: Origins = "", List(Origins::parse), Stop;
        websocket_rate_limit: u32 = "1000", parse::count::<_, 0>, Stop;
        realtime_max_message_bytes: usize = "1048576", parse::bytes_between::<_, 1, { 64 << 20 }>, Stop;
        realtime_max_backlog_bytes: usize = "4194304", parse::bytes_between::<_, 1, { 1 << 40 }>, Stop;
        event_stream_replay_bytes: usize = "1048576", parse::bytes, Stop;
        broadcast_app_id: String, broadcast::word, Stop;
        broadcast_app_key: String, broadcast::word, Stop;
        broadcast_app_secret: String, parse::text, StopWithoutValue;
    }
    CompressionSettings {
        compression_encodings: Vec<Coding> = "br,zstd,gzip", List(parse::codings), Stop;
        compression_brotli_level: u32 = "5", parse::between::<_, 0, 11>, Stop;
        compression_zstd_level: u32 = "6", parse::between::<_, 0, 19>, Stop;
        compression_gzip_level: u32 = "6", parse::between::<_, 0, 9>, Stop;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::layers::variable_rows;

    #[test]
    fn the_manual_lists_exactly_these_variables_with_their_defaults() {
        let manual = include_str!("../../../docs/configuration.md");
        let mut documented: Vec<_> = (manual.lines().filter(|line| line.starts_with("| `")))
            .map(|row| {
                let cells: Vec<_> = row.split('|').map(str::trim).collect();
                let name = cells[1].trim_matches(['`', ' ', '†']).to_owned();
                // A default in code style is the very text that the variable would have.
                let default = cells[2]
                    .strip_prefix('`')
                    .and_then(|rest| rest.strip_suffix('`'));
                (name, default, cells[1].ends_with('†'))
            })
            .collect();
        let mut read: Vec<_> = variable_rows()
            .map(|row| {
                let default = row.default.filter(|text| !text.is_empty());
                (
                    row.name.to_ascii_uppercase(),
                    default,
                    row.on_bad == OnBad::Warn,
                )
            })
            .collect();
        documented.sort();
        read.sort();
        assert_eq!(documented, read);
    }
}
