//! Whether a response may be stored, and for how long, as RFC 9111 has it for a shared cache.

use std::time::{Duration, SystemTime};

use http::header::{
    ACCEPT_ENCODING, AGE, CACHE_CONTROL, CONTENT_ENCODING, DATE, ETAG, EXPIRES, LAST_MODIFIED,
    SET_COOKIE, VARY,
};
use http::{HeaderMap, HeaderName, StatusCode};

use super::CDN_CACHE_CONTROL;
use super::directives::{Directives, seconds};

const MAX_VARY_NAMES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Freshness {
    pub(super) initial_age: Duration,
    pub(super) lifetime: Duration,
    /// These two begin when the lifetime ends.
    pub(super) while_revalidating: Duration,
    pub(super) if_error: Duration,
}

/// `None` for a response that its script has not marked for a shared cache.
pub(super) fn freshness(status: StatusCode, headers: &HeaderMap) -> Option<Freshness> {
    let general = Directives::of(headers, CACHE_CONTROL);
    // Such a script decides for each request who may have a file.
    let names_a_file = headers.contains_key("x-accel-redirect");
    let of_surrogates = Directives::of(headers, HeaderName::from_static("surrogate-control"));
    // Stricter than RFC 9213, under which a lifetime for CDNs would outweigh `private`.
    if general.forbids_storing
        || of_surrogates.forbids_storing
        || headers.contains_key(SET_COOKIE)
        || names_a_file
    {
        return None;
    }
    let targeted = Some(Directives::of(headers, CDN_CACHE_CONTROL));
    let targeted = targeted.filter(|it| *it != Directives::default());
    let heeds_expires = targeted.is_none() && headers.contains_key(EXPIRES);
    let directives = targeted.unwrap_or(general);
    let is_unknown = directives.must_understand && status.canonical_reason().is_none();
    if directives.forbids_storing || is_unknown || matches!(status.as_u16(), 206 | 304) {
        return None;
    }

    let now = SystemTime::now();
    let date = date_in(headers, DATE).unwrap_or(now);
    let until_expiry = || date_in(headers, EXPIRES)?.duration_since(date).ok();
    let lifetime = match directives.s_maxage.or(directives.max_age) {
        _ if directives.no_cache => Duration::ZERO,
        Some(seconds) => Duration::from_secs(seconds),
        None if heeds_expires => until_expiry().unwrap_or_default(),
        None => return None,
    };
    let may_be_stale = !directives.no_cache && !directives.must_revalidate;
    let grace = |it: Option<u64>| Duration::from_secs(it.filter(|_| may_be_stale).unwrap_or(0));
    // A date has no fractions of a second.
    let apparent_age = now.duration_since(date).unwrap_or_default().as_secs();
    let freshness = Freshness {
        initial_age: Duration::from_secs(stated_age(headers)?.max(apparent_age)),
        lifetime,
        while_revalidating: grace(directives.stale_while_revalidate),
        if_error: grace(directives.stale_if_error),
    };
    let usable_for = lifetime + freshness.while_revalidating.max(freshness.if_error);
    let has_validator = headers.contains_key(ETAG) || headers.contains_key(LAST_MODIFIED);
    (usable_for > freshness.initial_age || has_validator).then_some(freshness)
}

/// `None` if it is anything but one number, since the response may then be of any age.
fn stated_age(headers: &HeaderMap) -> Option<u64> {
    let mut lines = headers.get_all(AGE).into_iter();
    match (lines.next(), lines.next()) {
        (None, _) => Some(0),
        (Some(line), None) => seconds(line.as_bytes().trim_ascii()),
        _ => None,
    }
}

pub(super) fn date_in(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}

/// What the site's rules change of a response's caching, after the script.
pub struct Amendments {
    /// `None` if they forbid storing it.
    vary: Option<Vec<HeaderName>>,
}

impl Amendments {
    /// From the script's headers, and those that the client will get.
    pub fn between(of_script: &HeaderMap, sent: &HeaderMap) -> Self {
        let [before, after] = [of_script, sent].map(|it| Directives::of(it, CACHE_CONTROL));
        let forbids = after.forbids_storing || (after.no_cache && !before.no_cache);
        Self {
            vary: vary_names(sent).filter(|_| !forbids),
        }
    }
}

/// The headers of a request that select this response. `None` if there is no telling.
pub(super) fn selectors(headers: &HeaderMap, amendments: &Amendments) -> Option<Vec<HeaderName>> {
    let mut names = vary_names(headers)?;
    names.extend(amendments.vary.clone()?);
    // The server chooses the coding of a plain body itself.
    names.retain(|name| name != ACCEPT_ENCODING);
    names.extend((headers.contains_key(CONTENT_ENCODING)).then_some(ACCEPT_ENCODING));
    names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    names.dedup();
    (names.len() <= MAX_VARY_NAMES).then_some(names)
}

fn vary_names(headers: &HeaderMap) -> Option<Vec<HeaderName>> {
    let names = list(headers, VARY).map(|it| HeaderName::from_bytes(it).ok());
    names.map(|name| name.filter(|it| it != "*")).collect()
}

/// The items of a header that separates them with commas.
pub(super) fn list(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    (headers.get_all(name).into_iter())
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|item| !item.is_empty())
}

/// A purge splits its tags as a response does, so that any text names the same tags in both.
pub(super) fn split_tags(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    (text.split(|&byte| byte == b',' || byte.is_ascii_whitespace())).filter(|tag| !tag.is_empty())
}
