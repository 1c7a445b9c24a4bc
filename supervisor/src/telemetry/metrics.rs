//! Every metric that the server exposes. All of them live in the supervisor, so they outlast workers.

use std::collections::HashMap;
use std::sync::OnceLock;

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
};

use shm_proto::notice::{Fallback, RecycleReason};

use super::site_label::Label;
use crate::config::ProfileFormat;

/// The first four mean overload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    QueueFull,
    WaitTimeout,
    WaitingFull,
    WaitingBytes,
    ShuttingDown,
    PoolUnavailable,
}

impl Refusal {
    pub const NAMES: [&str; 6] = [
        "queue_full",
        "wait_timeout",
        "waiting_full",
        "waiting_bytes",
        "shutting_down",
        "pool_unavailable",
    ];
}

/// What has made a request a run of the profiler.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub enum Trigger {
    Header,
    Cookie,
    Query,
    SampleRate,
    Sdk,
}

impl Trigger {
    pub const LABELS: [&str; 5] = ["header", "cookie", "query", "sample", "sdk"];
}

/// Why a request has gone past the page cache.
#[derive(Clone, Copy)]
pub enum Bypass {
    Method,
    Authorization,
    Cookie,
    /// It has a body, a range or a precondition, is profiled, or is for an error's document.
    Request,
}

impl Bypass {
    const NAMES: [&str; 4] = ["method", "authorization", "cookie", "request"];
}

/// Why the server has closed a WebSocket or an event stream that nobody had told it to close.
#[derive(Clone, Copy)]
pub enum Dropped {
    TooSlow,
    TooBig,
    TooManyTopics,
    Silent,
    Protocol,
    ScriptFailed,
    Overloaded,
}

impl Dropped {
    const NAMES: [&str; 7] = [
        "too_slow",
        "too_big",
        "too_many_topics",
        "silent",
        "protocol",
        "script_failed",
        "overloaded",
    ];
}

#[derive(Clone, Copy)]
pub enum Cancellation {
    ClientAbort,
    Timeout,
    Shutdown,
}

/// A counter with one label and a fixed set of values, looked up by index.
#[derive(Debug)]
pub struct Labelled {
    family: IntCounterVec,
    values: &'static [&'static str],
    series: Vec<OnceLock<IntCounter>>,
}

impl Labelled {
    /// A series appears when it is first asked for.
    pub fn at(&self, index: usize) -> &IntCounter {
        self.series[index].get_or_init(|| self.family.with_label_values(&[self.values[index]]))
    }

    fn with_zeros(self) -> Self {
        (0..self.values.len()).for_each(|index| _ = self.at(index));
        self
    }
}

struct Maker<'a> {
    registry: &'a Registry,
    name: &'a str,
    help: &'a str,
}

impl Maker<'_> {
    fn add<M: Collector + Clone + 'static>(
        &self,
        make: impl FnOnce(Opts) -> prometheus::Result<M>,
    ) -> M {
        let metric =
            make(Opts::new(self.name, self.help).namespace("oxphp")).expect("a valid metric");
        self.registry
            .register(Box::new(metric.clone()))
            .expect("a unique name");
        metric
    }

    fn counter(&self) -> IntCounter {
        self.add(IntCounter::with_opts)
    }

    fn gauge(&self) -> IntGauge {
        self.add(IntGauge::with_opts)
    }

    fn counters(&self, labels: &[&str]) -> IntCounterVec {
        self.add(|options| IntCounterVec::new(options, labels))
    }

    fn gauges(&self, label: &str) -> GaugeVec {
        self.add(|options| GaugeVec::new(options, &[label]))
    }

    fn labelled(&self, label: &str, values: &'static [&'static str]) -> Labelled {
        Labelled {
            family: self.counters(&[label]),
            values,
            series: vec![OnceLock::new(); values.len()],
        }
    }

    fn histogram(&self, bounds: &[u32]) -> Histogram {
        let buckets = bounds.iter().copied().map(f64::from).collect();
        self.add(|options| Histogram::with_opts(HistogramOpts::from(options).buckets(buckets)))
    }
}

/// `name: Type = how to make it, "help";`, grouped by registry. The metric is `oxphp_<name>`.
macro_rules! metrics {
    ($maker:ident; $($registry:ident { $($name:ident: $type:ty = $make:expr, $help:literal;)* })*) => {
        #[derive(Debug)]
        pub struct Metrics {
            /// `None` for the server's own, which a site that is not listed in a file shares.
            pub site: Label,
            of_sites: Mutex<HashMap<&'static str, &'static Metrics>>,
            $(pub $registry: Registry, $(pub $name: $type,)*)*
        }

        impl Metrics {
            fn labelled(site: Label) -> &'static Self {
                $(let $registry = Registry::new();)*
                Box::leak(Box::new(Self { site, of_sites: Mutex::default(), $(
                    $($name: {
                        let $maker = Maker { registry: &$registry, name: stringify!($name), help: $help };
                        $make
                    },)*
                    $registry,
                )*}))
            }
        }
    };
}

pub(super) const METHODS: [&str; 10] = [
    "GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "QUERY", "OTHER",
];
const DURATION_BOUNDS: [u32; 12] = [
    100, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
];
const WAIT_BOUNDS: [u32; 13] = [
    50, 100, 250, 500, 1000, 2500, 5000, 10_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
];
const HANDLER_BOUNDS: [u32; 9] = [100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000];
const RESTORE_BOUNDS: [u32; 10] = [10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 50_000];
const PAGE_BOUNDS: [u32; 9] = [32, 64, 128, 256, 512, 1024, 2048, 4096, 16_384];

metrics! {
    m;
    always {
        uptime_seconds: Gauge = m.add(Gauge::with_opts), "Time since the server started.";
        active_connections: IntGauge = m.gauge(), "Open public connections.";
        accept_stalled: IntGauge = m.gauge(), "1 while MAX_CONNECTIONS holds new connections back.";
        accept_stalls_total: IntCounter = m.counter(), "Connections that arrived at MAX_CONNECTIONS.";
        rate_limited_total: IntCounter = m.counter(), "Requests refused by RATE_LIMIT.";
        reloads_total: Labelled = m.labelled("result", &["ok", "failed"]).with_zeros(), "Reloads by result.";
        log_lines_dropped_total: IntCounter = m.counter(), "Log lines dropped because their reader was too slow.";
    }
    of_requests {
        requests_total: IntCounter = m.counter(), "Requests on the public listener.";
        requests_by_method_total: Labelled = m.labelled("method", &METHODS), "Requests by method.";
        responses_by_status_total: Labelled = m.labelled("status", &["1xx", "2xx", "3xx", "4xx", "5xx"]),
            "Responses by class of status.";
        request_bytes_total: IntCounter = m.counter(), "Request body bytes received.";
        response_bytes_total: IntCounter = m.counter(), "Response body bytes sent.";
        request_cancelled_total: Labelled = m.labelled("reason", &["client_abort", "timeout", "shutdown"]).with_zeros(),
            "Requests that ended early, by cause.";
        request_duration_us: Histogram = m.histogram(&DURATION_BOUNDS), "Microseconds from request head to last byte.";
    }
    of_a_site {
        certificate_expiry_timestamp_seconds: GaugeVec = m.gauges("host"),
            "When each host's certificate expires, or 0 while it has none.";
        certificate_lifetime_seconds: GaugeVec = m.gauges("host"), "From that certificate's start to its expiry.";
        process_restarts_total: IntCounterVec = m.counters(&["process"]), "Times that a background process was started again.";
        process_failures_total: IntCounterVec = m.counters(&["process"]),
            "Runs of a background process that could not start, or ended with an error.";
        php_deny_total: IntCounter = m.counter(), "Requests denied by PHP_DENY_PATHS.";
        path_deny_total: IntCounter = m.counter(), "Requests denied by .oxphpdeny.";
        static_cache_hits_total: IntCounter = m.counter(), "Static files served from memory.";
        static_cache_misses_total: IntCounter = m.counter(), "Static files read from disk.";
        compressed_responses_total: IntCounter = m.counter(), "Responses sent compressed.";
        compression_bytes_saved_total: IntCounter = m.counter(), "Bytes that compression removed.";

        websocket_connections: IntGauge = m.gauge(), "Open WebSockets.";
        websocket_messages_total: IntCounter = m.counter(), "Messages that WebSocket clients have sent.";
        event_streams: IntGauge = m.gauge(), "Event streams that scripts have handed over.";
        realtime_published_total: IntCounter = m.counter(), "Messages published to a topic or a connection.";
        realtime_deliveries_total: IntCounter = m.counter(), "Those messages, counted once for each subscriber.";
        realtime_dropped_total: Labelled = m.labelled("reason", &Dropped::NAMES).with_zeros(),
            "WebSockets and event streams that the server closed or had no room for, by cause.";

        pending_requests: IntGauge = m.gauge(), "PHP requests that wait, queue or run without an answer yet.";
        dropped_requests_total: IntCounter = m.counter(), "Requests lost with the worker that had taken them.";
        admission_refused_total: Labelled = m.labelled("reason", &Refusal::NAMES).with_zeros(),
            "PHP requests refused before they ran, by cause.";
        admission_wait_wasted_total: IntCounter = m.counter(),
            "Requests that waited the full time while the pool started none.";
        abandoned_work_total: IntCounter = m.counter(), "Requests taken from the queue for a client that left.";
        queue_wait_us: Histogram = m.histogram(&WAIT_BOUNDS), "Microseconds from arrival to pickup by a worker.";

        workers_current: IntGauge = m.gauge(), "Live worker processes.";
        busy_workers: IntGauge = m.gauge(), "Workers with a request.";
        workers_idle: IntGauge = m.gauge(), "Workers without a request.";
        workers_min: IntGauge = m.gauge(), "The smallest size of the pool.";
        workers_max: IntGauge = m.gauge(), "The largest size of the pool.";
        workers_spawned_total: IntCounter = m.counter(), "Workers started.";
        workers_retired_total: IntCounter = m.counter(), "Workers ended for being idle.";
        worker_request_age_seconds: GaugeVec = m.gauges("worker_id"), "How long each worker has had its oldest request.";
        worker_long_running_total: IntCounterVec = m.counters(&["worker_id"]),
            "Scans, one a second, that found a request older than a minute.";
        worker_stuck_total: IntCounterVec = m.counters(&["worker_id", "kind"]), "The same, by what the worker was doing.";
    }
    with_a_page_cache {
        page_cache_hits_total: IntCounter = m.counter(), "Requests answered with a stored page.";
        page_cache_misses_total: IntCounter = m.counter(), "Requests that found no fresh page, and ran PHP.";
        page_cache_bypasses_total: Labelled = m.labelled("reason", &Bypass::NAMES).with_zeros(),
            "Requests that the page cache may not answer, by cause.";
        page_cache_purges_total: IntCounter = m.counter(), "Purges by PHP or by the command.";
        page_cache_bytes: IntGauge = m.gauge(), "Memory that the site's stored pages take.";
        page_cache_capacity_bytes: IntGauge = m.gauge(), "The site's share of PAGE_CACHE_BYTES.";
    }
    with_a_queue {
        queue_depth: IntGauge = m.gauge(), "Requests that hold a queue slot.";
        queue_capacity: IntGauge = m.gauge(), "Queue slots in all.";
        admission_slots_available: IntGauge = m.gauge(), "Free queue slots.";
        admission_wait_budget_us: IntGauge = m.gauge(), "Microseconds that a request arriving now may wait.";
        admission_wait_budget_ceiling_us: IntGauge = m.gauge(), "QUEUE_WAIT_TIMEOUT_MS in microseconds.";
    }
    with_an_async_pool {
        async_tasks_in_flight: IntGauge = m.gauge(), "Async tasks that are queued or running.";
        async_tasks_in_flight_limit: IntGauge = m.gauge(), "ASYNC_MAX_FIBERS times ASYNC_WORKERS.";
    }
    after_a_task {
        async_tasks_dispatched_total: IntCounter = m.counter(), "Async tasks accepted.";
        async_tasks_completed_total: IntCounter = m.counter(), "Async tasks that returned.";
        async_tasks_failed_total: IntCounter = m.counter(), "Async tasks that threw, exited or were lost.";
        async_tasks_cancelled_total: IntCounter = m.counter(), "Async tasks that an await gave up on.";
        async_tasks_rejected_total: IntCounter = m.counter(), "Async tasks refused at their dispatch.";
        async_tasks_stranded_total: IntCounter = m.counter(), "Async tasks still running a second after their cancellation.";
    }
    after_task_output {
        async_output_discarded_bytes_total: IntCounter = m.counter(), "Bytes that async tasks printed.";
    }
    in_a_cluster {
        cluster_connected: IntGauge = m.gauge(), "1 while the Redis of CLUSTER_REDIS_URL answers.";
        cluster_peers: IntGauge = m.gauge(), "Other servers that have been heard in the last seconds.";
        cluster_unsent_total: IntCounter = m.counter(), "Messages, purges and changes of presence that Redis could not take.";
        cluster_refused_total: IntCounter = m.counter(), "Items from Redis that were malformed or over a limit.";
    }
    with_export {
        otel_export_failures_total: IntCounter = m.counter(), "Batches of spans given up, after any retries.";
        otel_export_failed_spans_total: IntCounter = m.counter(), "Spans in those batches.";
        otel_export_retries_total: IntCounter = m.counter(), "Times that a batch was sent again.";
        otel_dropped_spans_total: IntCounter = m.counter(), "Spans dropped by a full queue or a request's limit.";
    }
    with_profiler {
        profiler_runs_total: Labelled = m.labelled("source", &Trigger::LABELS).with_zeros(), "Profiled requests by trigger.";
        profiler_spans_collected_total: IntCounter = m.counter(), "Spans in those runs.";
        profiler_bytes_written_total: Labelled = m.labelled("format", ProfileFormat::NAMES).with_zeros(),
            "Bytes of profile files written.";
        profiler_disk_drops_total: IntCounter = m.counter(), "Runs not written: over the disk rate, or for an error.";
        profiler_http_push_failures_total: IntCounter = m.counter(), "Pushes given up, after any retries.";
        profiler_truncated_total: IntCounter = m.counter(), "Runs that reached PROFILER_MAX_SPANS.";
        profiler_in_memory_runs: IntGauge = m.gauge(), "Runs cached in memory.";
    }
    in_worker_mode {
        worker_mode_enabled: IntGauge = m.gauge(), "1, since this exists only in worker mode.";
        pool_stalled: IntGauge = m.gauge(), "1 while idle workers have left requests waiting for over a minute.";
        worker_requests_handled_total: IntCounter = m.counter(), "Requests that a handler has finished.";
        worker_soft_resets_total: IntCounter = m.counter(), "Resets of request state between requests.";
        worker_recycles_total: IntCounter = m.counter(), "Workers replaced by a recycle.";
        worker_recycles_by_reason_total: Labelled = m.labelled("reason", &RecycleReason::NAMES).with_zeros(),
            "Recycles by cause.";
        worker_memory_bytes: GaugeVec = m.gauges("worker"), "The PHP heap at the end of each worker's last request.";
        worker_uptime_seconds: GaugeVec = m.gauges("worker"), "The age of each worker process.";
        worker_requests_count: GaugeVec = m.gauges("worker"), "Requests that each worker process has finished.";
        worker_request_fibers_active: GaugeVec = m.gauges("worker"), "Requests that each worker has in flight.";
        worker_request_duration_us: Histogram = m.histogram(&HANDLER_BOUNDS),
            "Microseconds from pickup to the end of the handler.";
    }
    in_snapshot_mode {
        snapshot_restore_us: Histogram = m.histogram(&RESTORE_BOUNDS), "Microseconds that a restore took.";
        snapshot_restored_pages: Histogram = m.histogram(&PAGE_BOUNDS), "Pages that a restore copied back.";
        snapshot_fallbacks_total: Labelled = m.labelled("reason", &Fallback::NAMES).with_zeros(),
            "Workers replaced because they could not be restored exactly, by cause.";
    }
}

impl Metrics {
    /// They last as long as the process.
    pub fn new() -> &'static Self {
        Self::labelled(None)
    }

    /// The same for each name, so that a site's counters outlast its reloads.
    pub fn of_site(&self, name: &str) -> &'static Self {
        let mut sites = self.of_sites.lock();
        sites.get(name).copied().unwrap_or_else(|| {
            let name = &*name.to_owned().leak();
            *sites.entry(name).or_insert(Self::labelled(Some(name)))
        })
    }

    pub fn cancelled(&self, cause: Cancellation) {
        self.request_cancelled_total.at(cause as usize).inc();
    }

    pub fn dropped(&self, cause: Dropped) {
        self.realtime_dropped_total.at(cause as usize).inc();
    }

    pub fn compressed(&self, original: usize, encoded: usize) {
        self.compression_bytes_saved_total
            .inc_by(original.saturating_sub(encoded) as u64);
    }
}
