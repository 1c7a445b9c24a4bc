//! Conditional and range requests.

use std::ops::{Bound, Range};
use std::time::{Duration, SystemTime};

use headers::{ETag, Header, HeaderMapExt, IfModifiedSince, IfNoneMatch};
use http::HeaderMap;
use http::header::{IF_NONE_MATCH, IF_RANGE, RANGE};

use super::description::Description;

pub(super) fn is_not_modified(request: &HeaderMap, file: &Description) -> bool {
    if !request.contains_key(IF_NONE_MATCH) {
        return (request.typed_get::<IfModifiedSince>())
            .is_some_and(|since| !since.is_modified(file.modified));
    }
    let etag = ETag::decode(&mut [&file.etag].into_iter()).ok();
    (request.typed_get::<IfNoneMatch>().zip(etag))
        .is_some_and(|(known, etag)| !known.precondition_passes(&etag))
}

pub(super) enum Wanted {
    Whole,
    Part(Range<u64>),
    Unsatisfiable,
}

pub(super) fn wanted(request: &HeaderMap, file: &Description, has_validators: bool) -> Wanted {
    let single = request
        .get(RANGE)
        .is_some_and(|range| !range.as_bytes().contains(&b','));
    // A date identifies the content only once the file can no longer change within that second.
    let settled = || file.modified + Duration::from_secs(1) <= SystemTime::now();
    let unchanged = |known: &_| {
        has_validators && (known == file.etag || (known == file.last_modified && settled()))
    };
    if !single || !request.get(IF_RANGE).is_none_or(unchanged) {
        return Wanted::Whole;
    }
    // Against the real length, the library would drop a suffix that is longer than the file.
    let bounds = (request.typed_get::<headers::Range>())
        .and_then(|range| range.satisfiable_ranges(u64::MAX).next());
    let is_suffix = request[RANGE].as_bytes()["bytes=".len().min(request[RANGE].len())..]
        .trim_ascii()
        .starts_with(b"-");
    let part = match bounds {
        Some((Bound::Included(start), _)) if is_suffix => {
            file.len.saturating_sub(u64::MAX - start)..file.len
        }
        Some((Bound::Included(start), Bound::Unbounded)) => start..file.len,
        Some((Bound::Included(start), Bound::Included(last))) if start <= last => {
            start..file.len.min(last.saturating_add(1))
        }
        _ => return Wanted::Whole,
    };
    if part.is_empty() {
        Wanted::Unsatisfiable
    } else {
        Wanted::Part(part)
    }
}
