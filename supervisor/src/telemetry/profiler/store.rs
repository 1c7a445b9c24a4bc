//! The runs that are kept: on disk at a limited rate, and the latest in memory. All of it blocks.

use std::collections::HashSet;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

use super::directory::{Directory, id_of};
use super::formats::Profile;
use super::run::Run;
use crate::config::ProfileFormat;
use crate::config::ProfilerSettings;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::recording::Record;

/// A token bucket that holds one second's worth.
struct Bucket {
    per_second: f64,
    tokens: f64,
    filled: Instant,
}

impl Bucket {
    fn take(&mut self) -> bool {
        let idle = std::mem::replace(&mut self.filled, Instant::now()).elapsed();
        self.tokens = (self.tokens + idle.as_secs_f64() * self.per_second).min(self.per_second);
        let has_one = self.tokens >= 1.0;
        self.tokens -= f64::from(has_one);
        has_one
    }
}

struct CachedRun {
    entry: Value,
    /// Its spans are still encoded, and so far smaller than any format.
    record: Arc<Record>,
}

fn remember(cache: &mut LruCache<String, CachedRun>, run: &Run, entry: Value) {
    let record = run.record.clone();
    cache.put(run.id.clone(), CachedRun { entry, record });
}

pub(super) struct Store {
    pub(super) metrics: &'static Metrics,
    directory: Directory,
    formats: Vec<ProfileFormat>,
    retention: NonZeroUsize,
    bucket: Mutex<Bucket>,
    cache: Mutex<LruCache<String, CachedRun>>,
    sweep_failed: AtomicBool,
}

impl Store {
    pub(super) fn open(settings: &ProfilerSettings, metrics: &'static Metrics) -> io::Result<Self> {
        let directory = Directory(settings.profiler_output_dir.clone());
        directory.lock()?.check_writable()?;
        let per_second = f64::from(settings.profiler_disk_max_per_sec);
        let retention = NonZeroUsize::new(settings.profiler_retention_count);
        let retention = retention.expect("its parser takes no 0");
        Ok(Self {
            metrics,
            directory,
            formats: super::settings::formats(settings, drop),
            retention,
            bucket: Mutex::new(Bucket {
                per_second,
                tokens: per_second,
                filled: Instant::now(),
            }),
            cache: Mutex::new(LruCache::new(retention)),
            sweep_failed: AtomicBool::new(false),
        })
    }

    pub(super) fn add(&self, run: &Run) {
        let is_allowed = self.bucket.lock().take();
        let written = is_allowed.then(|| self.write(run)).and_then(|written| {
            (written.inspect_err(
                |error| tracing::warn!(run_id = run.id, %error, "Cannot write a profile"),
            ))
            .ok()
        });
        if written.is_none() {
            self.metrics.profiler_disk_drops_total.inc();
            self.change_cache(|cache| remember(cache, run, run.entry(&[])));
        }
    }

    fn change_cache<T>(&self, change: impl FnOnce(&mut LruCache<String, CachedRun>) -> T) -> T {
        let mut cache = self.cache.lock();
        let result = change(&mut cache);
        self.metrics.profiler_in_memory_runs.set(cache.len() as i64);
        result
    }

    /// The next sweep removes the files of a run that fails halfway.
    fn write(&self, run: &Run) -> io::Result<()> {
        let files: Vec<_> = (self.formats.iter())
            .map(|&it| (it, run.profile.encode(it)))
            .collect();
        let directory = self.directory.lock()?;
        for (format, contents) in files {
            directory.write(&format.file_name(&run.id), &contents)?;
            (self
                .metrics
                .profiler_bytes_written_total
                .at(format as usize))
            .inc_by(contents.len() as u64);
        }
        let entry = run.entry(&self.formats);
        // In one step, since whoever finds the line may ask for a format that only memory has.
        self.change_cache(|cache| (directory.append(&entry)).map(|()| remember(cache, run, entry)))
    }

    pub(super) fn sweep(&self) {
        let keep_newest = |entries: &mut Vec<Value>| {
            entries.drain(..entries.len().saturating_sub(self.retention.get()));
        };
        let swept = self.directory.lock().and_then(|it| it.retain(keep_newest));
        if let (false, Err(error)) = (self.sweep_failed.swap(swept.is_err(), Relaxed), swept) {
            tracing::warn!(%error, "Cannot clean up PROFILER_OUTPUT_DIR");
        }
    }

    /// Newest first, with the runs that only memory has.
    pub(super) fn entries(&self) -> io::Result<Vec<Value>> {
        let mut entries = self.directory.entries()?;
        entries.reverse();
        let on_disk: HashSet<_> = entries.iter().map(|it| id_of(it).to_owned()).collect();
        let cache = self.cache.lock();
        let others = cache.iter().filter(|(id, _)| !on_disk.contains(*id));
        entries.extend(others.map(|(_, cached)| cached.entry.clone()));
        let stored_at = |entry: &Value| id_of(entry).split('-').next()?.parse::<u64>().ok();
        entries.sort_by_cached_key(|entry| std::cmp::Reverse(stored_at(entry)));
        Ok(entries)
    }

    pub(super) fn entry(&self, id: &str) -> io::Result<Option<Value>> {
        let cached = self.cache.lock().get(id).map(|it| it.entry.clone());
        match cached {
            Some(entry) => Ok(Some(entry)),
            None => Ok((self.directory.entries()?.into_iter()).find(|it| id_of(it) == id)),
        }
    }

    pub(super) fn profile(&self, id: &str, format: ProfileFormat) -> io::Result<Option<Vec<u8>>> {
        let cached = self.cache.lock().get(id).map(|it| it.record.clone());
        match cached {
            Some(record) => Ok(Profile::of(&record).map(|profile| profile.encode(format))),
            None => self.directory.read(&format.file_name(id)),
        }
    }

    /// Returns whether there was such a run.
    pub(super) fn delete(&self, id: &str) -> io::Result<bool> {
        let mut was_on_disk = false;
        self.directory.lock()?.retain(|entries| {
            was_on_disk = entries.extract_if(.., |entry| id_of(entry) == id).count() > 0;
        })?;
        Ok(self.change_cache(|cache| cache.pop(id)).is_some() || was_on_disk)
    }
}
