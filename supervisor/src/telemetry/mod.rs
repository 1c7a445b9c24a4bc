//! What the server tells about itself and its requests: metrics, logs, traces and profiles.

pub mod profiler;
pub mod traces;

pub mod observation;

pub mod recording;

pub mod logging;
pub mod metrics;
pub mod outbound;
pub mod site_label;
pub mod trace_context;

use std::sync::Arc;

/// The parts that run beside the requests.
#[derive(Clone)]
pub struct Telemetry {
    pub metrics: &'static metrics::Metrics,
    pub exporter: Option<Arc<traces::Exporter>>,
    pub profiler: Option<Arc<profiler::Profiler>>,
}

impl Telemetry {
    pub fn consumers(&self) -> recording::Consumers {
        (self.exporter.iter().map(|it| it.clone() as _))
            .chain(self.profiler.iter().map(|it| it.clone() as _))
            .collect()
    }

    /// Call it once the last request has ended.
    pub async fn stop(&self) {
        if let Some(exporter) = &self.exporter {
            exporter.stop().await;
        }
        if let Some(profiler) = &self.profiler {
            profiler.stop().await;
        }
    }
}
