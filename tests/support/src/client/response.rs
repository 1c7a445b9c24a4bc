//! What a client received.

use std::fmt;

use serde_json::Value;

#[derive(Clone, PartialEq, Eq)]
pub struct Response {
    pub status: u16,
    /// In the order received, with lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    /// Parses one head. Not with httparse, which rejects the `HTTP/2 200` that curl prints.
    #[track_caller]
    pub(super) fn from_head(head: &str) -> Self {
        let mut lines = head.trim_end().lines();
        let status = lines
            .next()
            .and_then(|line| line.strip_prefix("HTTP/")?.split(' ').nth(1)?.parse().ok())
            .unwrap_or_else(|| panic!("not a response head: {head:?}"));
        let headers = lines
            .map(|line| line.split_once(':').expect("a header line has a colon"))
            .map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned()))
            .collect();
        Self {
            status,
            headers,
            body: Vec::new(),
        }
    }

    /// The values of every field with this name, in order.
    pub fn header_values(&self, name: &str) -> Vec<&str> {
        let named = self
            .headers
            .iter()
            .filter(|(field, _)| field.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value.as_str()).collect()
    }

    /// The value of a field that must not be repeated.
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        let values = self.header_values(name);
        assert!(values.len() <= 1, "`{name}` is repeated in {self:?}");
        values.first().copied()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}): {self:?}"),
        }
    }

    /// The text between the first `before` and the next `after`, such as a form token.
    #[track_caller]
    pub fn between(&self, before: &str, after: &str) -> String {
        let text = self.text();
        match text
            .split_once(before)
            .and_then(|(_, rest)| rest.split_once(after))
        {
            Some((found, _)) => found.to_owned(),
            None => panic!("no `{before}...{after}` in {self:?}"),
        }
    }

    #[track_caller]
    pub fn assert_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    /// Checks that a field occurs once with this value, or with `None` that it is absent.
    #[track_caller]
    pub fn assert_header<'a>(self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        assert_eq!(self.header(name), value.into(), "`{name}` in {self:?}");
        self
    }

    #[track_caller]
    pub fn assert_contains(self, text: &str) -> Self {
        assert!(self.text().contains(text), "no `{text}` in {self:?}");
        self
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_BYTES: usize = 4000;
        writeln!(f, "status {}, {} bytes", self.status, self.body.len())?;
        for (name, value) in &self.headers {
            writeln!(f, "{name}: {value}")?;
        }
        let start = &self.body[..self.body.len().min(SHOWN_BYTES)];
        write!(f, "\n{}", String::from_utf8_lossy(start))
    }
}
