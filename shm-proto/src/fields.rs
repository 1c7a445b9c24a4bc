//! The syntax of the two fields of a response head that both sides read.

/// Splits `404 Not Found`. The code is 0 if there is none.
pub fn split_status(text: &[u8]) -> (u16, &[u8]) {
    let text = text.trim_ascii();
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let code = str::from_utf8(&text[..digits]).map_or(0, |code| code.parse().unwrap_or(0));
    (code, text[digits..].trim_ascii())
}

pub const EVENT_STREAM: &str = "text/event-stream";

/// Whether a `Content-Type` value is of this type, whatever its parameters.
pub fn is_type(content_type: &[u8], media_type: &str) -> bool {
    let parts = (content_type.trim_ascii_start()).split_at_checked(media_type.len());
    parts.is_some_and(|(start, rest)| {
        matches!(rest.trim_ascii_start(), [] | [b';', ..])
            && start.eq_ignore_ascii_case(media_type.as_bytes())
    })
}
