//! Refuses requests whose target or host is malformed or ambiguous.

use http::header::{CONTENT_TYPE, HOST};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Version};

use crate::http::split_host;

const BAD: StatusCode = StatusCode::BAD_REQUEST;

/// More than fit into a head of the default size, and far fewer than a `HeaderMap` can hold.
const MAX_HEADER_NAMES: usize = 4096;

/// Empties and refuses a head with too many names, since adding a header to a full map panics.
pub(super) fn limit_header_names(head: &mut Parts) -> Result<(), StatusCode> {
    if head.headers.keys_len() > MAX_HEADER_NAMES {
        head.headers.clear();
        return Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE);
    }
    Ok(())
}

/// Checks the head, and leaves in `Host` the host that the request is for.
pub(super) fn check(head: &mut Parts) -> Result<(), StatusCode> {
    let mut hosts = head.headers.get_all(HOST).into_iter();
    let host = match (hosts.next().map(HeaderValue::to_str), hosts.next()) {
        (None, _) => None,
        (Some(Ok(host)), None) => Some(split_host(host).ok_or(BAD)?),
        _ => return Err(BAD),
    };
    let authority =
        (head.uri.authority()).and_then(|authority| authority.as_str().rsplit('@').next());
    let named = authority
        .map(|text| split_host(text).ok_or(BAD))
        .transpose()?;
    let consistent = match (head.version, host, named) {
        (Version::HTTP_2 | Version::HTTP_3, Some(host), Some(named)) => {
            host.0.eq_ignore_ascii_case(named.0) && host.1 == named.1
        }
        (Version::HTTP_2 | Version::HTTP_3, None, Some(_)) | (Version::HTTP_10, ..) => true,
        _ => host.is_some(),
    };
    if !consistent {
        return Err(BAD);
    }

    let has_scheme = head.uri.scheme().is_some();
    if head.method == Method::CONNECT {
        let well_formed = !has_scheme && matches!(named, Some((_, Some(_))));
        return Err(if well_formed {
            StatusCode::NOT_IMPLEMENTED
        } else {
            BAD
        });
    }
    let valid_target = match head.uri.path() {
        "*" => head.method == Method::OPTIONS,
        path => path.starts_with('/') && (has_scheme || named.is_none()),
    };
    if !valid_target || (is_query(&head.method) && !head.headers.contains_key(CONTENT_TYPE)) {
        return Err(BAD);
    }
    if let Some(authority) = authority {
        let authority = HeaderValue::from_str(authority).map_err(|_| BAD)?;
        head.headers.insert(HOST, authority);
    }
    Ok(())
}

pub(super) fn is_query(method: &Method) -> bool {
    method.as_str() == "QUERY"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_hosts_cannot_lead_a_url_elsewhere() {
        let pieces = [
            "a", ".", ":", "80", "65536", "[::1]", "[", "]", "%41", "%", "@", "/", "+",
        ];
        fuzz::check(3000, &pieces, |input| {
            let text = String::from_utf8_lossy(input);
            let Some((name, port)) = split_host(&text) else {
                return false;
            };
            assert!(
                name.bytes()
                    .all(|byte| byte.is_ascii_graphic() && !b"/\\@?#\"<>".contains(&byte))
            );
            assert!(!name.is_empty() && name.contains(':') == name.starts_with('['));
            let rest = text.strip_prefix(name).unwrap();
            let digits = rest.strip_prefix(':').unwrap_or(rest);
            assert!(digits.bytes().all(|byte| byte.is_ascii_digit()));
            assert_eq!(port, digits.parse().ok());
            true
        });
    }
}
