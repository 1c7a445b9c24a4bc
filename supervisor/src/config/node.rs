//! A value as it was written, with its place, so that each mistake can name its line.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::misspelling;
use super::parse::Parsed;

/// A line of the configuration file. The default stands for the environment.
#[derive(Debug, Clone, Default)]
pub struct Line(Option<(Arc<Path>, usize)>);

impl Line {
    pub(super) fn new(file: Arc<Path>, number: usize) -> Self {
        Self(Some((file, number)))
    }

    pub fn is_in_file(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn number(&self) -> usize {
        self.0.as_ref().map_or(0, |(_, number)| *number)
    }

    /// The file's name and the line's number.
    pub fn place(&self) -> (String, usize) {
        let file = self.0.as_ref().map(|(file, _)| file.display().to_string());
        (file.unwrap_or_default(), self.number())
    }

    /// Puts the file and the line before a message.
    pub fn say(&self, message: impl Display) -> String {
        match &self.0 {
            Some((file, number)) => format!("{}:{number}: {message}", file.display()),
            None => message.to_string(),
        }
    }

    /// A relative path starts at the file.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let folder = self.0.as_ref().and_then(|(file, _)| file.parent());
        folder.map_or(path.as_ref().into(), |folder| folder.join(path))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    /// Numbers and booleans too, as a variable would have them.
    Text(String),
    List(Vec<Node>),
    Table(Vec<Node>),
}

/// Each error from its methods is a whole message.
#[derive(Debug, Clone)]
pub struct Node {
    /// For an item of a list, the list's key.
    pub key: String,
    pub line: Line,
    pub value: Value,
    /// An error must not repeat the value.
    pub(super) is_secret: bool,
}

/// A value that has only moved to another line is the same.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, &self.value) == (&other.key, &other.value)
    }
}

impl Node {
    pub(super) fn new(key: impl Into<String>, line: Line, value: Value) -> Self {
        Self {
            key: key.into(),
            line,
            value,
            is_secret: false,
        }
    }

    pub(super) fn with_text(&self, text: impl Into<String>) -> Self {
        Self {
            value: Value::Text(text.into()),
            ..self.clone()
        }
    }

    pub fn invalid(&self, expected: impl Display) -> String {
        let (key, equals) = (&self.key, ["=", " = "][usize::from(self.line.is_in_file())]);
        self.line.say(match &self.value {
            Value::Text(text) if !self.is_secret => {
                format!("{key}{equals}{text:?} is invalid: {expected}")
            }
            _ => format!("{key} is invalid: {expected}"),
        })
    }

    pub fn text(&self) -> Parsed<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            Value::List(_) => Err(self.invalid("expected one value, not a list")),
            Value::Table(_) => Err(self.invalid("expected one value, not a table")),
        }
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Parsed<T>) -> Parsed<T> {
        parse(self.text()?.trim()).map_err(|expected| self.invalid(expected))
    }

    pub fn path(&self) -> Parsed<PathBuf> {
        self.parse(|text| match text {
            "" => Err("expected a path".into()),
            _ => Ok(self.line.resolve(text)),
        })
    }

    /// Anything but a list counts as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The entries of a table whose keys are free.
    pub fn entries(&self) -> Parsed<&[Node]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.invalid("expected a table, such as { key = \"value\" }")),
        }
    }

    /// The entries of a table that may have only these keys, in their order.
    pub fn fields<const N: usize>(&self, keys: [&str; N]) -> Parsed<[Option<&Node>; N]> {
        let entries = self.entries()?;
        match (entries.iter()).find(|entry| !keys.contains(&entry.key.as_str())) {
            None => Ok(keys.map(|key| entries.iter().find(|entry| entry.key == key))),
            Some(entry) => {
                let advice = misspelling::nearest(&entry.key, keys).map_or_else(
                    || format!("it takes {}", keys.join(", ")),
                    |meant| format!("did you mean {meant}?"),
                );
                let (key, table) = (&entry.key, &self.key);
                Err((entry.line).say(format!("{key} is no key of {table}; {advice}")))
            }
        }
    }

    /// For one of its `fields`.
    pub fn require<'a>(&self, key: &str, field: Option<&'a Node>) -> Parsed<&'a Node> {
        field.ok_or_else(|| self.invalid(format!("it needs the key {key}")))
    }
}
