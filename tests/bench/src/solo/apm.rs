//! What tracing every request with APM on costs the `laravel` workloads.

use test_support::{Collector, Endpoint, Server, ServerBuilder};

use super::Finding;
use crate::contender::{Contender, Entrant, Workers};
use crate::contest::Settings;
use crate::load::measure;
use crate::stage::Stage;
use crate::table::median;
use crate::workloads::{WORKLOADS, Workload};

const MAX_LOSS: f64 = 0.05;

fn compare(builder: &ServerBuilder, workload: &'static Workload, settings: &Settings) -> Finding {
    let stage = Stage::set_up(workload);
    let collector = Collector::start_discarding();
    let plain = (builder.clone().env("APP_PRESET", workload.name))
        .env("TOKIO_WORKERS", "1")
        // A first, slow second must not void a run.
        .env("QUEUE_WAIT_TIMEOUT_MS", "30000");
    let traced =
        (plain.clone().with_apm(&collector).with_internal()).env("OTEL_BSP_SCHEDULE_DELAY", "");
    let [plain, traced] = [plain, traced].map(|builder| builder.start_on(&stage.site));
    let internal = traced.internal();
    let entrant = |server: Server| Entrant {
        contender: Contender::Oxphp,
        workers: Workers { http: 1, php: 2 },
        masters: vec![server.supervisor()],
        server: Box::new(server),
    };
    let entrants = [plain, traced].map(entrant);
    // Short runs, each server first in turn, so that both meet the same disturbances.
    let pair = |turn: usize| {
        let [first, second] = [turn, turn + 1].map(|it| measure(&stage, &entrants[it % 2], 1));
        let mut pair = [first?, second?];
        pair.rotate_left(turn % 2);
        Some(pair)
    };
    let wanted = settings.rounds * settings.seconds as usize;
    let pairs: Vec<_> = (0..2 * wanted + 2)
        .filter_map(pair)
        .skip(1)
        .take(wanted)
        .collect();
    assert_eq!(pairs.len(), wanted, "too many rounds were void");
    let metrics = internal.get("/metrics").text();
    let is_complete = ["dropped_spans", "export_failed_spans"]
        .iter()
        .all(|name| metrics.contains(&format!("\noxphp_otel_{name}_total 0\n")));
    assert!(collector.attempts() > 0, "nothing was exported");

    let loss = median(
        pairs
            .iter()
            .map(|[off, on]| 1.0 - on.per_second / off.per_second),
    );
    Finding {
        subject: workload.title().leak(),
        measured: format!(
            "{:+.1}% requests/s, {:+.0} µs CPU on {:.0} µs{}",
            -100.0 * loss,
            median(pairs.iter().map(|[off, on]| on.cpu_each - off.cpu_each)),
            median(pairs.iter().map(|[off, _]| off.cpu_each)),
            if is_complete { "" } else { ", spans lost" },
        ),
        target: format!("> -{:.0}%", 100.0 * MAX_LOSS),
        is_met: loss < MAX_LOSS && is_complete,
    }
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let laravel = WORKLOADS
        .iter()
        .filter(|workload| workload.name == "laravel");
    laravel
        .map(|workload| compare(&builder, workload, settings))
        .collect()
}
