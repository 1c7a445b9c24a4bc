//! Makes a request's head of a field section, by the rules of RFC 9114, sections 4.2 and 4.3.

use http::header::{CONTENT_LENGTH, TE};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, Version};

use super::fault::Fault::{self, Malformed};
use super::qpack;
use crate::listeners::multiplexed::OF_THE_CONNECTION;

/// What each field counts for beside its name and value. It also limits their number.
const FIELD_OVERHEAD: usize = 32;

#[derive(Default)]
struct Fields {
    method: Option<Method>,
    scheme: Option<Scheme>,
    authority: Option<Authority>,
    path: Option<PathAndQuery>,
    headers: HeaderMap,
    content_length: Option<u64>,
}

/// Also returns the length that it announces for its body. `limit` is on the decoded size.
pub(super) fn parse(section: &[u8], mut limit: usize) -> Result<(Parts, Option<u64>), Fault> {
    let mut fields = Fields::default();
    qpack::decode(section, |name, value| {
        let size = name.len() + value.len() + FIELD_OVERHEAD;
        limit = limit.checked_sub(size).ok_or(Fault::TooLarge)?;
        fields.add(name, value)
    })?;
    let method = fields.method.ok_or(Malformed("it has no method"))?;
    let is_complete = match (&fields.scheme, &fields.path) {
        (None, None) => method == Method::CONNECT,
        (Some(_), Some(_)) => method != Method::CONNECT,
        _ => false,
    };
    let mut target = http::uri::Parts::default();
    // Without an authority, `Host` names the host.
    target.scheme = fields.scheme.filter(|_| fields.authority.is_some());
    (target.authority, target.path_and_query) = (fields.authority, fields.path);
    let uri = Uri::from_parts(target).ok().filter(|_| is_complete);

    let (mut head, ()) = http::Request::new(()).into_parts();
    head.uri = uri.ok_or(Malformed("its scheme and path do not fit its method"))?;
    (head.method, head.version, head.headers) = (method, Version::HTTP_3, fields.headers);
    Ok((head, fields.content_length))
}

impl Fields {
    fn add(&mut self, name: &[u8], value: &[u8]) -> Result<(), Fault> {
        match name {
            [b':', ..] if !self.headers.is_empty() => Err(Malformed("a pseudo-header comes late")),
            b":method" => set_once(&mut self.method, value),
            b":scheme" => set_once(&mut self.scheme, value),
            b":authority" => set_once(&mut self.authority, value),
            b":path" => set_once(&mut self.path, value),
            _ => self.add_header(name, value),
        }
    }

    fn add_header(&mut self, name: &[u8], value: &[u8]) -> Result<(), Fault> {
        let name =
            HeaderName::from_lowercase(name).map_err(|_| Malformed("invalid header name"))?;
        let value =
            HeaderValue::from_bytes(value).map_err(|_| Malformed("invalid header value"))?;
        if OF_THE_CONNECTION.contains(&name) && !(name == TE && value == "trailers") {
            return Err(Malformed("it has a header of HTTP/1's connections"));
        }
        if name == CONTENT_LENGTH {
            let digits = value.to_str().ok().filter(|it| !it.starts_with('+'));
            let len = digits.and_then(|it| it.parse().ok());
            if len.is_none() || self.content_length.is_some_and(|it| Some(it) != len) {
                return Err(Malformed("invalid content-length"));
            }
            self.content_length = len;
        }
        // `append` would panic when the map is full, which a raised limit allows.
        (self.headers.try_append(name, value).map(drop)).map_err(|_| Fault::TooLarge)
    }
}

fn set_once<'a, T: TryFrom<&'a [u8]>>(place: &mut Option<T>, value: &'a [u8]) -> Result<(), Fault> {
    let parsed = T::try_from(value).ok().filter(|_| !value.is_empty());
    match place.replace(parsed.ok_or(Malformed("invalid pseudo-header"))?) {
        Some(_) => Err(Malformed("a pseudo-header is repeated")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_heads_are_whole_and_within_the_limit() {
        const LIMIT: usize = 400;
        let pieces: [&[u8]; 12] = [
            b"\xd1\xd7\xc1",
            b"\xd4\xd7\x50\x01a\x51\x04/a?b",
            b"\xcf\x50\x04a:80",
            b"\xd3\xd7\x51\x01*",
            b"\x50\x01a",
            b"\xdd",
            b"\xc4",
            b"\x54\x015",
            b"\x22te\x08trailers",
            b"\x27\x00upgrade\x01a",
            b"\x21A\x01a",
            b"\x21a\x02\r\n",
        ];
        fuzz::check(5000, &pieces, |input| {
            let Ok((head, len)) = parse(&[&[0, 0], input].concat(), LIMIT) else {
                return false;
            };
            let sizes = (head.headers.iter())
                .map(|(name, value)| name.as_str().len() + value.len() + FIELD_OVERHEAD);
            assert!(sizes.sum::<usize>() <= LIMIT);
            assert!(!head.headers.contains_key("upgrade"));
            assert!(head.method == Method::CONNECT || head.uri.path_and_query().is_some());
            assert_eq!(head.headers.contains_key(CONTENT_LENGTH), len.is_some());
            for value in head.headers.get_all(CONTENT_LENGTH) {
                assert_eq!(value.to_str().unwrap().parse().ok(), len);
            }
            true
        });
    }
}
