//! A request's path, decoded and made safe to look up.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub const WELL_KNOWN: &str = "/.well-known/";

/// Starts with `/`, has no empty segment and no dot segment, and keeps a trailing slash.
pub struct CleanPath<'a>(Cow<'a, str>);

/// Whether there is nothing to decode, drop or refuse, as in nearly every request.
fn is_clean(raw: &[u8]) -> bool {
    raw.first() == Some(&b'/')
        && !(raw.windows(2)).any(|pair| matches!(pair, [b'/', b'/' | b'.'] | [_, b'%' | 0]))
}

impl<'a> CleanPath<'a> {
    /// `None` for what must never be served: dot paths, NUL and invalid UTF-8.
    pub fn parse(raw: &'a str) -> Option<Self> {
        if is_clean(raw.as_bytes()) {
            return Some(Self(raw.into()));
        }
        let decoded = percent_decode_str(raw).decode_utf8().ok()?;
        let mut path = String::with_capacity(decoded.len() + 1);
        for segment in decoded.split('/').filter(|segment| !segment.is_empty()) {
            let exempt = path.is_empty() && segment == WELL_KNOWN.trim_matches('/');
            if (segment.starts_with('.') && !exempt) || segment.contains('\0') {
                return None;
            }
            path.extend(["/", segment]);
        }
        if path == WELL_KNOWN.trim_end_matches('/') {
            return None;
        }
        if path.is_empty() || decoded.ends_with('/') {
            path.push('/');
        }
        Some(Self(path.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_well_known(&self) -> bool {
        self.0.starts_with(WELL_KNOWN)
    }

    pub fn has_extension(&self) -> bool {
        self.0.bytes().rfind(|byte| matches!(byte, b'/' | b'.')) == Some(b'.')
    }

    /// Each way to read the path as a `.php` script and its `PATH_INFO`, leftmost first.
    pub fn script_splits(&self) -> impl Iterator<Item = (&str, &str)> {
        let ends = (1..=self.0.len())
            .filter(|&end| matches!(self.0.as_bytes().get(end), Some(b'/') | None));
        ends.map(|end| self.0.split_at(end))
            .filter(|(script, _)| is_php(script))
    }

    /// Cannot name another host: it starts with one slash, and a backslash is escaped.
    pub fn directory_url(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'/')
            .remove(b'-')
            .remove(b'.')
            .remove(b'_')
            .remove(b'~');
        format!("{}/", utf8_percent_encode(&self.0, ESCAPED))
    }
}

pub fn is_php(name: impl AsRef<[u8]>) -> bool {
    (name.as_ref().last_chunk::<4>()).is_some_and(|end| end.eq_ignore_ascii_case(b".php"))
}

/// Nobody gives these to a copy of a script, while names such as `mode.php.js` are common.
const PUBLISHED_EXTENSIONS: [&str; 21] = [
    "avif", "css", "docx", "gif", "ico", "jpeg", "jpg", "js", "map", "mjs", "mp3", "mp4", "pdf",
    "png", "pptx", "svg", "webm", "webp", "woff", "woff2", "xlsx",
];

/// Whether a file's name marks it as PHP source, whatever has been added to that name.
pub fn is_source(name: &[u8]) -> bool {
    let marks_source = |part: &[u8]| {
        let Some((start, rest)) = part.split_first_chunk::<3>() else {
            return false;
        };
        match &start.map(|byte| byte.to_ascii_lowercase()) {
            b"php" | b"pht" => true,
            // Many words begin like this.
            b"inc" => !rest.first().is_some_and(u8::is_ascii_alphabetic),
            _ => false,
        }
    };
    let is_published = |part: &[u8]| {
        (PUBLISHED_EXTENSIONS.iter()).any(|it| it.as_bytes().eq_ignore_ascii_case(part))
    };
    let extensions = || name.split(|&byte| byte == b'.').skip(1);
    extensions().any(marks_source) && !extensions().last().is_some_and(is_published)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_paths_keep_their_segments_and_hold_no_dot_segment() {
        let pieces = [
            "/",
            "/",
            "a",
            ".",
            "..",
            "%2e",
            "%2F",
            "%00",
            "%25",
            "%",
            "\\",
            "é",
            ".php",
            ".well-known",
        ];
        fuzz::check(3000, &pieces, |input| {
            let Some(clean) = str::from_utf8(input).ok().and_then(CleanPath::parse) else {
                return false;
            };
            let path = clean.as_str();
            let checked = path
                .strip_prefix("/.well-known")
                .filter(|_| clean.is_well_known());
            let checked = checked.unwrap_or(path);
            assert!(
                path.starts_with('/') && !["//", "/.", "\0"].iter().any(|it| checked.contains(it))
            );

            let decoded = percent_encoding::percent_decode(input)
                .decode_utf8()
                .unwrap();
            let segments = |text: &str| {
                text.split('/')
                    .filter(|it| !it.is_empty())
                    .collect::<Vec<_>>()
                    .join("/")
            };
            assert_eq!(segments(path), segments(&decoded));
            assert_eq!(
                path.ends_with('/'),
                decoded.ends_with('/') || decoded.is_empty()
            );

            for (script, info) in clean.script_splits() {
                assert!(is_php(script) && (info.is_empty() || info.starts_with('/')));
            }
            if !path.ends_with('/') {
                let url = clean.directory_url();
                assert!(url.is_ascii() && !url.contains(['\\', '?', '#', '\r', '\n']));
                assert_eq!(CleanPath::parse(&url).unwrap().as_str(), format!("{path}/"));
            }
            true
        });
    }
}
