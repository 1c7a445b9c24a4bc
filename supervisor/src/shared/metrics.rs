//! The `oxphp_shared_*` series, read from the heap at each scrape.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use shm_proto::shared::inspect::View;
use shm_proto::shared::{Heap, Kind, Line, WAIT_BUCKETS};

use super::{Totals, ratio};

/// A scrape can miss an entry while it is being freed, and a counter must not go back.
static HIGHEST_OPERATIONS: [AtomicU64; Kind::ALL.len()] = [const { AtomicU64::new(0) }; _];

struct Page<'a> {
    text: &'a mut String,
    family: &'static str,
}

impl Page<'_> {
    fn family(&mut self, name: &'static str, type_: &str, help: &str) -> &mut Self {
        self.family = name;
        let _ = writeln!(self.text, "# HELP oxphp_shared_{name} {help}");
        let _ = writeln!(self.text, "# TYPE oxphp_shared_{name} {type_}");
        self
    }

    /// No label's value needs escaping.
    fn sample(&mut self, suffix_and_labels: impl Display, value: impl Display) {
        let family = self.family;
        let _ = writeln!(
            self.text,
            "oxphp_shared_{family}{suffix_and_labels} {value}"
        );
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

pub fn append(heap: &Heap, text: &mut String) {
    let page = &mut Page { text, family: "" };
    server_wide(heap, page);
    let views: Vec<_> = (heap.views())
        .filter(|view| matches!(view.kind, Kind::Channel | Kind::Map | Kind::Pool))
        .collect();
    let of = |kind| views.iter().copied().filter(move |view| view.kind == kind);
    for &(kind, name, help, figure) in PER_ENTRY.iter().filter(|it| of(it.0).next().is_some()) {
        let type_ = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        page.family(name, type_, help);
        let label = kind.name().to_ascii_lowercase();
        for view in of(kind) {
            let id = view.entry.id();
            page.sample(format_args!("{{{label}_id=\"{id}\"}}"), figure(heap, view));
        }
    }
    if of(Kind::Pool).next().is_some() {
        pools(of(Kind::Pool), page);
    }
}

fn server_wide(heap: &Heap, page: &mut Page) {
    let mut totals = Totals::by_kind(heap);
    for (totals, highest) in totals.iter_mut().zip(&HIGHEST_OPERATIONS) {
        totals.operations = (totals.operations).max(highest.fetch_max(totals.operations, Relaxed));
    }
    let mut by_kind = |name, type_, help, figure: fn(Totals) -> u64| {
        page.family(name, type_, help);
        for (kind, totals) in Kind::ALL.into_iter().zip(totals) {
            page.sample(format_args!("{{type=\"{}\"}}", kind.name()), figure(totals));
        }
    };
    by_kind("objects_total", "gauge", "Live entries.", |it| it.count);
    by_kind("bytes", "gauge", "Accounted bytes.", |it| it.bytes);
    by_kind(
        "operations_total",
        "counter",
        "Calls, failed ones included.",
        |it| it.operations,
    );
    let (entries, bytes) = (heap.entry_count(), heap.accounted_bytes());
    (page.family("total_bytes", "gauge", "Accounted bytes, names included.")).sample("", bytes);
    page.family(
        "capacity_saturation",
        "gauge",
        "The share of a limit that is in use.",
    );
    page.sample(
        "{kind=\"entries\"}",
        ratio(entries, heap.settings.max_entries),
    );
    page.sample("{kind=\"bytes\"}", ratio(bytes, heap.settings.max_bytes));
    (page.family(
        "deadlock_detected_total",
        "counter",
        "Wait cycles between mutexes.",
    ))
    .sample("", heap.deadlocks());
}

fn pools<'a>(views: impl Iterator<Item = View<'a>>, page: &mut Page) {
    let pools: Vec<_> = views
        .map(|view| {
            (
                format!("pool_id=\"{}\"", view.entry.id()),
                view.pool_tally(),
            )
        })
        .collect();
    page.family(
        "pool_acquire_total",
        "counter",
        "Attempts to acquire a resource.",
    );
    for (id, tally) in &pools {
        let results = ["ok", "timeout", "closed", "saturated"];
        for (result, count) in results.into_iter().zip(tally.acquisitions) {
            page.sample(format_args!("{{{id},result=\"{result}\"}}"), count);
        }
    }
    page.family("pool_evicted_total", "counter", "Resources destroyed.");
    for (id, tally) in &pools {
        for (reason, count) in ["idle_timeout", "evict", "shutdown"]
            .into_iter()
            .zip(tally.evictions)
        {
            page.sample(format_args!("{{{id},reason=\"{reason}\"}}"), count);
        }
    }
    page.family("pool_wait_seconds", "histogram", "The wait for a resource.");
    for (id, tally) in &pools {
        let bounds = WAIT_BUCKETS
            .iter()
            .map(f64::to_string)
            .chain(["+Inf".into()]);
        let mut total = 0u64;
        for (bound, count) in bounds.zip(tally.waits) {
            total = total.saturating_add(count);
            page.sample(format_args!("_bucket{{{id},le=\"{bound}\"}}"), total);
        }
        page.sample(format_args!("_sum{{{id}}}"), tally.waited.as_secs_f64());
        page.sample(format_args!("_count{{{id}}}"), total);
    }
}
