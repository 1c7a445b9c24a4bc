//! What the headers say about a file.

use std::ffi::OsStr;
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
    pub(super) has_hashed_name: bool,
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
            has_hashed_name: super::hashed_names::has_content_hash(name),
            etag: header(format!("\"{}-{seconds:x}\"", metadata.len())),
            last_modified: header(httpdate::fmt_http_date(modified)),
        }
    }
}

/// Where the library has a type that is retired, or that only one vendor uses.
const CORRECTIONS: [(&str, &str); 10] = [
    ("m3u8", "application/vnd.apple.mpegurl"),
    ("m4a", "audio/x-m4a"),
    ("m4s", "video/iso.segment"),
    ("mid", "audio/midi"),
    ("midi", "audio/midi"),
    ("mjs", "text/javascript"),
    ("otf", "font/otf"),
    ("rpm", "application/x-redhat-package-manager"),
    ("ts", "video/mp2t"),
    ("woff", "font/woff"),
];

pub fn content_type(name: &Path) -> &'static str {
    (name.extension().and_then(type_for_extension)).unwrap_or("application/octet-stream")
}

pub fn type_for_extension(extension: &OsStr) -> Option<&'static str> {
    (CORRECTIONS
        .iter()
        .find(|(it, _)| extension.eq_ignore_ascii_case(it)))
    .map(|(_, corrected)| *corrected)
    .or_else(|| mime_guess::from_ext(extension.to_str()?).first_raw())
}
