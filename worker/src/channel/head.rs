//! Turns PHP's status and header lines into a response head, by PHP-FPM's rules.

use std::collections::BTreeSet;

use php_sapi::Head;
use shm_proto::fields::{EVENT_STREAM, is_type, split_status};
use shm_proto::frame::MAX_HEAD;
use shm_proto::wire::put;

pub(crate) fn split_line(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = line.iter().position(|&byte| byte == b':')?;
    Some((&line[..colon], line[colon + 1..].trim_ascii()))
}

/// Encodes the head into the empty `out`, and returns the status.
pub(super) fn encode(head: Head, out: &mut Vec<u8>) -> Result<u16, String> {
    // A status line counts unless it says 200. Failing that, a `Status` header does.
    let mut status = (head.status_line.filter(|_| head.status != 200))
        .and_then(|line| line.splitn(2, |&byte| byte == b' ').nth(1));
    for (name, value) in head.lines.filter_map(split_line) {
        if name.eq_ignore_ascii_case(b"status") {
            status = status.or(Some(value));
        } else {
            put(out, name);
            put(out, value);
        }
    }
    let code = status.map_or(head.status, |text| split_status(text).0.into());
    let status = status.unwrap_or_default();
    put(out, status);
    out.rotate_right(size_of::<u32>() + status.len());

    if out.len() > MAX_HEAD {
        return Err(format!(
            "The script's response headers exceed {MAX_HEAD} bytes"
        ));
    }
    (u16::try_from(code).ok())
        .filter(|code| (200..1000).contains(code))
        .ok_or_else(|| format!("The script set the invalid final status {code}"))
}

/// Keeps the last of equal lines, and the last `Date`. For the final response, Symfony sets again
/// the cookies that it has set for hints, and a second `Response` object repeats the defaults too.
pub(super) fn without_repeats<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<&'a [u8]> {
    let (lines, mut seen): (Vec<_>, _) = (lines.collect(), BTreeSet::new());
    let is_new = |line: &&'a [u8]| {
        split_line(line).is_some_and(|(name, value)| {
            let name = name.to_ascii_lowercase();
            let value = (name != b"date").then_some(value);
            seen.insert((name, value))
        })
    };
    let mut kept: Vec<_> = lines.into_iter().rev().filter(is_new).collect();
    kept.reverse();
    kept
}

/// The head of a 103, which has no status text.
pub(super) fn encode_hints(lines: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::new();
    put(&mut out, b"");
    let headers = lines.iter().copied().filter_map(split_line);
    for (name, value) in headers.filter(|(name, _)| !name.eq_ignore_ascii_case(b"status")) {
        put(&mut out, name);
        put(&mut out, value);
    }
    out
}

pub(crate) fn is_event_stream(line: &[u8]) -> bool {
    split_line(line).is_some_and(|(name, value)| {
        name.eq_ignore_ascii_case(b"content-type") && is_type(value, EVENT_STREAM)
    })
}

/// `x-request-id` becomes `X-Request-Id`.
pub(crate) fn title_case(name: &[u8]) -> String {
    let previous = b"-".iter().chain(name);
    (name.iter().zip(previous))
        .map(|(&byte, &previous)| match previous {
            b'-' => byte.to_ascii_uppercase() as char,
            _ => byte as char,
        })
        .collect()
}
