//! What the file says about the server or one site, kept to name lines and to notice changes.

use std::sync::Arc;

use super::Report;
use super::node::{Line, Node};
use super::reading::{Row, Source};

/// Empty without a file.
#[derive(Clone)]
pub struct Written {
    entries: Arc<[Node]>,
    line: Line,
}

impl Written {
    pub(super) fn read(source: &Source, _: &mut Report) -> Self {
        Self {
            entries: source.entries.as_slice().into(),
            line: source.line.clone(),
        }
    }

    pub(super) fn rows() -> impl Iterator<Item = Row> {
        std::iter::empty()
    }

    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The key's line, or else the one where the site starts.
    pub fn line_of(&self, key: &str) -> &Line {
        self.get(key).map_or(&self.line, |entry| &entry.line)
    }

    /// The keys that the two do not set alike.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let changed = (self.entries.iter()).filter(|it| other.get(&it.key) != Some(it));
        let added = (other.entries.iter()).filter(|it| !self.has(&it.key));
        changed.chain(added).map(|entry| entry.key.as_str())
    }

    /// Runs checks whose messages name variables. Each message gets the file's spelling of those,
    /// and the line of the first.
    pub fn locate<T>(&self, report: &mut Report, check: impl FnOnce(&mut Report) -> T) -> T {
        let mut found = Report::default();
        let result = check(&mut found);
        for message in found.messages_mut() {
            *message = self.explain(message);
        }
        report.append(found);
        result
    }

    /// The same for one message.
    pub fn explain(&self, message: &str) -> String {
        let (mut line, mut text) = (None, String::new());
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        for piece in message.split_inclusive(|c| !is_in_name(c)) {
            let word = piece.trim_end_matches(|c| !is_in_name(c));
            match (self.entries.iter()).find(|entry| entry.key.to_ascii_uppercase() == word) {
                // Not the language, nor a word of a path.
                Some(entry) if word.contains('_') && !text.ends_with('/') => {
                    line.get_or_insert(&entry.line);
                    text += &piece.replacen(word, &entry.key, 1);
                }
                _ => text += piece,
            }
        }
        line.unwrap_or(&self.line).say(text)
    }
}
