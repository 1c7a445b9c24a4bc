//! Keeps one host supplied with a certificate from the authority.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use tokio::sync::Notify;

use super::Current;
use super::authority::{Authority, judge};
use super::backoff::RetrySchedule;
use super::store::{PemPair, StoreFile, StoredHost};
use crate::tls::Certificate;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

pub(super) struct Renewal {
    host: String,
    authority: Arc<Authority>,
    file: StoreFile,
    served: Arc<Current>,
    stored: StoredHost,
    storage: Storage,
    schedule: Option<RenewalSchedule>,
}

#[derive(PartialEq)]
enum Storage {
    /// Nothing is ordered or written, since the file may hold a good certificate.
    Unread,
    Unsaved,
    Saved,
}

/// When to replace the certificate in hand.
struct RenewalSchedule {
    certificate: Arc<Certificate>,
    due: SystemTime,
    earliest: SystemTime,
    next_question: SystemTime,
    /// Where in the authority's window we renew. Drawn once, so that asking again moves nothing.
    place_in_window: f64,
}

impl RenewalSchedule {
    fn new(certificate: Arc<Certificate>) -> Self {
        Self {
            due: certificate.valid_from + certificate.lifetime() * 2 / 3,
            earliest: SystemTime::UNIX_EPOCH,
            next_question: SystemTime::UNIX_EPOCH,
            place_in_window: fastrand::f64(),
            certificate,
        }
    }

    fn remaining(&self, now: SystemTime) -> Duration {
        (self.due.max(self.earliest).duration_since(now)).unwrap_or_default()
    }

    fn follow(&mut self, window: Range<SystemTime>) {
        if let Ok(width) = window.end.duration_since(window.start) {
            let latest = self.certificate.expires - self.certificate.lifetime() / 10;
            self.due = latest.min(window.start + width.mul_f64(self.place_in_window));
        }
    }
}

impl Renewal {
    /// Serves the stored certificate, if there is one. It contacts nobody.
    pub(super) async fn new(host: String, authority: Arc<Authority>, served: Arc<Current>) -> Self {
        let mut renewal = Self {
            file: authority.file_of(&host),
            stored: StoredHost::default(),
            storage: Storage::Unread,
            schedule: None,
            host,
            authority,
            served,
        };
        renewal.synchronise().await;
        renewal
    }

    pub(super) async fn run(mut self, reloaded: Arc<Notify>) {
        loop {
            let wait = self.step().await;
            // Timers stand still while the machine sleeps, and the clock can be set.
            let sleep = tokio::time::sleep(wait.min(MINUTE));
            tokio::select! {
                () = sleep => {}
                () = reloaded.notified() => self.stored.retry.iter_mut().for_each(|it| it.hurry()),
            }
            self.synchronise().await;
        }
    }

    /// Does what is due, and returns how long nothing more is.
    async fn step(&mut self) -> Duration {
        if self.storage == Storage::Unread {
            return MINUTE;
        }
        self.ask_for_advice().await;
        let now = SystemTime::now();
        let until_due = self.schedule.as_ref().map(|it| it.remaining(now));
        let until_retry = self.stored.retry.map(|it| it.remaining(now));
        let wait = until_due.max(until_retry).unwrap_or_default();
        if wait.is_zero() {
            let outcome = self.order().await;
            self.record(outcome).await;
        }
        wait
    }

    /// Reads the file if that is still to be done, or saves what it lacks.
    async fn synchronise(&mut self) {
        let result = match self.storage {
            Storage::Unread => self.load().await,
            Storage::Unsaved => self.file.save(&self.stored).await,
            Storage::Saved => return,
        };
        match result {
            Ok(()) => self.storage = Storage::Saved,
            Err(error) => tracing::error!(host = self.host, "{error:#}"),
        }
    }

    async fn load(&mut self) -> Result<()> {
        let parsed = |stored: StoredHost| {
            let certificate = stored.certificate.as_ref().map(parse).transpose()?;
            Ok((stored, certificate))
        };
        let (stored, certificate) = self.file.load(parsed).await?.unwrap_or_default();
        self.stored = stored;
        self.schedule = certificate.map(RenewalSchedule::new);
        self.serve();
        let retry = self.stored.retry.map(|it| it.remaining(SystemTime::now()));
        if let Some(retry_in_seconds) = retry.map(|it| it.as_secs()).filter(|&it| it > 0) {
            tracing::warn!(
                host = self.host,
                retry_in_seconds,
                "The last order failed, so the next one waits"
            );
        }
        Ok(())
    }

    fn serve(&self) {
        if let Some(schedule) = &self.schedule {
            self.served.store(Some(schedule.certificate.clone()));
        }
    }

    async fn ask_for_advice(&mut self) {
        let now = SystemTime::now();
        let is_time = |it: &&mut RenewalSchedule| it.next_question <= now;
        let Some(schedule) = self.schedule.as_mut().filter(is_time) else {
            return;
        };
        let pause = match self.authority.advice(&schedule.certificate).await {
            Ok(Some(advice)) => {
                schedule.follow(advice.window);
                advice.ask_again_in.clamp(MINUTE, 24 * HOUR)
            }
            Ok(None) => 24 * HOUR,
            Err(error) => {
                tracing::warn!(
                    host = self.host,
                    "Cannot ask the authority when to renew: {error:#}"
                );
                HOUR
            }
        };
        schedule.next_question = now + pause;
        let in_seconds = schedule.remaining(now).as_secs();
        tracing::debug!(host = self.host, in_seconds, "Renewal planned");
    }

    async fn order(&self) -> Result<(PemPair, Arc<Certificate>, &'static str)> {
        let replaced = self.schedule.as_ref().map(|it| &*it.certificate);
        let (pair, method) = self.authority.obtain(&self.host, replaced).await?;
        let certificate = parse(&pair)?;
        Ok((pair, certificate, method.name()))
    }

    /// Saves before it serves or logs, so that a restart knows all that has been seen.
    async fn record(&mut self, outcome: Result<(PemPair, Arc<Certificate>, &str)>) {
        let now = SystemTime::now();
        self.storage = Storage::Unsaved;
        match outcome {
            Ok((pair, certificate, challenge)) => {
                (self.stored.certificate, self.stored.retry) = (Some(pair), None);
                self.synchronise().await;
                let expires = httpdate::fmt_http_date(certificate.expires);
                self.schedule = Some(RenewalSchedule {
                    // A wrong clock, or a window in the past, must not cause a stream of orders.
                    earliest: now + (certificate.lifetime() / 3).min(6 * HOUR),
                    ..RenewalSchedule::new(certificate)
                });
                self.serve();
                tracing::info!(host = self.host, challenge, expires, "Certificate obtained");
            }
            Err(error) => {
                let (setback, asked_for) = judge(&error);
                let retry = RetrySchedule::after(self.stored.retry, setback, asked_for, now);
                self.stored.retry = Some(retry);
                self.synchronise().await;
                let retry_in_seconds = retry.remaining(now).as_secs();
                tracing::error!(
                    host = self.host,
                    retry_in_seconds,
                    "Cannot obtain a certificate: {error:#}"
                );
            }
        }
    }
}

fn parse(pair: &PemPair) -> Result<Arc<Certificate>> {
    Certificate::parse(pair.chain.as_bytes(), pair.key.as_bytes())
        .map(Arc::new)
        .map_err(|fault| anyhow!("it {fault}"))
}
