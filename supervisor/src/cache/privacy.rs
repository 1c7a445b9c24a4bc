//! What in a request belongs to one visitor, and so must not shape a page that others get.

use std::borrow::Cow;

use bstr::ByteSlice;
use http::header::{AUTHORIZATION, COOKIE, IF_MATCH, IF_UNMODIFIED_SINCE, RANGE, UPGRADE};
use http::{HeaderMap, HeaderName};

use crate::config::NamePatterns;
use crate::http::Forwarding;
use crate::telemetry::metrics::Bypass;

/// What the cache does about a header of the request.
#[derive(PartialEq, Eq)]
pub(super) enum Treatment {
    /// It is kept from a script whose page is to be stored.
    Hidden,
    /// It may tell the application another scheme, host, path, method or user.
    Keyed,
    /// It counts only if the response's `Vary` names it.
    Ordinary,
}

pub(super) fn treatment(name: &HeaderName, forwarding: &Forwarding) -> Treatment {
    const KEYED_PREFIXES: [&str; 6] = [
        "x-forwarded",
        "x-original-",
        "x-http-",
        "x-method",
        "x-rewrite-",
        "x-auth-request-",
    ];
    match name.as_str() {
        "cookie" | "x-forwarded-for" | "x-original-forwarded-for" | "forwarded-for" | "via" => {
            Treatment::Hidden
        }
        "x-real-ip" | "client-ip" | "x-client-ip" | "x-cluster-client-ip" | "true-client-ip" => {
            Treatment::Hidden
        }
        "cf-connecting-ip" | "fastly-client-ip" | "x-envoy-external-address" => Treatment::Hidden,
        // What a trusted proxy says there about scheme and host is in the key already.
        "forwarded" if forwarding.is_proxied => Treatment::Hidden,
        "forwarded" | "x-host" | "x-scheme" | "x-url-scheme" | "front-end-https" => {
            Treatment::Keyed
        }
        "cf-visitor" | "cloudfront-forwarded-proto" | "remote-user" | "x-remote-user" => {
            Treatment::Keyed
        }
        name if KEYED_PREFIXES.iter().any(|it| name.starts_with(it)) => Treatment::Keyed,
        _ => Treatment::Ordinary,
    }
}

/// Why a request with these headers must go past the cache, if it must.
pub(super) fn objection(headers: &HeaderMap, ignored_cookies: &NamePatterns) -> Option<Bypass> {
    headers.iter().find_map(|(name, value)| match *name {
        AUTHORIZATION => Some(Bypass::Authorization),
        COOKIE if !are_all_ignored(value.as_bytes(), ignored_cookies) => Some(Bypass::Cookie),
        RANGE | IF_MATCH | IF_UNMODIFIED_SINCE | UPGRADE => Some(Bypass::Request),
        _ => None,
    })
}

fn name_of(pair: &[u8]) -> &[u8] {
    pair.split(|&byte| byte == b'=').next().unwrap_or_default()
}

fn are_all_ignored(cookies: &[u8], ignored: &NamePatterns) -> bool {
    (cookies.split(|&byte| byte == b';').map(<[u8]>::trim_ascii))
        .all(|cookie| cookie.is_empty() || ignored.matches(name_of(cookie)))
}

/// The other parameters keep their order and their spelling.
pub(super) fn query_without<'a>(query: &'a [u8], ignored: &NamePatterns) -> Cow<'a, [u8]> {
    let pairs = query.split(|&byte| byte == b'&');
    let is_kept = |pair: &&[u8]| pair.is_empty() || !ignored.matches(name_of(pair));
    match pairs.clone().all(|it| is_kept(&it)) {
        true => query.into(),
        false => bstr::join("&", pairs.filter(is_kept)).into(),
    }
}

/// Borrowed if the target has no tracking parameter.
pub(super) fn without_tracking<'a>(target: &'a [u8], ignored: &NamePatterns) -> Cow<'a, [u8]> {
    let Some((path, query)) = target.split_once_str("?") else {
        return target.into();
    };
    match query_without(query, ignored) {
        Cow::Borrowed(_) => target.into(),
        Cow::Owned(query) if query.is_empty() => path.to_vec().into(),
        Cow::Owned(query) => [path, b"?", &query].concat().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_only_tracking_parameters_leave_a_target() {
        let pieces = ["utm_a", "gclid", "p", "=", "&", "&", "?", "1", "%26"];
        fuzz::check(3000, &pieces, |input| {
            let ignored = NamePatterns::parse("utm_*,gclid").unwrap();
            let target = [b"/?", input].concat();
            let cleaned = without_tracking(&target, &ignored);
            let pairs = |target: &[u8]| -> Vec<Vec<u8>> {
                let pairs = crate::http::query_of(target).split_str("&");
                pairs.filter(|it| !it.is_empty()).map(Vec::from).collect()
            };
            let mut expected = pairs(&target);
            expected.retain(|it| {
                !(it.starts_with(b"utm_") || it.starts_with(b"gclid=") || it == b"gclid")
            });
            assert_eq!(pairs(&cleaned), expected);
            assert!(matches!(
                without_tracking(&cleaned, &ignored),
                Cow::Borrowed(_)
            ));
            *cleaned != target
        });
    }

    #[test]
    fn fuzz_no_text_hides_a_cookie_that_is_not_ignored() {
        let pieces = ["_ga", "_ga_1", "=", ";", "; ", "\"", ",", "x"];
        fuzz::check(3000, &pieces, |input| {
            let ignored = NamePatterns::parse("_ga,_ga_*").unwrap();
            assert!(!are_all_ignored(&[input, b"; id=1"].concat(), &ignored));
            assert!(!are_all_ignored(&[b"id=1;", input].concat(), &ignored));
            are_all_ignored(input, &ignored)
        });
    }
}
