//! Tells the names that build tools give, such as `app.3f2a9c1b.js`, from those that people do.
//!
//! A wrong yes leaves visitors with a stale file, while a wrong no costs them only a 304.

use std::path::Path;

pub(super) fn has_content_hash(path: &Path) -> bool {
    let Some(stem) = path.file_stem().and_then(|stem| stem.to_str()) else {
        return false;
    };
    let endings = [".js", ".css", ".min", ".chunk", ".bundle"];
    let stem = (endings.iter()).fold(stem, |stem, it| stem.strip_suffix(it).unwrap_or(stem));
    // Everything there is Vite's, in a Laravel application.
    let is_built = path.parent().is_some_and(|it| it.ends_with("build/assets"));
    let ends_in = |len: usize, is_hash: &dyn Fn(&[u8]) -> bool| {
        let (name, hash) = stem.as_bytes().split_at(stem.len().saturating_sub(len));
        // A name that is nothing but digits and hex letters is more often the id of its owner.
        let is_word = |byte: &u8| !byte.is_ascii_hexdigit() && !b".-_".contains(byte);
        matches!(name, [_, .., b'.' | b'-']) && name.iter().any(is_word) && is_hash(hash)
    };
    [8, 10, 16, 20, 32]
        .into_iter()
        .any(|len| ends_in(len, &is_hex_hash))
        || ends_in(8, &|hash| {
            is_base64(hash) && (is_built || looks_random(hash))
        })
        || ends_in(7, &|hash| is_base64(hash) && looks_random(hash))
}

/// How often a digit, a lower-case letter or any other character follows one of another kind.
fn changes(text: &[u8]) -> usize {
    let kind = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase());
    (text
        .windows(2)
        .filter(|pair| kind(pair[0]) != kind(pair[1])))
    .count()
}

/// Not a date, nor a date with a letter.
fn is_hex_hash(text: &[u8]) -> bool {
    text.iter()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        && changes(text) >= 2
}

fn is_base64(text: &[u8]) -> bool {
    text.iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}

/// Words, even in camel case, change their kind of character less often.
fn looks_random(text: &[u8]) -> bool {
    let has_digit = text.iter().any(u8::is_ascii_digit);
    text.iter().all(u8::is_ascii_alphanumeric)
        && text.iter().any(u8::is_ascii_uppercase)
        && changes(text) >= if has_digit { 4 } else { 6 }
}
