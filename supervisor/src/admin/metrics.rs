//! `/metrics`: the series of the features that are on, for the server and for each site.

use std::collections::HashMap;

use prometheus::Registry;
use prometheus::proto::{LabelPair, MetricFamily};

use super::{Admin, gauges, shared};
use crate::sites::Release;
use crate::telemetry::logging;

impl Admin {
    pub(super) fn metrics(&self) -> String {
        let (metrics, sites) = (self.telemetry.metrics, self.pipeline.sites.load_full());
        (metrics.uptime_seconds).set(self.started.elapsed().as_secs_f64());
        let dropped = &metrics.log_lines_dropped_total;
        dropped.inc_by(logging::dropped_lines().saturating_sub(dropped.get()));
        self.pipeline.certificates.set_gauges();
        let of_server = gather(&[
            (&metrics.with_export, self.telemetry.exporter.is_some()),
            (&metrics.with_profiler, self.telemetry.profiler.is_some()),
            (
                &metrics.in_a_cluster,
                self.config.server.cluster_redis_url.is_some(),
            ),
            // The requests for hosts that no site has.
            (&metrics.of_requests, self.lists_sites()),
            (&metrics.always, true),
        ]);
        let families = sites
            .all()
            .iter()
            .flat_map(|it| of_site(it))
            .chain(of_server);
        (prometheus::TextEncoder::new().encode_to_string(&merge(families))).unwrap_or_default()
    }
}

fn gather(groups: &[(&Registry, bool)]) -> Vec<MetricFamily> {
    let shown = groups.iter().filter(|(_, is_shown)| *is_shown);
    shown.flat_map(|(group, _)| group.gather()).collect()
}

fn of_site(release: &Release) -> Vec<MetricFamily> {
    let (metrics, site) = (release.site.metrics, &release.site.settings);
    let mut families = Vec::new();
    if let Some(pool) = &release.pool {
        gauges::set(metrics, &mut pool.status(0), &release.site.config);
        let offered =
            metrics.async_tasks_dispatched_total.get() + metrics.async_tasks_rejected_total.get();
        let discarded = metrics.async_output_discarded_bytes_total.get();
        families = gather(&[
            (&metrics.with_a_queue, true),
            (&metrics.with_an_async_pool, site.tasks.async_workers > 0),
            (&metrics.after_a_task, offered > 0),
            (&metrics.after_task_output, discarded > 0),
            (&metrics.in_worker_mode, site.pool.is_worker_mode()),
            (&metrics.in_snapshot_mode, site.pool.snapshot().is_some()),
        ]);
    }
    release.site.cache.iter().for_each(|it| it.set_gauges());
    families.extend(gather(&[
        (&metrics.with_a_page_cache, release.site.cache.is_some()),
        (&metrics.of_requests, true),
        (&metrics.of_a_site, true),
    ]));
    if let Some(heap) = release
        .heap()
        .filter(|_| site.shared.shared_metrics_enabled)
    {
        families.extend(shared::metrics::gather(heap, metrics.site));
    }
    if let Some(name) = metrics.site {
        let mut label = LabelPair::default();
        label.set_name("site".into());
        label.set_value(name.into());
        for series in families.iter_mut().flat_map(MetricFamily::mut_metric) {
            let labels = [vec![label.clone()], series.take_label()].concat();
            series.set_label(labels);
        }
    }
    families
}

/// The format allows each name only once.
fn merge(families: impl Iterator<Item = MetricFamily>) -> Vec<MetricFamily> {
    let (mut merged, mut places) = (Vec::<MetricFamily>::new(), HashMap::new());
    for mut family in families {
        let place = *places
            .entry(family.name().to_owned())
            .or_insert(merged.len());
        match merged.get_mut(place) {
            Some(first) => first.mut_metric().extend(family.take_metric()),
            None => merged.push(family),
        }
    }
    merged
}
