//! The `oxphp_shared_*` series, read from the heap at each scrape.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use prometheus::proto::MetricType::{self, COUNTER, GAUGE, HISTOGRAM};
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily};
use shm_proto::shared::inspect::{PoolTally, View};
use shm_proto::shared::{Heap, Kind, Line, WAIT_BUCKETS};

use super::{Totals, ratio};

/// By site. A scrape can miss an entry while it is being freed, and a counter must not go back.
static HIGHEST_OPERATIONS: Mutex<BTreeMap<Option<&str>, [u64; Kind::ALL.len()]>> =
    Mutex::new(BTreeMap::new());

struct Page(Vec<MetricFamily>);

impl Page {
    /// The samples that follow belong to it. It needs at least one.
    fn family(&mut self, name: &str, type_: MetricType, help: &str) -> &mut Self {
        let mut family = MetricFamily::default();
        family.set_name(format!("oxphp_shared_{name}"));
        family.set_help(help.into());
        family.set_field_type(type_);
        self.0.push(family);
        self
    }

    fn add(&mut self, labels: &[(&str, &str)]) -> &mut Metric {
        let pair = |&(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        let metrics = self
            .0
            .last_mut()
            .expect("a family comes first")
            .mut_metric();
        metrics.push(Metric::from_label(labels.iter().map(pair).collect()));
        metrics.last_mut().expect("it has just been added")
    }

    /// The family's type decides which of the two values is shown.
    fn sample(&mut self, labels: &[(&str, &str)], value: f64) {
        let (mut counter, mut gauge) = (Counter::default(), Gauge::default());
        counter.set_value(value);
        gauge.set_value(value);
        let metric = self.add(labels);
        metric.set_counter(counter);
        metric.set_gauge(gauge);
    }
}

type Figure = fn(&Heap, View) -> f64;

/// The kind, the name and the help of each series that has only an entry's id as its label.
#[rustfmt::skip]
const PER_ENTRY: &[(Kind, &str, &str, Figure)] = &[
    (Kind::Channel, "channel_count", "Queued items.", |heap, it| heap.item_count(it.entry) as f64),
    (Kind::Channel, "channel_senders_blocked", "Senders that wait.", |_, it| it.waiters(Line::Senders) as f64),
    (Kind::Channel, "channel_receivers_blocked", "Receivers that wait.", |_, it| it.waiters(Line::Takers) as f64),
    (Kind::Channel, "channel_items_sent_total", "Items accepted.", |_, it| it.sent_and_dropped()[0] as f64),
    (Kind::Channel, "channel_items_dropped_total", "Items that sendMany left unsent.", |_, it| it.sent_and_dropped()[1] as f64),
    (Kind::Map, "map_entries", "Keys.", |heap, it| heap.key_count(it.entry) as f64),
    (Kind::Map, "map_max_entries", "The limit on keys, or 0.", |heap, it| heap.limit(it.entry) as f64),
    (Kind::Map, "map_saturation", "Keys as a share of the limit, or 0.", |heap, it| ratio(heap.key_count(it.entry), heap.limit(it.entry))),
    (Kind::Pool, "pool_count", "Live resources.", |heap, it| heap.pool_stats(it.entry).size() as f64),
    (Kind::Pool, "pool_in_use", "Resources in use.", |heap, it| heap.pool_stats(it.entry).in_use as f64),
    (Kind::Pool, "pool_idle", "Idle resources.", |heap, it| heap.pool_stats(it.entry).idle as f64),
    (Kind::Pool, "pool_waiting", "Callers that wait for a resource.", |heap, it| heap.pool_stats(it.entry).waiting as f64),
];

pub fn gather(heap: &Heap, site: Option<&'static str>) -> Vec<MetricFamily> {
    let mut page = Page(Vec::new());
    server_wide(heap, site, &mut page);
    let views: Vec<_> = (heap.views())
        .filter(|view| matches!(view.kind, Kind::Channel | Kind::Map | Kind::Pool))
        .collect();
    let of = |kind| views.iter().copied().filter(move |view| view.kind == kind);
    for &(kind, name, help, figure) in PER_ENTRY.iter().filter(|it| of(it.0).next().is_some()) {
        let type_ = if name.ends_with("_total") {
            COUNTER
        } else {
            GAUGE
        };
        page.family(name, type_, help);
        let label = format!("{}_id", kind.name().to_ascii_lowercase());
        for view in of(kind) {
            page.sample(
                &[(&label, &view.entry.id().to_string())],
                figure(heap, view),
            );
        }
    }
    if of(Kind::Pool).next().is_some() {
        pools(of(Kind::Pool), &mut page);
    }
    page.0
}

fn server_wide(heap: &Heap, site: Option<&'static str>, page: &mut Page) {
    let mut totals = Totals::by_kind(heap);
    for (totals, highest) in totals
        .iter_mut()
        .zip(HIGHEST_OPERATIONS.lock().entry(site).or_default())
    {
        *highest = totals.operations.max(*highest);
        totals.operations = *highest;
    }
    let mut by_kind = |name, type_, help, figure: fn(Totals) -> u64| {
        page.family(name, type_, help);
        for (kind, totals) in Kind::ALL.into_iter().zip(totals) {
            page.sample(&[("type", kind.name())], figure(totals) as f64);
        }
    };
    by_kind("objects_total", GAUGE, "Live entries.", |it| it.count);
    by_kind("bytes", GAUGE, "Accounted bytes.", |it| it.bytes);
    by_kind(
        "operations_total",
        COUNTER,
        "Calls, failed ones included.",
        |it| it.operations,
    );
    let (entries, bytes) = (heap.entry_count(), heap.accounted_bytes());
    (page.family("total_bytes", GAUGE, "Accounted bytes, names included."))
        .sample(&[], bytes as f64);
    page.family(
        "capacity_saturation",
        GAUGE,
        "The share of a limit that is in use.",
    );
    page.sample(
        &[("kind", "entries")],
        ratio(entries, heap.settings.max_entries),
    );
    page.sample(&[("kind", "bytes")], ratio(bytes, heap.settings.max_bytes));
    (page.family(
        "deadlock_detected_total",
        COUNTER,
        "Wait cycles between mutexes.",
    ))
    .sample(&[], heap.deadlocks() as f64);
}

fn pools<'a>(views: impl Iterator<Item = View<'a>>, page: &mut Page) {
    let pools: Vec<_> = views
        .map(|view| (view.entry.id().to_string(), view.pool_tally()))
        .collect();
    page.family(
        "pool_acquire_total",
        COUNTER,
        "Attempts to acquire a resource.",
    );
    for (id, tally) in &pools {
        let results = ["ok", "timeout", "closed", "saturated"];
        for (result, count) in results.into_iter().zip(tally.acquisitions) {
            page.sample(&[("pool_id", id), ("result", result)], count as f64);
        }
    }
    page.family("pool_evicted_total", COUNTER, "Resources destroyed.");
    for (id, tally) in &pools {
        for (reason, count) in ["idle_timeout", "evict", "shutdown"]
            .into_iter()
            .zip(tally.evictions)
        {
            page.sample(&[("pool_id", id), ("reason", reason)], count as f64);
        }
    }
    page.family("pool_wait_seconds", HISTOGRAM, "The wait for a resource.");
    for (id, tally) in &pools {
        page.add(&[("pool_id", id)]).set_histogram(waits(tally));
    }
}

fn waits(tally: &PoolTally) -> Histogram {
    let up_to = |end: usize| (tally.waits[..end].iter().copied()).fold(0, u64::saturating_add);
    let bucket = |(bound, end)| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(up_to(end));
        bucket
    };
    let mut histogram = Histogram::default();
    histogram.set_bucket(WAIT_BUCKETS.into_iter().zip(1..).map(bucket).collect());
    histogram.set_sample_count(up_to(tally.waits.len()));
    histogram.set_sample_sum(tally.waited.as_secs_f64());
    histogram
}
