//! What HTTP/2 and HTTP/3 share: their limits, and what a response's head needs.

use std::cell::RefCell;
use std::time::{SystemTime, UNIX_EPOCH};

use http::header::{CONNECTION, CONTENT_LENGTH, DATE, Entry, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::config::Config;
use crate::http::{Body, Response, unindexed};

/// How much a client may send ahead of our reading.
pub(super) const CONNECTION_WINDOW: u32 = 8 << 20;
pub(super) const STREAM_WINDOW: u32 = 4 << 20;

/// Clients open up to 100 streams before they have read our settings.
const MIN_DEFAULT_STREAMS: u32 = 128;

/// RFC 9113, section 8.2.2.
pub(super) static OF_THE_CONNECTION: [HeaderName; 6] = [
    CONNECTION,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
    TE,
    TRANSFER_ENCODING,
    UPGRADE,
];

pub(super) fn max_streams(config: &Config) -> u32 {
    let max_workers = config.sites.iter().map(|it| it.sizing.max_workers).max();
    (config.listener.h2_max_concurrent_streams)
        .unwrap_or((max_workers.unwrap_or(0) as u32 * 4).max(MIN_DEFAULT_STREAMS))
}

/// The head as it is to be sent, and the body.
pub(super) fn split(response: Response) -> (http::Response<()>, Body) {
    let (mut head, body) = response.into_parts();
    strip_connection_headers(&mut head.headers);
    head.headers.entry(DATE).or_insert_with(date);
    if let Some(len @ 1..) = body.known_len() {
        (head.headers.entry(CONTENT_LENGTH)).or_insert_with(|| len.into());
    }
    (http::Response::from_parts(head, ()), body)
}

/// A response with one of these is malformed. `Connection` may name more of them.
pub(super) fn strip_connection_headers(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| OF_THE_CONNECTION.contains(name)) {
        return;
    }
    if let Entry::Occupied(entry) = headers.entry(CONNECTION) {
        let lists: Vec<_> = entry.remove_entry_mult().1.collect();
        let lists = lists.iter().filter_map(|list| list.to_str().ok());
        for name in lists.flat_map(|list| list.split(',')) {
            headers.remove(name.trim());
        }
    }
    for name in &OF_THE_CONNECTION {
        headers.remove(name);
    }
}

/// Each thread formats it once a second.
fn date() -> HeaderValue {
    thread_local! {
        static LAST: RefCell<(u64, HeaderValue)> =
            const { RefCell::new((u64::MAX, HeaderValue::from_static(""))) };
    }
    let now = SystemTime::now().max(UNIX_EPOCH);
    let second = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    LAST.with_borrow_mut(|last| {
        if last.0 != second
            && let Ok(text) = httpdate::fmt_http_date(now).try_into()
        {
            *last = (second, unindexed(text));
        }
        last.1.clone()
    })
}
