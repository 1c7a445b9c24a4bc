//! The life of one copy of a background process.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Local};
use croner::Cron;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::children::{ChildSignal, Exit};
use crate::config::ProcessSettings;
use crate::launcher::SiteLauncher;
use crate::telemetry::metrics::Metrics;

/// The pause before a restart doubles between these, until a run has lasted `STEADY_TIME`.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const STEADY_TIME: Duration = Duration::from_secs(10);
/// A sleep does not notice that the clock has been set.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// Held while the process runs.
pub(super) type RunLock = tokio::sync::Mutex<()>;

pub(super) struct BackgroundProcess {
    pub(super) site: String,
    pub(super) settings: ProcessSettings,
    pub(super) directory: PathBuf,
    pub(super) launcher: SiteLauncher,
    pub(super) lock: Arc<RunLock>,
    pub(super) ending: CancellationToken,
    pub(super) drain_time: Duration,
    pub(super) metrics: &'static Metrics,
}

impl BackgroundProcess {
    pub(super) async fn run(self) {
        // A rate needs the zero before the first event.
        let label = [&self.settings.command];
        (self.metrics.process_failures_total).with_label_values(&label);
        (self.metrics.process_restarts_total).with_label_values(&label);
        match &self.settings.schedule {
            Some(schedule) => self.follow(schedule).await,
            None => self.keep_running().await,
        };
    }

    /// This and the functions below return `None` once the process is to end.
    async fn keep_running(&self) -> Option<()> {
        let _running = self.ending.run_until_cancelled(self.lock.lock()).await?;
        let mut pause = Duration::ZERO;
        loop {
            let started = Instant::now();
            self.run_once().await?;
            pause = match started.elapsed() < STEADY_TIME {
                true => (pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                false => SHORTEST_PAUSE,
            };
            self.ending.run_until_cancelled(sleep(pause)).await?;
            let (site, process) = (&self.site, &self.settings.command);
            let pause_ms = pause.as_millis() as u64;
            tracing::info!(site, process, pause_ms, "Restarting a background process");
            (self
                .metrics
                .process_restarts_total
                .with_label_values(&[process]))
            .inc();
        }
    }

    async fn follow(&self, schedule: &Cron) -> Option<()> {
        let (site, process) = (&self.site, &self.settings.command);
        let after = |time: DateTime<Local>| schedule.find_next_occurrence(&time, false).ok();
        let mut due = after(Local::now())?;
        loop {
            while let Ok(left) = (due - Local::now()).to_std() {
                (self
                    .ending
                    .run_until_cancelled(sleep(left.min(LONGEST_SLEEP))))
                .await?;
            }
            let has_run = match self.lock.try_lock() {
                Ok(_running) => self.run_once().await.map(|()| true)?,
                Err(_) => false,
            };
            let (next, now) = (after(due)?, Local::now());
            if !has_run || next < now {
                tracing::warn!(
                    site,
                    process,
                    "A scheduled run was left out, because the one before had not ended"
                );
            }
            due = after(due.max(now))?;
        }
    }

    async fn run_once(&self) -> Option<()> {
        if self.ending.is_cancelled() {
            return None;
        }
        let (site, process) = (&self.site, &self.settings.command);
        let started = (self.launcher).start_script(&self.settings, &self.directory);
        let child = match started {
            Ok(child) => child,
            Err(error) => {
                self.note_failure(&Exit::failure(format!("it could not be started: {error}")));
                return Some(());
            }
        };
        if let Some(exit) = self.ending.run_until_cancelled(child.ended()).await {
            if !exit.success {
                self.note_failure(&exit);
            }
            return Some(());
        }
        if self.settings.schedule.is_some() {
            tracing::warn!(
                site,
                process,
                "A scheduled run is told to stop, and will not be repeated"
            );
        }
        child.signal(ChildSignal::Terminate);
        let told = Instant::now();
        child.finish_within(self.drain_time).await;
        if told.elapsed() >= self.drain_time {
            tracing::warn!(
                site,
                process,
                "A background process outlasted the drain, and was killed"
            );
        }
        None
    }

    fn note_failure(&self, exit: &Exit) {
        let (site, process) = (&self.site, &self.settings.command);
        tracing::error!(site, process, cause = %exit, "A background process has failed");
        (self
            .metrics
            .process_failures_total
            .with_label_values(&[process]))
        .inc();
    }
}
