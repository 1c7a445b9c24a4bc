//! Compresses responses, away from the event loop unless they are small.

mod codec;
mod codings;
mod negotiate;

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::{BoxStream, try_unfold};
use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tokio::sync::Semaphore;

use crate::config::{Coding, CompressionSettings, parse};
use crate::disk::off_loop;
use crate::http::{Body, Response};
use crate::telemetry::metrics::Metrics;
use codec::Encoder;
pub use codings::Codings;
pub use negotiate::{FOR_ONE_USE, FOR_STORING};

/// The sizes of whole bodies that are worth compressing.
const SIZES: RangeInclusive<u64> = 256..=3 << 20;

/// Up to this size and level, compressing costs less than handing the work to another thread.
const INLINE: (usize, u32) = (4096, 6);

/// Marks a response that streams only because it is long, not because its script flushed.
#[derive(Clone)]
pub struct LongOutput;

#[derive(Clone)]
pub struct Compression {
    /// By coding. 0 for one that is not offered.
    levels: [u32; 3],
    threads: Arc<Semaphore>,
    metrics: &'static Metrics,
}

impl Compression {
    pub fn new(settings: &CompressionSettings, cpus: usize, metrics: &'static Metrics) -> Self {
        Self {
            levels: Self::levels(settings),
            threads: Arc::new(Semaphore::new(cpus * 2)),
            metrics,
        }
    }

    pub fn levels(settings: &CompressionSettings) -> [u32; 3] {
        let mut levels = [0; 3];
        for &coding in &settings.compression_encodings {
            levels[coding as usize] = match coding {
                Coding::Brotli => settings.compression_brotli_level,
                Coding::Zstd => settings.compression_zstd_level,
                Coding::Gzip => settings.compression_gzip_level,
            };
        }
        levels
    }

    /// `len` is `None` for a stream.
    pub fn is_eligible(&self, content_type: &HeaderValue, len: Option<u64>) -> bool {
        len.is_none_or(|len| SIZES.contains(&len))
            && self.levels != [0; 3]
            && negotiate::is_text(content_type.as_bytes())
    }

    pub fn choose(&self, request: &HeaderMap, ties: [Coding; 3]) -> Option<Coding> {
        negotiate::best(
            request,
            ties.into_iter()
                .filter(|&coding| self.levels[coding as usize] > 0),
        )
    }

    async fn on_a_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let permit = self.threads.clone().acquire_owned().await;
        off_loop(|| (work(), permit).0).await
    }

    /// `None` unless the result is smaller.
    pub async fn compress(&self, coding: Coding, data: Bytes) -> Option<Bytes> {
        let (level, len) = (self.levels[coding as usize], data.len());
        let result = match data.len() <= INLINE.0 && level <= INLINE.1 {
            true => coding.compress(level, &data),
            false => Box::pin(self.on_a_thread(move || coding.compress(level, &data))).await,
        };
        result
            .ok()
            .flatten()
            .inspect(|encoded| self.metrics.compressed(len, encoded.len()))
    }

    /// Compresses a script's response or an error page, if it is eligible and the client agrees.
    pub async fn apply(&self, request: &HeaderMap, response: &mut Response) {
        let len = match response.body() {
            Body::Full(data) => Some(data.len() as u64),
            _ if response.extensions().get::<LongOutput>().is_some() => None,
            _ => return,
        };
        let headers = response.headers();
        if !headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| self.is_eligible(kind, len))
            || headers.contains_key(CONTENT_ENCODING)
            || lists(headers, CACHE_CONTROL, "no-transform")
            || response.status() == StatusCode::PARTIAL_CONTENT
        {
            return;
        }
        add_vary(response.headers_mut());
        let stored = response.extensions_mut().remove::<Arc<Codings>>();
        let ties = stored.as_ref().map_or(FOR_ONE_USE, |_| FOR_STORING);
        let Some(coding) = self.choose(request, ties) else {
            return;
        };
        let encoded = match (response.body_mut(), stored) {
            (Body::Full(data), Some(stored)) if stored.is_of(data) => {
                let encode = || self.compress(coding, data.clone());
                stored.get_or_encode(coding, encode).await.map(Body::Full)
            }
            (Body::Full(data), _) => self.compress(coding, data.clone()).await.map(Body::Full),
            (body, _) => Encoder::new(coding, self.levels[coding as usize], None)
                .ok()
                .map(|encoder| self.encode_stream(encoder, std::mem::take(body).into_stream())),
        };
        if let Some(encoded) = encoded {
            *response.body_mut() = encoded;
            self.mark_encoded(response.headers_mut(), coding);
        }
    }

    /// Encoded bytes are not those that a strong validator or a range refers to.
    pub fn mark_encoded(&self, headers: &mut HeaderMap, coding: Coding) {
        self.metrics.compressed_responses_total.inc();
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static(coding.name()));
        headers.remove(CONTENT_LENGTH);
        headers.remove(ACCEPT_RANGES);
        weaken_etag(headers);
    }

    fn encode_stream(
        &self,
        encoder: Encoder,
        source: BoxStream<'static, io::Result<Bytes>>,
    ) -> Body {
        let start = (self.clone(), source, Some(encoder));
        Body::stream(try_unfold(
            start,
            |(compression, mut source, encoder)| async move {
                let Some(mut encoder) = encoder else {
                    return Ok(None);
                };
                let chunk = source.try_next().await?;
                let len = chunk.as_ref().map_or(0, Bytes::len);
                let step = move || match chunk {
                    Some(chunk) => Ok((encoder.chunk(&chunk)?, Some(encoder))),
                    None => Ok((encoder.finish()?, None)),
                };
                let (encoded, encoder) = compression.on_a_thread(step).await?;
                compression.metrics.compressed(len, encoded.len());
                Ok(Some((encoded.into(), (compression, source, encoder))))
            },
        ))
    }
}

fn lists(headers: &HeaderMap, name: HeaderName, word: &str) -> bool {
    (headers.get_all(name).into_iter())
        .filter_map(|line| line.to_str().ok())
        .any(|line| parse::items(line).any(|item| item.eq_ignore_ascii_case(word)))
}

pub fn add_vary(headers: &mut HeaderMap) {
    if !lists(headers, VARY, "accept-encoding") && !lists(headers, VARY, "*") {
        headers.append(VARY, const { HeaderValue::from_static("Accept-Encoding") });
    }
}

pub fn weaken_etag(headers: &mut HeaderMap) {
    if let Some(etag) = headers.get_mut(ETAG)
        && !etag.as_bytes().starts_with(b"W/")
        && let Ok(weak) = HeaderValue::from_bytes(&[b"W/", etag.as_bytes()].concat())
    {
        *etag = weak;
    }
}
