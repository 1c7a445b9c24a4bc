//! Which responses may be compressed, and which coding a client wants.

use http::HeaderMap;
use http::header::ACCEPT_ENCODING;

use super::Coding;

/// Among equals, the cheapest to make.
pub const FOR_ONE_USE: [Coding; 3] = [Coding::Zstd, Coding::Brotli, Coding::Gzip];

/// Among equals, the smallest.
pub const FOR_STORING: [Coding; 3] = [Coding::Brotli, Coding::Zstd, Coding::Gzip];

pub(super) fn best(request: &HeaderMap, offered: impl Iterator<Item = Coding>) -> Option<Coding> {
    let mut named = [None; 3];
    let mut others = None;
    let lines = request
        .get_all(ACCEPT_ENCODING)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    for item in lines.flat_map(|line| line.split(',')) {
        let mut parts = item.split(';').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let slot = match FOR_STORING
            .iter()
            .find(|coding| coding.name().eq_ignore_ascii_case(name))
        {
            Some(&coding) => &mut named[coding as usize],
            None if name == "*" => &mut others,
            None => continue,
        };
        let weight = parts
            .filter_map(|part| part.split_once('='))
            .find(|(key, _)| matches!(key.trim(), "q" | "Q"));
        let weight = weight.and_then(|(_, value)| value.trim().parse::<f32>().ok());
        slot.get_or_insert(
            weight
                .filter(|weight| (0.0..=1.0).contains(weight))
                .unwrap_or(1.0),
        );
    }
    offered
        .filter_map(|coding| {
            Some((
                coding,
                named[coding as usize]
                    .or(others)
                    .filter(|&weight| weight > 0.0)?,
            ))
        })
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map(|(coding, _)| coding)
}

pub(super) fn is_text(content_type: &[u8]) -> bool {
    const TYPES: [&str; 20] = [
        "text/html",
        "application/json",
        "text/css",
        "text/javascript",
        "text/plain",
        "text/xml",
        "application/javascript",
        "application/xml",
        "application/xhtml+xml",
        "application/rss+xml",
        "application/atom+xml",
        "application/manifest+json",
        "application/ld+json",
        "application/wasm",
        "application/x-font-ttf",
        "application/x-font-opentype",
        "application/vnd.ms-fontobject",
        "image/svg+xml",
        "font/ttf",
        "font/otf",
    ];
    TYPES
        .iter()
        .any(|listed| shm_proto::fields::is_type(content_type, listed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_accept_encoding_gives_a_coding_that_is_named_and_not_refused() {
        let pieces = [
            "gzip", "BR", "zstd", "*", ",", ", ", ";q=", ";q=0", "0.5", "1", "nan", ";",
        ];
        fuzz::check(3000, &pieces, |input| {
            let choose = |before: &str| {
                let line = [before.as_bytes(), input].concat().try_into().ok()?;
                let request = HeaderMap::from_iter([(ACCEPT_ENCODING, line)]);
                best(&request, FOR_ONE_USE.into_iter()).map(Coding::name)
            };
            let Some(name) = choose("") else {
                return false;
            };
            let text = String::from_utf8_lossy(input).to_ascii_lowercase();
            assert!(text.contains(name) || text.contains('*'));
            // The first weight of each coding counts, and the highest wins.
            assert_ne!(choose(&format!("{name};q=0,")), Some(name));
            assert_eq!(choose(&format!("{name};q=1,")), Some(name));
            assert_eq!(choose("br;q=0.2, gzip;q=0.3, zstd;q=0.1,"), Some("gzip"));
            true
        });
    }
}
