//! Serves files: small ones from memory, large ones from disk as the client takes them.

mod cache;
mod conditions;
mod description;

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use http::header::{
    ACCEPT_RANGES, ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG,
    LAST_MODIFIED,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use tokio::sync::Semaphore;

use crate::compression::{self, Coding, Compression, FOR_ONE_USE, FOR_STORING};
use crate::config::Variables;
use crate::disk;
use crate::http::{Answer, Body, Response, plain};
use crate::metrics::METRICS;
use crate::routing::Found;
use cache::{Cache, Cached, Version};
use conditions::Wanted;
use description::Description;

const MAX_CACHED_FILE: u64 = 1 << 20;

/// How many uncached files may be in memory for compression at once. Others go out unencoded.
const LARGE_COMPRESSIONS: usize = 4;

/// Timestamps are this coarse at worst, so a younger file could change again unnoticed.
const SETTLING_TIME: Duration = Duration::from_millis(20);

pub struct StaticFiles {
    cache: Arc<Cache>,
    /// `None` leaves out the validators too.
    cache_control: Option<HeaderValue>,
    revalidate: bool,
    large_compressions: Semaphore,
}

enum Source {
    Memory(Bytes),
    Disk(Arc<File>),
}

impl StaticFiles {
    pub fn new(variables: &Variables) -> Self {
        let cache_control =
            |age: Duration| format!("public, max-age={}", age.as_secs()).try_into().ok();
        Self {
            cache: Arc::new(Cache::new()),
            cache_control: variables.static_max_age.and_then(cache_control),
            revalidate: variables.static_revalidate,
            large_compressions: Semaphore::new(LARGE_COMPRESSIONS),
        }
    }

    pub async fn serve(&self, head: &Parts, found: &Found, compression: &Compression) -> Answer {
        if !matches!(head.method, Method::GET | Method::HEAD) {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED);
            (response.headers_mut()).insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return Ok(response);
        }
        let key = found.path.as_os_str();
        let cached = (self.cache.get(key))
            .filter(|file| !self.revalidate || file.version == Version::of(&found.metadata));
        let Some(file) = cached else {
            METRICS.static_cache_misses_total.inc();
            return Box::pin(self.serve_uncached(&head.headers, found, compression)).await;
        };
        METRICS.static_cache_hits_total.inc();
        let request = &head.headers;
        let mut reply = self.reply(request, &file.description, compression);
        let stored = reply
            .coding
            .and_then(|_| compression.choose(request, FOR_STORING));
        if let Some(coding) = stored.filter(|_| !reply.not_modified) {
            match file.copy(coding) {
                Some(Some(copy)) => {
                    METRICS.compressed(file.content.len(), copy.len());
                    return Ok(reply.encoded(coding, copy.clone()));
                }
                Some(None) => reply.coding = None,
                None => self.cache.request_copy(key, &file, coding),
            }
        }
        Ok(reply
            .finish(Source::Memory(file.content.clone()), compression)
            .await)
    }

    async fn serve_uncached(
        &self,
        request: &HeaderMap,
        found: &Found,
        compression: &Compression,
    ) -> Answer {
        let (file, metadata) = open(found)?;
        let description = Description::new(&found.path, &metadata);
        let read_whole = || async {
            disk::read(&file, 0, metadata.len() as usize)
                .await
                .map_err(|error| failure(found, error))
        };
        if metadata.len() <= MAX_CACHED_FILE {
            let keep = !self.revalidate || is_settled(&metadata);
            let cached = Arc::new(Cached::new(
                Version::of(&metadata),
                description,
                read_whole().await?,
            ));
            if keep {
                self.cache.insert(found.path.as_os_str(), cached.clone());
            }
            let reply = self.reply(request, &cached.description, compression);
            return Ok(reply
                .finish(Source::Memory(cached.content.clone()), compression)
                .await);
        }
        let reply = self.reply(request, &description, compression);
        let wants_encoding = reply.coding.is_some() && !reply.not_modified;
        let permit = wants_encoding
            .then(|| self.large_compressions.try_acquire().ok())
            .flatten();
        let source = match permit {
            Some(_) => Source::Memory(read_whole().await?),
            None => Source::Disk(file.clone()),
        };
        Ok(reply.finish(source, compression).await)
    }

    fn reply<'a>(
        &self,
        request: &'a HeaderMap,
        file: &'a Description,
        compression: &Compression,
    ) -> Reply<'a> {
        let mut reply = Reply::new(request, file, self.cache_control.is_some());
        if let Some(cache_control) = &self.cache_control {
            // A page names the other files, so a stale one would hide a deploy.
            let value = match file.content_type == "text/html" {
                true => HeaderValue::from_static("no-cache"),
                false => cache_control.clone(),
            };
            reply.headers.insert(CACHE_CONTROL, value);
        }
        if compression.is_eligible(&file.content_type, Some(file.len)) {
            compression::add_vary(&mut reply.headers);
            reply.coding = compression.choose(request, FOR_ONE_USE);
        }
        reply
    }
}

/// Sends a file that a script has chosen. It is neither cached nor compressed.
pub fn send_private(request: &HeaderMap, found: &Found) -> Answer {
    let (file, metadata) = open(found)?;
    let description = Description::new(&found.path, &metadata);
    Ok(Reply::new(request, &description, true).unencoded(Source::Disk(file)))
}

/// A response in the making.
struct Reply<'a> {
    request: &'a HeaderMap,
    file: &'a Description,
    headers: HeaderMap,
    has_validators: bool,
    not_modified: bool,
    /// What this client would get the file in.
    coding: Option<Coding>,
}

impl<'a> Reply<'a> {
    fn new(request: &'a HeaderMap, file: &'a Description, has_validators: bool) -> Self {
        let mut headers = HeaderMap::with_capacity(12);
        let not_modified = has_validators && conditions::is_not_modified(request, file);
        if !not_modified {
            headers.insert(CONTENT_TYPE, file.content_type.clone());
            headers.insert(ACCEPT_RANGES, const { HeaderValue::from_static("bytes") });
        }
        if has_validators {
            headers.insert(ETAG, file.etag.clone());
            headers.insert(LAST_MODIFIED, file.last_modified.clone());
        }
        Self {
            request,
            file,
            headers,
            has_validators,
            not_modified,
            coding: None,
        }
    }

    async fn finish(self, source: Source, compression: &Compression) -> Response {
        if let (Some(coding), Source::Memory(content), false) =
            (self.coding, &source, self.not_modified)
            && let Some(encoded) = compression.compress(coding, content.clone()).await
        {
            return self.encoded(coding, encoded);
        }
        self.unencoded(source)
    }

    fn encoded(mut self, coding: Coding, content: Bytes) -> Response {
        compression::mark_encoded(&mut self.headers, coding);
        self.with(StatusCode::OK, Body::Full(content))
    }

    fn unencoded(mut self, source: Source) -> Response {
        if self.not_modified {
            if self.coding.is_some() {
                compression::weaken_etag(&mut self.headers);
            }
            return self.with(StatusCode::NOT_MODIFIED, Body::default());
        }
        // A client that may hold part of an encoded copy must not continue it with plain bytes.
        let wanted = match self.coding {
            Some(_) => Wanted::Whole,
            None => conditions::wanted(self.request, self.file, self.has_validators),
        };
        let len = self.file.len;
        let content_range =
            |range: String| HeaderValue::try_from(format!("bytes {range}/{len}")).expect("ASCII");
        let (status, part) = match wanted {
            Wanted::Whole => (StatusCode::OK, 0..len),
            Wanted::Part(part) => {
                self.headers.insert(
                    CONTENT_RANGE,
                    content_range(format!("{}-{}", part.start, part.end - 1)),
                );
                (StatusCode::PARTIAL_CONTENT, part)
            }
            Wanted::Unsatisfiable => {
                let mut response = plain(StatusCode::RANGE_NOT_SATISFIABLE);
                response
                    .headers_mut()
                    .insert(CONTENT_RANGE, content_range("*".into()));
                return response;
            }
        };
        let body = match source {
            Source::Memory(content) if !content.is_empty() => {
                Body::Full(content.slice(part.start as usize..part.end as usize))
            }
            source => {
                self.headers
                    .insert(CONTENT_LENGTH, (part.end - part.start).into());
                match source {
                    Source::Disk(file) => stream(file, part),
                    Source::Memory(_) => Body::default(),
                }
            }
        };
        self.with(status, body)
    }

    fn with(self, status: StatusCode, body: Body) -> Response {
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, self.headers);
        response
    }
}

fn stream(file: Arc<File>, part: Range<u64>) -> Body {
    const CHUNK: u64 = 256 * 1024;
    Body::stream(futures_util::stream::try_unfold(
        (file, part),
        |(file, mut part)| async move {
            if part.is_empty() {
                return Ok(None);
            }
            let chunk =
                disk::read(&file, part.start, CHUNK.min(part.end - part.start) as usize).await?;
            part.start += chunk.len() as u64;
            Ok(Some((chunk, (file, part))))
        },
    ))
}

fn is_settled(file: &Metadata) -> bool {
    let changed = UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    // A file system without fractions has timestamps in whole seconds.
    let margin = if file.ctime_nsec() == 0 {
        Duration::from_secs(1)
    } else {
        SETTLING_TIME
    };
    changed.elapsed().is_ok_and(|age| age >= margin)
}

/// The path was free of links when it was routed. Refusing them now defeats a later swap.
fn open(found: &Found) -> Result<(Arc<File>, Metadata), StatusCode> {
    let how = OpenHow::new()
        .flags(OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    let file = File::from(
        openat2(AT_FDCWD, found.real_path(), how).map_err(|error| failure(found, error.into()))?,
    );
    let metadata = file.metadata().map_err(|error| failure(found, error))?;
    match metadata.is_file() {
        true => Ok((Arc::new(file), metadata)),
        false => Err(StatusCode::NOT_FOUND),
    }
}

fn failure(found: &Found, error: io::Error) -> StatusCode {
    tracing::warn!(file = %found.path.display(), %error, "Cannot read a static file");
    let status =
        shm_proto::frame::open_failure_status(Errno::from_raw(error.raw_os_error().unwrap_or(0)));
    StatusCode::from_u16(status).expect("a valid status")
}
