//! Serves files: small ones from memory, large ones from disk as the client takes them.

mod cache;
mod conditions;
mod description;
mod hashed_names;
mod reply;

use std::fs::{File, Metadata};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ALLOW, CACHE_CONTROL};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use shm_proto::routed;
use tokio::sync::Semaphore;

use crate::compression::{self, Compression, FOR_ONE_USE, FOR_STORING};
use crate::config::FileSettings;
use crate::disk::{self, Found, Version};
use crate::http::{Answer, plain, status_for_errno};
use crate::telemetry::metrics::Metrics;
use cache::{Cache, CachedFile};
use description::Description;
pub use description::{content_type, type_for_extension};
use reply::{Content, Reply};

const HASHED_MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_CACHED_FILE: u64 = 1 << 20;

/// How many uncached files may be in memory for compression at once. Others go out unencoded.
const LARGE_COMPRESSIONS: usize = 4;

pub struct StaticFiles {
    cache: Arc<Cache>,
    /// `None` leaves out the validators too.
    cache_control: Option<HeaderValue>,
    /// Otherwise only a file whose name changes with its content may be kept without asking.
    keeps_any_name: bool,
    revalidate: bool,
    compression: Compression,
    large_compressions: Semaphore,
    metrics: &'static Metrics,
}

/// How long a file may be kept without asking, if it may at all. `None` is `off`.
pub fn max_age(settings: &FileSettings) -> Option<Duration> {
    settings.static_max_age.unwrap_or(Some(HASHED_MAX_AGE))
}

impl StaticFiles {
    pub fn new(
        settings: &FileSettings,
        compression: Compression,
        metrics: &'static Metrics,
    ) -> Self {
        let cache_control =
            |age: Duration| format!("public, max-age={}", age.as_secs()).try_into().ok();
        Self {
            cache: Arc::new(Cache::new()),
            cache_control: max_age(settings).and_then(cache_control),
            keeps_any_name: settings.static_max_age.is_some(),
            revalidate: settings.static_revalidate,
            large_compressions: Semaphore::new(LARGE_COMPRESSIONS),
            compression,
            metrics,
        }
    }

    pub async fn serve(&self, head: &Parts, found: &Found) -> Answer {
        if !matches!(head.method, Method::GET | Method::HEAD) {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED);
            (response.headers_mut()).insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return Ok(response);
        }
        let key = found.path.as_os_str();
        let cached = (self.cache.get(key))
            .filter(|file| !self.revalidate || file.version == Version::of(&found.metadata));
        let Some(file) = cached else {
            self.metrics.static_cache_misses_total.inc();
            return Box::pin(self.serve_uncached(&head.headers, found)).await;
        };
        self.metrics.static_cache_hits_total.inc();
        let request = &head.headers;
        let mut reply = self.reply(request, &file.description);
        let stored = reply
            .coding
            .and_then(|_| self.compression.choose(request, FOR_STORING));
        if let Some(coding) = stored.filter(|_| reply.unmet.is_none()) {
            match file.copy(coding) {
                Some(Some(copy)) => {
                    self.metrics.compressed(file.content.len(), copy.len());
                    return Ok(reply.encoded(coding, copy.clone(), &self.compression));
                }
                Some(None) => reply.coding = None,
                None => self.cache.request_copy(key, &file, coding),
            }
        }
        let source = Content::Memory(file.content.clone());
        Ok(reply.finish(source, &self.compression).await)
    }

    async fn serve_uncached(&self, request: &HeaderMap, found: &Found) -> Answer {
        let (file, metadata) = open(found)?;
        let description = Description::new(&found.path, &metadata);
        let read_whole = || async {
            disk::read(&file, 0, metadata.len() as usize)
                .await
                .map_err(|error| failure(found, error))
        };
        if metadata.len() <= MAX_CACHED_FILE {
            let keep = !self.revalidate || Version::of(&metadata).is_settled();
            let cached = Arc::new(CachedFile::new(
                Version::of(&metadata),
                description,
                read_whole().await?,
            ));
            if keep {
                self.cache.insert(found.path.as_os_str(), cached.clone());
            }
            let reply = self.reply(request, &cached.description);
            let source = Content::Memory(cached.content.clone());
            return Ok(reply.finish(source, &self.compression).await);
        }
        let reply = self.reply(request, &description);
        let wants_encoding = reply.coding.is_some() && reply.unmet.is_none();
        let permit = wants_encoding
            .then(|| self.large_compressions.try_acquire().ok())
            .flatten();
        let source = match permit {
            Some(_) => Content::Memory(read_whole().await?),
            None => Content::Disk(file.clone()),
        };
        Ok(reply.finish(source, &self.compression).await)
    }

    fn reply<'a>(&self, request: &'a HeaderMap, file: &'a Description) -> Reply<'a> {
        let mut reply = Reply::new(request, file, self.cache_control.is_some());
        if let Some(cache_control) = &self.cache_control {
            // A page names the other files, so a stale one would hide a deploy.
            let must_ask =
                file.content_type == "text/html" || !(self.keeps_any_name || file.has_hashed_name);
            let value = match must_ask {
                true => const { HeaderValue::from_static("no-cache") },
                false => cache_control.clone(),
            };
            reply.headers.insert(CACHE_CONTROL, value);
        }
        if self
            .compression
            .is_eligible(&file.content_type, Some(file.len))
        {
            compression::add_vary(&mut reply.headers);
            reply.coding = self.compression.choose(request, FOR_ONE_USE);
        }
        reply
    }
}

/// Sends a file that a script has chosen. It is neither cached nor compressed.
pub fn send_private(request: &HeaderMap, found: &Found) -> Answer {
    let (file, metadata) = open(found)?;
    let description = Description::new(&found.path, &metadata);
    Ok(Reply::new(request, &description, true).unencoded(Content::Disk(file)))
}

fn open(found: &Found) -> Result<(Arc<File>, Metadata), StatusCode> {
    let file =
        File::from(routed::open(found.real_path()).map_err(|error| failure(found, error.into()))?);
    let metadata = file.metadata().map_err(|error| failure(found, error))?;
    match metadata.is_file() {
        true => Ok((Arc::new(file), metadata)),
        false => Err(StatusCode::NOT_FOUND),
    }
}

fn failure(found: &Found, error: io::Error) -> StatusCode {
    tracing::warn!(file = %found.path.display(), %error, "Cannot read a static file");
    status_for_errno(error.raw_os_error().unwrap_or(0))
}
