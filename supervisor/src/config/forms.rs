//! The forms that a setting's value can have. A plain function from `parse` reads a single value.

use std::path::PathBuf;

use super::node::{Node, Value};
use super::parse::{self, Parsed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Single,
    List,
    Pairs,
    /// With its JSON Schema.
    Structured(&'static str),
}

pub(super) trait Form<T> {
    fn read(&self, node: &Node) -> Parsed<T>;

    fn shape(&self) -> Shape {
        Shape::Single
    }

    /// False for a key that only the file has.
    fn is_variable(&self) -> bool {
        !matches!(self.shape(), Shape::Structured(_))
    }
}

impl<T, F: Fn(&str) -> Parsed<T>> Form<T> for F {
    fn read(&self, node: &Node) -> Parsed<T> {
        node.parse(self)
    }
}

/// A path that starts at the file.
pub(super) struct FilePath;

impl Form<PathBuf> for FilePath {
    fn read(&self, node: &Node) -> Parsed<PathBuf> {
        node.path()
    }
}

/// The same, or `false`.
pub(super) struct FilePathOrOff;

impl Form<PathBuf> for FilePathOrOff {
    fn read(&self, node: &Node) -> Parsed<PathBuf> {
        match node.parse(parse::boolean) {
            Ok(false) => node.parse(parse::path),
            _ => node.path(),
        }
    }
}

/// A list whose parser takes the whole of it, separated by commas.
pub(super) struct List<T>(pub fn(&str) -> Parsed<T>);

impl<T> Form<T> for List<T> {
    fn read(&self, node: &Node) -> Parsed<T> {
        let items: Parsed<Vec<_>> = node.items().iter().map(Node::text).collect();
        node.with_text(items?.join(","))
            .parse(self.0)
            .map_err(|error| {
                let mut alone = node.items().iter().map(|item| item.parse(self.0));
                alone.find_map(Result::err).unwrap_or(error)
            })
    }

    fn shape(&self) -> Shape {
        Shape::List
    }
}

/// A list whose items are read one by one.
pub(super) struct Each<T>(pub fn(&Node) -> Parsed<T>);

impl<T> Form<Vec<T>> for Each<T> {
    fn read(&self, node: &Node) -> Parsed<Vec<T>> {
        match &node.value {
            Value::Text(text) => {
                (parse::items(text).map(|it| self.0(&node.with_text(it)))).collect()
            }
            _ => node.items().iter().map(self.0).collect(),
        }
    }

    fn shape(&self) -> Shape {
        Shape::List
    }
}

/// `key=value,key2=value2`, or a table.
pub(super) struct Pairs<T>(pub fn(&str) -> Parsed<T>);

impl<T: FromIterator<(String, String)>> Form<T> for Pairs<T> {
    fn read(&self, node: &Node) -> Parsed<T> {
        match &node.value {
            Value::Table(entries) => (entries.iter())
                .map(|entry| Ok((entry.key.clone(), entry.text()?.into())))
                .collect(),
            _ => List(self.0).read(node),
        }
    }

    fn shape(&self) -> Shape {
        Shape::Pairs
    }
}

/// A key that has no variable, because the name means something else there, as `USER` does.
pub(super) struct FileOnly<F>(pub F);

impl<T, F: Form<T>> Form<T> for FileOnly<F> {
    fn read(&self, node: &Node) -> Parsed<T> {
        self.0.read(node)
    }

    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn is_variable(&self) -> bool {
        false
    }
}

/// Tables and lists of them, which only the file can hold. A site's table adds to the top level's.
pub(super) struct Structured<T> {
    pub read: fn(&Node) -> Parsed<T>,
    pub schema: &'static str,
}

impl<T> Form<T> for Structured<T> {
    fn read(&self, node: &Node) -> Parsed<T> {
        (self.read)(node)
    }

    fn shape(&self) -> Shape {
        Shape::Structured(self.schema)
    }
}
