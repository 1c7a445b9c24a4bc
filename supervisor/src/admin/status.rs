//! What `oxphp status` prints.

use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use super::Admin;
use crate::pools::Health;
use crate::sites::Release;

const HEADINGS: [&str; 8] = [
    "SITE", "STATE", "PHP", "WORKERS", "BUSY", "QUEUED", "REQUESTS", "HOSTS",
];

impl Admin {
    pub(super) fn status(&self) -> String {
        let (version, pid) = (shm_proto::VERSION, std::process::id());
        let uptime = self.started.elapsed().as_secs();
        let stopping = if self.draining.load(Relaxed) {
            ", stopping"
        } else {
            ""
        };
        let mut text = format!("oxphp {version}, process {pid}, up for {uptime} s{stopping}\n");
        for url in self.urls.lock().iter() {
            let _ = writeln!(text, "Listening on {url}");
        }
        let sites = self.pipeline.sites.load_full();
        text.extend(sites.all().iter().filter_map(|it| oldest_request(it)));
        let mut rows = vec![HEADINGS.map(String::from)];
        rows.extend(sites.all().iter().map(|it| describe(it)));
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max();
        let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
        for row in &rows {
            let cells = (row.iter().zip(&widths)).map(|(cell, width)| format!("{cell:width$}  "));
            let _ = write!(text, "\n{}", cells.collect::<String>().trim_end());
        }
        text
    }
}

fn oldest_request(release: &Release) -> Option<String> {
    let workers = release.pool.as_ref()?.status(1).workers;
    let oldest = (workers.iter().flat_map(|it| &it.requests)).max_by_key(|it| it.age)?;
    let (site, age) = (release.site.settings.name(), oldest.age.as_secs_f64());
    Some(format!(
        "The oldest request of {site} has run for {age:.1} s: {} {:?}\n",
        oldest.method, oldest.path
    ))
}

fn describe(release: &Release) -> [String; HEADINGS.len()] {
    let (site, status) = (&release.site, release.pool.as_ref().map(|it| it.status(0)));
    let workers = status.as_ref().map_or(&[][..], |it| &it.workers);
    let state = match Health::of(release.pool.as_ref()) {
        _ if release.is_starting() => "starting",
        health if !health.is_fine() => "failing",
        _ if workers.is_empty() && site.config.sizing.sleeps => "asleep",
        _ => "serving",
    };
    let hosts: Vec<_> = site.settings.hosts.iter().map(|it| &*it.name).collect();
    [
        site.settings.name().into(),
        state.into(),
        (release.generation.as_ref()).map_or("-".into(), |it| it.engine.php_version.clone()),
        workers.len().to_string(),
        workers.iter().filter(|it| it.held > 0).count().to_string(),
        status.as_ref().map_or(0, |it| it.queue.depth).to_string(),
        site.metrics.requests_total.get().to_string(),
        hosts.join(","),
    ]
}
