//! `ExpiresByType` and `ExpiresDefault`.

use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use http::HeaderMap;
use http::header::{CACHE_CONTROL, EXPIRES};

use super::headers::add_item;
use super::text::header_value;

#[derive(Clone, Copy)]
pub struct Lifetime {
    /// Otherwise it counts from the request.
    pub counts_from_change: bool,
    pub seconds: u32,
}

#[derive(Default)]
pub struct Expiry {
    pub is_on: Option<bool>,
    /// By a type in lower case, or `image/*`, or `*`.
    pub lifetimes: Vec<(Vec<u8>, Lifetime)>,
}

/// `levels` go from the root down.
pub fn lifetime<'a>(
    levels: impl DoubleEndedIterator<Item = &'a Expiry> + Clone,
    content_type: &[u8],
) -> Option<Lifetime> {
    levels
        .clone()
        .rev()
        .find_map(|it| it.is_on)
        .filter(|&is_on| is_on)?;
    let kind = content_type
        .split_str(";")
        .next()?
        .trim_ascii()
        .to_ascii_lowercase();
    let family = [kind.split_str("/").next()?, b"/*"].concat();
    let all = levels.flat_map(|it| &it.lifetimes).rev();
    [&kind[..], &family, b"*"]
        .into_iter()
        .find_map(|key| Some(all.clone().find(|it| it.0 == key)?.1))
}

impl Lifetime {
    pub fn apply(self, changed: Option<SystemTime>, headers: &mut HeaderMap) {
        let now = SystemTime::now();
        let start = changed
            .filter(|_| self.counts_from_change)
            .map_or(now, |it| it.min(now));
        let end = (start + Duration::from_secs(self.seconds.into())).max(now);
        let age = end.duration_since(now).unwrap_or_default().as_secs();
        add_item(headers, CACHE_CONTROL, format!("max-age={age}").as_bytes());
        headers.insert(
            EXPIRES,
            header_value(httpdate::fmt_http_date(end).as_bytes()),
        );
    }
}
