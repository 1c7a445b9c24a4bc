//! What tracing every request with APM on costs the `laravel` workloads.

use test_support::{Collector, ServerBuilder};

use super::Finding;
use super::pairs::Comparison;
use crate::contest::Settings;
use crate::stage::Stage;
use crate::workloads::{Content, WORKLOADS, Workload};

const MAX_LOSS: f64 = 0.05;

fn compare(builder: &ServerBuilder, workload: &'static Workload, settings: &Settings) -> Finding {
    let stage = Stage::set_up(workload);
    let collector = Collector::start_discarding();
    let plain = (builder.clone().env("APP_PRESET", workload.name)).env("TOKIO_WORKERS", "1");
    let traced = (plain.clone().with_apm(&collector)).env("OTEL_BSP_SCHEDULE_DELAY", "");
    let mut is_complete = true;
    let comparison = Comparison::run(&stage, [&plain, &traced], settings, |internal| {
        let metrics = internal.get("/metrics").text();
        is_complete &= ["dropped_spans", "export_failed_spans"]
            .iter()
            .all(|name| metrics.contains(&format!("\noxphp_otel_{name}_total 0\n")));
    });
    assert!(collector.attempts() > 0, "nothing was exported");

    Finding {
        subject: workload.title().leak(),
        measured: comparison.describe() + if is_complete { "" } else { ", spans lost" },
        target: format!("> -{:.0}%", 100.0 * MAX_LOSS),
        is_met: comparison.loss() < MAX_LOSS && is_complete,
    }
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let laravel = WORKLOADS
        .iter()
        .filter(|workload| workload.name == "laravel")
        .filter(|workload| {
            matches!(
                workload.content,
                Content::Application {
                    observes: false,
                    ..
                }
            )
        });
    laravel
        .map(|workload| compare(&builder, workload, settings))
        .collect()
}
