//! Turns PHP's status and header lines into a response head, by PHP-FPM's rules.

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
