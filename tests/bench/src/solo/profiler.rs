//! What the profiler costs a Laravel page: while it only stands by, and for a profiled request.

use test_support::{ServerBuilder, Value};

use super::Finding;
use super::pairs::Comparison;
use crate::contest::Settings;
use crate::stage::Stage;
use crate::workloads::WORKLOADS;

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let workload = WORKLOADS.iter().find(|it| it.title() == "laravel page");
    let stage = Stage::set_up(workload.expect("Laravel has a page"));
    let plain = (builder.env("APP_PRESET", "laravel")).env("TOKIO_WORKERS", "1");
    let compare = |subject, is_profiled: bool| {
        let profiling = (plain.clone().env("PROFILER_ENABLED", "true"))
            .env("PROFILER_SAMPLE_RATE", u8::from(is_profiled).to_string())
            .env("PROFILER_OUTPUT_DIR", stage.site.tmp().join("profiles"));
        let mut stats = Value::Null;
        let comparison = Comparison::run(&stage, [&plain, &profiling], settings, |internal| {
            stats = internal.get("/__profiler/stats").json();
        });
        let [spans, runs] = [
            &stats["spans_collected_total"],
            &stats["runs_total"]["sample"],
        ]
        .map(|count| count.as_u64().expect("a counter"));
        assert_eq!(runs > 0, is_profiled);
        let each = spans
            .checked_div(runs)
            .map(|each| format!(", {each} spans each"));
        Finding {
            subject,
            measured: comparison.describe() + &each.unwrap_or_default(),
            target: "none".into(),
            is_met: true,
        }
    };
    vec![
        compare("laravel page, not profiled", false),
        compare("laravel page, profiled", true),
    ]
}
