//! Conditional and range requests.

use std::ops::{Bound, Range};
use std::time::{Duration, SystemTime};

use headers::{
    ETag, Header, HeaderMapExt, IfMatch, IfModifiedSince, IfNoneMatch, IfUnmodifiedSince,
};
use http::header::{IF_MATCH, IF_NONE_MATCH, IF_RANGE, RANGE};
use http::{HeaderMap, StatusCode};

use super::description::Description;

/// The status that answers in place of the file, if a precondition fails. RFC 9110 sets the order.
pub(super) fn unmet(
    request: &HeaderMap,
    file: &Description,
    has_validators: bool,
) -> Option<StatusCode> {
    if has_changed(request, file) {
        return Some(StatusCode::PRECONDITION_FAILED);
    }
    (has_validators && is_not_modified(request, file)).then_some(StatusCode::NOT_MODIFIED)
}

fn etag(file: &Description) -> Option<ETag> {
    ETag::decode(&mut [&file.etag].into_iter()).ok()
}

fn has_changed(request: &HeaderMap, file: &Description) -> bool {
    if !request.contains_key(IF_MATCH) {
        return (request.typed_get::<IfUnmodifiedSince>())
            .is_some_and(|since| !since.precondition_passes(file.modified));
    }
    (request.typed_get::<IfMatch>().zip(etag(file)))
        .is_none_or(|(known, etag)| !known.precondition_passes(&etag))
}

fn is_not_modified(request: &HeaderMap, file: &Description) -> bool {
    if !request.contains_key(IF_NONE_MATCH) {
        return (request.typed_get::<IfModifiedSince>())
            .is_some_and(|since| !since.is_modified(file.modified));
    }
    (request.typed_get::<IfNoneMatch>().zip(etag(file)))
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

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    /// RFC 9110's reading of a single range. `None` if it is none, or its numbers are huge.
    fn model(header: &[u8], len: u64) -> Option<Range<u64>> {
        let (first, last) = str::from_utf8(header)
            .ok()?
            .strip_prefix("bytes=")?
            .split_once('-')?;
        let number = |text: &str| text.parse::<u64>().ok().filter(|_| !text.starts_with('+'));
        Some(match (first, last) {
            ("", count) => len - len.min(number(count)?)..len,
            (first, "") => number(first)?..len,
            _ if number(first)? > number(last)? => return None,
            _ => number(first)?..len.min(number(last)?.saturating_add(1)),
        })
    }

    #[test]
    fn fuzz_ranges_lie_inside_the_file_and_are_those_asked_for() {
        let pieces = [
            "-",
            "-",
            "0",
            "1",
            "9",
            "99",
            "18446744073709551615",
            ",",
            " ",
            "+",
            "bytes=",
        ];
        fuzz::check(3000, &pieces, |input| {
            let mut is_valid = false;
            for header in [input.to_vec(), [b"bytes=", input].concat()] {
                let Ok(value) = HeaderValue::from_bytes(&header) else {
                    return false;
                };
                let request = HeaderMap::from_iter([(RANGE, value)]);
                for len in [0, 1, 100, i64::MAX as u64] {
                    let unused = || HeaderValue::from_static("");
                    let file = Description {
                        has_hashed_name: false,
                        len,
                        modified: SystemTime::UNIX_EPOCH,
                        content_type: unused(),
                        etag: unused(),
                        last_modified: unused(),
                    };
                    let asked = model(&header, len);
                    is_valid |= asked.is_some();
                    match wanted(&request, &file, true) {
                        Wanted::Whole => assert_eq!(asked, None),
                        Wanted::Unsatisfiable => assert!(asked.is_none_or(|it| it.is_empty())),
                        Wanted::Part(part) => {
                            assert!(part.start < part.end && part.end <= len, "{part:?}");
                            assert!(asked.is_none_or(|it| it == part), "{part:?}");
                        }
                    }
                }
            }
            is_valid
        });
    }
}
