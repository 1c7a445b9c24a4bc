//! Takes finished requests off the request path, and feeds their spans to the batch processor.
//!
//! A request's spans are queued or dropped together. The processor would drop single spans without
//! a count, so it is only given what it has room for.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SpanProcessor};
use shm_proto::spans::{SAMPLED, SpanTree};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::convert::Converter;
use super::transport::OtlpTransport;
use super::{Collector, settings};
use crate::config::TraceSettings;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::recording::{Consumer, Record};

/// The longest that a stopping server waits for the collector.
const FLUSH_TIME: Duration = Duration::from_secs(5);

/// Requests that end within this time cost one wake-up of the exporter's thread.
const GATHERING_TIME: Duration = Duration::from_millis(5);

/// With less room than this, gathering could be what fills the queue.
const AMPLE_ROOM: usize = 1024;

#[derive(Debug)]
pub(super) struct Gauges {
    pub(super) metrics: &'static Metrics,
    /// Free places in the processor's queue.
    pub(super) room: Semaphore,
    /// Spans that wait for such a place.
    waiting: AtomicUsize,
    /// The last batch was lost.
    pub(super) failing: AtomicBool,
}

enum ExportJob {
    Export(Arc<Record>, usize),
    Stop(oneshot::Sender<()>),
}

pub struct Exporter {
    jobs: mpsc::UnboundedSender<ExportJob>,
    gauges: Arc<Gauges>,
}

impl Exporter {
    pub fn start(
        settings: &TraceSettings,
        collector: Collector,
        listen: SocketAddr,
        metrics: &'static Metrics,
    ) -> Result<Self> {
        let queue_size = settings.otel_bsp_max_queue_size;
        let gauges = Arc::new(Gauges {
            metrics,
            room: Semaphore::new(queue_size),
            waiting: AtomicUsize::new(0),
            failing: AtomicBool::new(false),
        });
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let transport = {
            let _current = runtime.enter();
            OtlpTransport::new(collector, gauges.clone())?
        };
        let batching = BatchConfigBuilder::default()
            .with_max_queue_size(queue_size)
            .with_max_export_batch_size(queue_size.min(settings.otel_bsp_max_export_batch_size))
            .with_scheduled_delay(settings.otel_bsp_schedule_delay);
        let mut processor = BatchSpanProcessor::new(transport, batching.build());
        processor.set_resource(&settings::resource(settings));
        let (jobs, inbox) = mpsc::unbounded_channel();
        let feeding = feed(inbox, Converter::new(listen), processor, gauges.clone());
        let thread = std::thread::Builder::new().name("oxphp-otlp".into());
        thread.spawn(move || runtime.block_on(feeding))?;
        Ok(Self { jobs, gauges })
    }

    /// For `/health`.
    pub fn health(&self) -> &'static str {
        match self.gauges.failing.load(Relaxed) {
            _ if self.jobs.is_closed() => "failed",
            true => "degraded",
            false => "ok",
        }
    }

    /// Sends what is queued. Call it once the last request has ended.
    pub async fn stop(&self) {
        let (stopped, flushed) = oneshot::channel();
        let _ = self.jobs.send(ExportJob::Stop(stopped));
        if !matches!(tokio::time::timeout(FLUSH_TIME, flushed).await, Ok(Ok(()))) {
            let cause = "the collector did not answer before the server stopped";
            tracing::warn!(cause, "OTLP span export failed");
        }
    }
}

impl Consumer for Exporter {
    fn accept(&self, record: &Arc<Record>) {
        if record.purposes & SAMPLED == 0 {
            return;
        }
        let counts = SpanTree::peek_counts(&record.encoded_spans);
        let (spans, mut dropped) = (1 + counts.kept as usize, u64::from(counts.dropped));
        let Gauges { room, waiting, .. } = &*self.gauges;
        let admit = |waiting| (waiting < room.available_permits()).then_some(waiting + spans);
        match waiting.fetch_update(Relaxed, Relaxed, admit) {
            Ok(_) => _ = self.jobs.send(ExportJob::Export(record.clone(), spans)),
            Err(_) => dropped += spans as u64,
        }
        self.gauges.metrics.otel_dropped_spans_total.inc_by(dropped);
    }
}

async fn feed(
    mut jobs: mpsc::UnboundedReceiver<ExportJob>,
    converter: Converter,
    processor: BatchSpanProcessor,
    gauges: Arc<Gauges>,
) {
    let stopped = loop {
        let (record, mut counted) = match jobs.recv().await {
            Some(ExportJob::Export(record, counted)) => (record, counted),
            Some(ExportJob::Stop(stopped)) => break stopped,
            None => return,
        };
        for span in converter.spans_of(&record) {
            let place = gauges.room.acquire().await;
            place.expect("nobody closes it").forget();
            processor.on_end(span);
            if counted > 0 {
                counted -= 1;
                gauges.waiting.fetch_sub(1, Relaxed);
            }
        }
        gauges.waiting.fetch_sub(counted, Relaxed);
        if jobs.is_empty() && gauges.room.available_permits() >= AMPLE_ROOM {
            tokio::time::sleep(GATHERING_TIME).await;
        }
    };
    // This thread must go on driving the connection meanwhile.
    let flush = move || processor.shutdown_with_timeout(FLUSH_TIME);
    if let Ok(Ok(())) = tokio::task::spawn_blocking(flush).await {
        let _ = stopped.send(());
    }
    // Timers that outlived their runtime would panic.
    std::future::pending().await
}
