//! A request's path, decoded and made safe to look up.

use std::borrow::Cow;

use bstr::{BStr, ByteSlice};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

pub const WELL_KNOWN: &[u8] = b"/.well-known/";

/// Starts with `/`, has no empty, `.` or `..` segment, and keeps a trailing slash. Like the name
/// of a file, it need not be UTF-8.
pub struct CleanPath<'a>(Cow<'a, [u8]>);

/// Whether there is nothing to decode, drop or refuse, as in nearly every request.
fn is_clean(raw: &[u8]) -> bool {
    raw.first() == Some(&b'/')
        && !(raw.windows(2)).any(|pair| matches!(pair, [b'/', b'/' | b'.'] | [_, b'%' | 0]))
}

impl<'a> CleanPath<'a> {
    /// `None` for a path with NUL, `.` or `..`, and for the folder `/.well-known` itself.
    pub fn parse(raw: &'a (impl AsRef<[u8]> + ?Sized)) -> Option<Self> {
        let raw = raw.as_ref();
        if is_clean(raw) {
            return Some(Self(raw.into()));
        }
        let decoded = Cow::from(percent_decode(raw));
        let mut path = Vec::with_capacity(decoded.len() + 1);
        for segment in decoded.split_str("/").filter(|segment| !segment.is_empty()) {
            if matches!(segment, b"." | b"..") || segment.contains(&0) {
                return None;
            }
            path.push(b'/');
            path.extend(segment);
        }
        if WELL_KNOWN.strip_suffix(b"/") == Some(&path) {
            return None;
        }
        if path.is_empty() || decoded.ends_with(b"/") {
            path.push(b'/');
        }
        Some(Self(path.into()))
    }

    /// `name` is a file's URL path, as routing has made it.
    pub fn of_file(name: &'a [u8]) -> Self {
        Self(name.into())
    }

    /// What follows a folder, which is given without its slash. It is empty for that folder's name.
    pub fn below(&self, folder: &str) -> Option<CleanPath<'_>> {
        let rest = self.0.strip_prefix(folder.as_bytes())?;
        matches!(rest, [] | [b'/', ..]).then(|| CleanPath(rest.into()))
    }

    pub fn into_owned(self) -> CleanPath<'static> {
        CleanPath(self.0.into_owned().into())
    }

    /// The folders that it lies in, from the root, which is empty, down to any hidden one.
    pub fn folders(&self) -> impl Iterator<Item = &[u8]> {
        let visible = hidden_part(&self.0).unwrap_or(&self.0);
        visible.find_iter("/").map(|end| &visible[..end])
    }

    pub fn whole(&self) -> &BStr {
        self.0.as_bstr()
    }

    pub fn is_well_known(&self) -> bool {
        self.0.starts_with(WELL_KNOWN)
    }

    pub fn has_extension(&self) -> bool {
        self.0.iter().rfind(|byte| matches!(byte, b'/' | b'.')) == Some(&b'.')
    }

    /// Each way to read the path as a `.php` script and its `PATH_INFO`, leftmost first.
    pub fn script_splits(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let ends = (1..=self.0.len()).filter(|&end| matches!(self.0.get(end), Some(b'/') | None));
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
        format!("{}/", percent_encode(&self.0, ESCAPED))
    }
}

/// Works out the `.` and `..` of a path that a rule has made. `None` if they lead above the root.
pub fn without_dots(path: &[u8]) -> Option<Cow<'_, [u8]>> {
    if !path.contains_str("/.") {
        return Some(path.into());
    }
    let mut segments = Vec::new();
    for segment in path.split_str("/") {
        match segment {
            b"" | b"." => {}
            b".." => _ = segments.pop()?,
            name => segments.push(name),
        }
    }
    let is_folder = ["/", "/.", "/.."].iter().any(|end| path.ends_with_str(end));
    segments.extend(is_folder.then_some(&b""[..]));
    Some([b"/", &segments.join(&b'/')[..]].concat().into())
}

/// A clean path up to the end of its first segment that starts with a dot, but for `/.well-known/`.
pub fn hidden_part(path: &[u8]) -> Option<&[u8]> {
    let from = usize::from(path.starts_with(WELL_KNOWN));
    let name = from + path[from..].windows(2).position(|pair| pair == b"/.")? + 1;
    let len = path[name..].find_byte(b'/');
    Some(len.map_or(path, |len| &path[..name + len]))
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
    fn fuzz_paths_keep_their_segments_and_cannot_leave_the_root() {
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
            "%E9",
            "%",
            "\\",
            "é",
            ".php",
            ".well-known",
        ];
        fuzz::check(3000, &pieces, |input| {
            let Some(clean) = CleanPath::parse(input) else {
                return false;
            };
            let path = clean.whole();
            let faults = ["//", "/./", "/../", "\0"];
            let closed = [path.strip_suffix(b"/").unwrap_or(path), b"/"].concat();
            assert!(path.starts_with(b"/") && !faults.iter().any(|it| closed.contains_str(it)));
            let exposed = path
                .strip_prefix(b"/.well-known")
                .filter(|_| clean.is_well_known());
            let has_dot_segment = exposed.unwrap_or(path).contains_str("/.");
            assert_eq!(hidden_part(path).is_some(), has_dot_segment);
            let decoded: Vec<u8> = percent_encoding::percent_decode(input).collect();
            let segments =
                |text: &[u8]| bstr::join("/", text.split_str("/").filter(|it| !it.is_empty()));
            assert_eq!(segments(path), segments(&decoded));
            assert_eq!(
                path.ends_with(b"/"),
                decoded.ends_with(b"/") || decoded.is_empty()
            );
            for (script, info) in clean.script_splits() {
                assert!(is_php(script) && (info.is_empty() || info.starts_with(b"/")));
            }
            if !path.ends_with(b"/") {
                let url = clean.directory_url();
                assert!(url.is_ascii() && !url.contains(['\\', '?', '#', '\r', '\n']));
                assert_eq!(CleanPath::parse(&url).unwrap().whole(), &closed);
            }
            true
        });
    }
}
