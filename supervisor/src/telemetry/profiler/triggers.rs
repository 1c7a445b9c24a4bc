//! What makes a request a run, and the removal of the token from it.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use http::header::{COOKIE, Entry, REFERER};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode;

use crate::config::{PathPatterns, ProfilerSettings};
use crate::telemetry::metrics::Trigger;

const HEADER: HeaderName = HeaderName::from_static("x-oxphp-profile");
const COOKIE_NAME: &[u8] = b"OXPROF";
const PARAMETER: &[u8] = b"__oxprof";

/// Compared by digest, so that the time taken does not even tell its length.
pub(super) struct Token(Digest);

impl Token {
    pub(super) fn of(settings: &ProfilerSettings) -> Option<Self> {
        let token = settings.profiler_auth_token.as_ref()?;
        Some(Self(digest(&SHA256, token.as_bytes())))
    }

    pub(super) fn is(&self, offered: &[u8]) -> bool {
        verify_slices_are_equal(self.0.as_ref(), digest(&SHA256, offered).as_ref()).is_ok()
    }
}

pub struct Triggers {
    token: Option<Token>,
    sample_rate: f64,
    excluded: Option<PathPatterns>,
}

impl Triggers {
    /// `None` while the profiler is off.
    pub fn new(settings: &ProfilerSettings) -> Option<Self> {
        settings.profiler_enabled.then(|| Self {
            token: Token::of(settings),
            sample_rate: settings.profiler_sample_rate,
            excluded: settings.profiler_exclude_paths.clone(),
        })
    }

    /// Removes every trigger from the request, whether or not it holds the right token.
    pub fn take(&self, head: &mut Parts) -> Option<Trigger> {
        let offers = [
            (Trigger::Header, take_header(&mut head.headers)),
            (Trigger::Cookie, take_cookies(&mut head.headers)),
            (Trigger::Query, take_parameters(&mut head.uri)),
        ];
        clean_referer(&mut head.headers);
        let is_right = |offered: &Vec<u8>| self.token.as_ref().is_some_and(|it| it.is(offered));
        let triggered = offers
            .iter()
            .find(|(_, offered)| offered.iter().any(is_right));
        let is_excluded = |paths: &PathPatterns| paths.matches_as_received(head.uri.path());
        triggered.map(|offer| offer.0).or_else(|| {
            (fastrand::f64() < self.sample_rate && !self.excluded.as_ref().is_some_and(is_excluded))
                .then_some(Trigger::SampleRate)
        })
    }
}

fn take_header(headers: &mut HeaderMap) -> Vec<Vec<u8>> {
    match headers.entry(HEADER) {
        Entry::Occupied(lines) => {
            (lines.remove_entry_mult().1.map(|it| it.as_bytes().into())).collect()
        }
        Entry::Vacant(_) => Vec::new(),
    }
}

/// Splits a list of `name=value` into the values of one name and the rest. `None` if it has none.
fn extract(
    list: &[u8],
    separator: u8,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Option<(Vec<&[u8]>, Vec<u8>)> {
    let items = || list.split(move |&byte| byte == separator);
    let name_len = |item: &[u8]| item.iter().take_while(|&&byte| byte != b'=').count();
    let matches = |item: &&[u8]| is_wanted(&item[..name_len(item)]);
    items().find(matches)?;
    let (found, others): (Vec<_>, Vec<_>) = items().partition(matches);
    let values = (found.into_iter()).map(|item| item.get(name_len(item) + 1..).unwrap_or_default());
    Some((values.collect(), others.join(&separator)))
}

fn take_cookies(headers: &mut HeaderMap) -> Vec<Vec<u8>> {
    let (mut offered, is_ours) = (Vec::new(), |name: &[u8]| name.trim_ascii() == COOKIE_NAME);
    let Entry::Occupied(mut lines) = headers.entry(COOKIE) else {
        return offered;
    };
    for line in lines.iter_mut() {
        if let Some((values, rest)) = extract(line.as_bytes(), b';', is_ours) {
            offered.extend(values.iter().map(|value| value.trim_ascii().to_vec()));
            *line = HeaderValue::from_bytes(rest.trim_ascii()).expect("it is part of a header");
        }
    }
    if !offered.is_empty() {
        let kept: Vec<_> = (lines.remove_entry_mult().1.filter(|it| !it.is_empty())).collect();
        kept.into_iter()
            .for_each(|line| _ = headers.append(COOKIE, line));
    }
    offered
}

/// The values of the trigger's parameter, and the URL without it. `None` if it has none.
fn without_parameter(url: &[u8]) -> Option<(Vec<&[u8]>, Vec<u8>)> {
    let (before, query) = url.split_at(url.iter().position(|&byte| byte == b'?')?);
    let is_ours = |name: &[u8]| percent_decode(name).eq(PARAMETER.iter().copied());
    let (values, rest) = extract(&query[1..], b'&', is_ours)?;
    let mark = &query[..usize::from(!rest.is_empty())];
    Some((values, [before, mark, &rest].concat()))
}

fn take_parameters(uri: &mut Uri) -> Vec<Vec<u8>> {
    let target = uri.path_and_query().map_or("", |target| target.as_str());
    let Some((values, rest)) = without_parameter(target.as_bytes()) else {
        return Vec::new();
    };
    // A plus sign may be a space or itself, as in a Base64 token that was pasted into the URL.
    let readings = |value: &[u8]| {
        let spaced: Vec<_> = (value.iter().map(|&it| if it == b'+' { b' ' } else { it })).collect();
        [value, &spaced].map(|text| percent_decode(text).collect::<Vec<_>>())
    };
    let offered = values.into_iter().flat_map(readings).collect();
    let mut parts = std::mem::take(uri).into_parts();
    parts.path_and_query = Some(
        rest.try_into()
            .unwrap_or(http::uri::PathAndQuery::from_static("/")),
    );
    *uri = Uri::from_parts(parts).unwrap_or_default();
    offered
}

/// A browser repeats the URL of a profiled page in that page's own requests.
fn clean_referer(headers: &mut HeaderMap) {
    if let Some(referer) = headers.get_mut(REFERER)
        && let Some((_, rest)) = without_parameter(referer.as_bytes())
    {
        *referer = HeaderValue::from_bytes(&rest).expect("it is part of a header");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_triggers_leave_a_query_or_cookie_line_and_nothing_else_does() {
        let pieces = [
            "a=1",
            "=",
            "&",
            "&",
            "; ",
            ";",
            "x",
            "%ff",
            "%",
            "?",
            "__oxprof",
            "_%5Foxprof=%41",
            "OXPROF",
            "OXPROF=a=",
        ];
        fuzz::check(3000, &pieces, |input| {
            let text = String::from_utf8_lossy(input);
            let (Ok(mut uri), Ok(line)) = (format!("/p?{text}").parse::<Uri>(), text.parse())
            else {
                return false;
            };
            let others = |list: &str, separator: &str, is_ours: fn(&str) -> bool| {
                let items = list
                    .split(separator)
                    .filter(|it| !is_ours(it.split('=').next().unwrap()));
                items.collect::<Vec<_>>().join(separator)
            };

            let expected = others(uri.query().unwrap(), "&", |name| {
                percent_decode(name.as_bytes()).decode_utf8_lossy() == "__oxprof"
            });
            let offered = take_parameters(&mut uri);
            assert_eq!(
                (uri.path(), uri.query().unwrap_or_default()),
                ("/p", &*expected)
            );

            let expected = others(&text, ";", |name| name.trim_ascii() == "OXPROF");
            let mut headers = HeaderMap::from_iter([(COOKIE, line)]);
            let cookies = take_cookies(&mut headers);
            let left = headers.get(COOKIE).map_or(&b""[..], HeaderValue::as_bytes);
            assert_eq!(left.trim_ascii(), expected.trim_ascii().as_bytes());
            !offered.is_empty() || !cookies.is_empty()
        });
    }
}
