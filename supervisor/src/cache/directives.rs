//! Reads `Cache-Control` and the fields that share its syntax.

use http::{HeaderMap, HeaderName};

/// RFC 9111 has any larger number of seconds read as this.
const MAX_SECONDS: u64 = 1 << 31;

#[derive(Default, Debug, PartialEq, Eq)]
pub(super) struct Directives {
    /// `private` or `no-store`.
    pub(super) forbids_storing: bool,
    pub(super) no_cache: bool,
    pub(super) must_revalidate: bool,
    pub(super) must_understand: bool,
    pub(super) max_age: Option<u64>,
    pub(super) s_maxage: Option<u64>,
    pub(super) stale_while_revalidate: Option<u64>,
    pub(super) stale_if_error: Option<u64>,
}

impl Directives {
    pub(super) fn of(headers: &HeaderMap, name: HeaderName) -> Self {
        let mut directives = Self::default();
        for line in headers.get_all(name) {
            directives.read(line.as_bytes());
        }
        directives
    }

    fn read(&mut self, line: &[u8]) {
        // Wherever these words stand, so that no mistake in the syntax can publish a page.
        let mut words = line.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'-');
        self.forbids_storing |= words
            .any(|it| it.eq_ignore_ascii_case(b"private") || it.eq_ignore_ascii_case(b"no-store"));
        for item in items(line) {
            let mut parts = item.trim_ascii().splitn(2, |&byte| byte == b'=');
            let name = parts.next().unwrap_or_default().to_ascii_lowercase();
            let value = parts.next().unwrap_or_default();
            let unquoted = (value.strip_prefix(b"\"")).and_then(|it| it.strip_suffix(b"\""));
            // Of several values the shortest counts, and one that is no number counts as 0.
            let number = seconds(unquoted.unwrap_or(value)).unwrap_or(0);
            let limit = |it: &mut Option<u64>| *it = Some(it.unwrap_or(number).min(number));
            match &name[..] {
                b"no-cache" => self.no_cache = true,
                b"must-revalidate" | b"proxy-revalidate" => self.must_revalidate = true,
                b"must-understand" => self.must_understand = true,
                b"max-age" => limit(&mut self.max_age),
                b"s-maxage" => limit(&mut self.s_maxage),
                b"stale-while-revalidate" => limit(&mut self.stale_while_revalidate),
                b"stale-if-error" => limit(&mut self.stale_if_error),
                _ => {}
            }
        }
    }
}

/// Splits at the commas that are outside quotes.
fn items(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    line.split(move |&byte| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = is_quoted && byte == b'\\' && !is_escaped;
        byte == b',' && !is_quoted
    })
}

pub(super) fn seconds(text: &[u8]) -> Option<u64> {
    let add = |sum: u64, digit: &u8| (sum * 10 + u64::from(digit - b'0')).min(MAX_SECONDS);
    (!text.is_empty() && text.iter().all(u8::is_ascii_digit)).then(|| text.iter().fold(0, add))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_no_text_hides_private_or_lengthens_a_lifetime() {
        let pieces = [
            "max-age=",
            "S-MaxAge=",
            "60",
            "99999999999",
            "\"",
            "\\",
            ",",
            ", ",
            "=",
            "x",
            ";",
        ];
        fuzz::check(3000, &pieces, |input| {
            let read = |before: &str, after: &str| {
                let mut directives = Directives::default();
                directives.read(&[before.as_bytes(), input, after.as_bytes()].concat());
                directives
            };
            assert!(read("", ", Private").forbids_storing);
            assert!(read("no-store,", "").forbids_storing);
            assert!(read("max-age=7,", "").max_age.is_some_and(|it| it <= 7));
            if !input.iter().any(|byte| b"\"\\".contains(byte)) {
                assert_eq!(read("x=\"", "\"").max_age, None);
            }
            let max_age = read("", "").max_age;
            assert!(max_age.is_none_or(|it| it <= MAX_SECONDS));
            max_age.is_some()
        });
    }
}
