//! What the headers say about a file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderValue;

/// The last second that an HTTP date can express.
const LATEST_DATE: i64 = 253_402_300_799;

pub(super) struct Description {
    pub(super) len: u64,
    /// In whole seconds.
    pub(super) modified: SystemTime,
    pub(super) content_type: HeaderValue,
    pub(super) etag: HeaderValue,
    pub(super) last_modified: HeaderValue,
}

impl Description {
    pub(super) fn new(name: &Path, metadata: &Metadata) -> Self {
        let seconds = metadata.mtime().clamp(0, LATEST_DATE) as u64;
        let modified = UNIX_EPOCH + Duration::from_secs(seconds);
        let header = |text: String| HeaderValue::try_from(text).expect("the text is ASCII");
        Self {
            len: metadata.len(),
            modified,
            content_type: HeaderValue::from_static(content_type(name)),
            etag: header(format!("\"{}-{seconds:x}\"", metadata.len())),
            last_modified: header(httpdate::fmt_http_date(modified)),
        }
    }
}

fn content_type(name: &Path) -> &'static str {
    match mime_guess::from_path(name).first_raw() {
        // RFC 9239 retired this name, which the library still gives to `.mjs`.
        Some("application/javascript") => "text/javascript",
        guess => guess.unwrap_or("application/octet-stream"),
    }
}
