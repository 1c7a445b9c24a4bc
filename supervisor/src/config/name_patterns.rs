//! A list of names, of which each may end in `*`.

use std::sync::Arc;

use super::parse::{self, Parsed};

#[derive(Clone, Debug, Default)]
pub struct NamePatterns(Arc<[String]>);

impl NamePatterns {
    /// `off` is the empty list, since an empty value stands for the default.
    pub fn parse(text: &str) -> Parsed<Self> {
        let names = parse::items(text).filter(|_| !text.trim().eq_ignore_ascii_case("off"));
        let checked = names.map(|name| match name.trim_end_matches('*').contains('*') {
            true => Err("expected names with a * only at their end".into()),
            false => Ok(name.to_owned()),
        });
        checked.collect::<Parsed<_>>().map(Self)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.0.iter().any(|pattern| match pattern.as_bytes() {
            [start @ .., b'*'] => name.starts_with(start),
            whole => name == whole,
        })
    }
}
