//! The results as one Markdown table. Every figure is a median over the rounds.

use crate::chart::Bar;
use crate::contender::Contender;
use crate::contest::Standing;
use crate::load::Sample;
use crate::solo::Finding;
use crate::workloads::{Target, Workload};

const HEADINGS: [&str; 11] = [
    "Workload",
    "Server",
    "HTTP+PHP workers",
    "Requests/s",
    "CPU each",
    "p50",
    "p99",
    "PSS",
    "Ratio",
    "Target",
    "Result",
];

type Row = [String; HEADINGS.len()];

pub struct Table {
    rows: Vec<Row>,
    pub bars: Vec<Bar>,
}

impl Table {
    pub fn new() -> Self {
        Self {
            rows: vec![HEADINGS.map(str::to_owned)],
            bars: Vec::new(),
        }
    }

    /// The first standing is the baseline of the ratios.
    pub fn add(&mut self, workload: &Workload, standings: &[Standing]) {
        let rows = standings
            .iter()
            .map(|standing| row(workload, standing, standings));
        self.rows.extend(rows);
        let ours = standings.iter().find(|it| it.contender == Contender::Oxphp);
        let ratio_of = |figure| ratio(ours.expect("we take part"), &standings[0], figure);
        let speed = match workload.target {
            Target::ThroughputAtLeast(_) => ratio_of(|sample| sample.per_second),
            Target::MedianLatencyAtMost(_) => 1.0 / ratio_of(|sample| sample.p50),
        };
        let title = workload.title();
        self.bars.push(Bar { title, speed });
    }

    pub fn add_findings(&mut self, name: &str, findings: Vec<Finding>) {
        for finding in findings {
            let mut row = Row::default();
            let [workload, server, .., target, result] = &mut row;
            *workload = format!("{name}: {}", finding.subject);
            *server = Contender::Oxphp.name().to_owned();
            *target = finding.target;
            *result = format!("{}: {}", verdict(finding.is_met), finding.measured);
            self.rows.push(row);
        }
    }

    pub fn add_failure(&mut self, title: &str) {
        let mut row = Row::default();
        row[0] = title.to_owned();
        row[HEADINGS.len() - 1] = "not measured".to_owned();
        self.rows.push(row);
    }

    pub fn print(mut self) {
        let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
            self.rows
                .iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap()
        });
        self.rows.insert(1, widths.map(|width| "-".repeat(width)));
        for row in &self.rows {
            let cells = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}"));
            println!("| {} |", cells.collect::<Vec<_>>().join(" | "));
        }
    }
}

fn row(workload: &Workload, standing: &Standing, all: &[Standing]) -> Row {
    let baseline = &all[0];
    let is_behind_classic = (all.iter().filter(|it| it.contender == Contender::Classic))
        .any(|classic| ratio(standing, classic, |sample| sample.per_second) < 1.0);
    let typical = |figure: fn(&Sample) -> f64| median(standing.samples.iter().map(figure));
    let ratio_of = |figure| ratio(standing, baseline, figure);
    let (ratio, target, is_met) = match workload.target {
        Target::ThroughputAtLeast(goal) => {
            let ratio = ratio_of(|sample| sample.per_second);
            (ratio, format!("≥ {goal}×"), ratio >= goal)
        }
        Target::MedianLatencyAtMost(goal) => {
            let ratio = ratio_of(|sample| sample.p50);
            (ratio, format!("p50 ≤ {goal}×"), ratio <= goal)
        }
    };
    let (own_bytes, base_bytes) = (standing.body_bytes, baseline.body_bytes);
    let (target, result) = if standing.contender != Contender::Oxphp {
        Default::default()
    } else if workload.gzip_level.is_some() && own_bytes > base_bytes {
        (
            target,
            format!("missed: {own_bytes} bytes against {base_bytes}"),
        )
    } else if is_behind_classic {
        (target, "missed: slower than classic mode".to_owned())
    } else {
        (target, verdict(is_met).to_owned())
    };
    let pss: Option<Vec<f64>> = standing.samples.iter().map(|sample| sample.pss).collect();
    [
        workload.title(),
        standing.contender.name().to_owned(),
        standing.workers.to_string(),
        rounded(typical(|sample| sample.per_second)),
        time(typical(|sample| sample.cpu_each)),
        time(typical(|sample| sample.p50)),
        time(typical(|sample| sample.p99)),
        pss.map_or("hidden".to_owned(), |pss| {
            format!("{:.0} MB", median(pss) / 1e6)
        }),
        format!("{ratio:.2}×"),
        target,
        result,
    ]
}

fn ratio(standing: &Standing, baseline: &Standing, figure: fn(&Sample) -> f64) -> f64 {
    let rounds = standing.samples.iter().zip(&baseline.samples);
    median(rounds.map(|(own, base)| figure(own) / figure(base)))
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "missed" }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn rounded(value: f64) -> String {
    format!("{value:.decimals$}", decimals = usize::from(value < 100.0))
}

fn time(micros: f64) -> String {
    if micros < 1000.0 {
        format!("{} µs", rounded(micros))
    } else {
        format!("{} ms", rounded(micros / 1000.0))
    }
}
