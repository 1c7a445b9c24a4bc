//! Escapes text for a URL or a header, and reads numbers as Apache does.

use http::HeaderValue;

/// Writes `%xx` for each chosen byte. Apache's digits are in lower case, so ours are too.
pub(super) fn escape(text: &[u8], is_chosen: impl Fn(u8) -> bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for &byte in text {
        match is_chosen(byte) {
            true => out.extend(format!("%{byte:02x}").as_bytes()),
            false => out.push(byte),
        }
    }
    out
}

pub fn escape_path(path: &[u8]) -> Vec<u8> {
    escape(path, |byte| {
        !byte.is_ascii_alphanumeric() && !b"$-_.+!*'(),:;@&=/~".contains(&byte)
    })
}

/// A line break from the request stays text, and starts no header.
pub fn header_value(text: &[u8]) -> HeaderValue {
    HeaderValue::from_bytes(text).unwrap_or_else(|_| {
        let escaped = escape(text, |byte| byte.is_ascii_control());
        HeaderValue::from_bytes(&escaped).expect("only control characters are invalid")
    })
}

/// The integer with which a text begins, or 0.
pub(super) fn leading_number(text: &[u8]) -> i64 {
    let text = text.trim_ascii_start();
    let sign = usize::from(matches!(text.first(), Some(b'-' | b'+')));
    let digits = text[sign..].iter().take_while(|it| it.is_ascii_digit());
    let number = String::from_utf8_lossy(&text[..sign + digits.count()]);
    number.parse().unwrap_or(0)
}
