//! Decides whether the cache may keep a response, and for how long.

use php_sapi::extension::{Array, Value};
use php_sapi::output::any_header_line;

use super::journal::Journal;
use crate::channel::split_line;

/// Changes that we cannot see show after this many seconds.
const LONGEST_LIFE: i64 = 300;

const CACHE_CONTROL: &str = "CDN-Cache-Control";

/// The headers to add, given the listener's report. PHP's request must not have ended yet.
pub(super) fn headers(report: &Array, journal: &Journal) -> Vec<(&'static str, String)> {
    let holds = |name: &str| report.get(name).and_then(Value::as_bool) == Some(true);
    let mut seconds = report.get("seconds").and_then(Value::as_int).unwrap_or(0);
    any_header_line(|line| {
        seconds = seconds.min(allowed_seconds(line));
        false
    });
    let is_allowed = holds("isPublicPage") && seconds > 0;
    let tags = journal.page_tags(holds("hasObjectCache"));
    let Some(tags) = tags.filter(|_| is_allowed) else {
        // A lifetime of the script's own would have it stored with no tag to purge it by.
        return vec![(CACHE_CONTROL, "no-store".into())];
    };
    let lifetime = format!("max-age={}", seconds.min(LONGEST_LIFE));
    let mut headers = vec![(CACHE_CONTROL, lifetime), ("Cache-Tag", tags)];
    if holds("variesByDevice") {
        headers.push(("Vary", "User-Agent, Sec-CH-UA-Mobile".into()));
    }
    headers
}

/// The longest life that a header of the script's own allows.
fn allowed_seconds(line: &[u8]) -> i64 {
    let line = line.to_ascii_lowercase();
    let Some((b"cache-control" | b"cdn-cache-control" | b"pragma", value)) = split_line(&line)
    else {
        return LONGEST_LIFE;
    };
    let allowed = |directive: &str| {
        let (name, seconds) = directive.split_once('=').unwrap_or((directive, ""));
        match name.trim() {
            "no-cache" | "no-store" | "private" => 0,
            "max-age" | "s-maxage" => seconds.trim().parse().unwrap_or(0),
            _ => LONGEST_LIFE,
        }
    };
    let value = String::from_utf8_lossy(value);
    value.split(',').map(allowed).fold(LONGEST_LIFE, i64::min)
}
