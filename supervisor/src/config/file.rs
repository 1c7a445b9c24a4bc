//! The configuration file, from its bytes to [`Node`]s.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::node::{Line, Node, Value};
use super::parse::Parsed;

pub struct ConfigFile {
    /// Absolute, since the paths in the file start from it.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl ConfigFile {
    /// The file that `--config` names, or else `CONFIG_FILE`.
    pub fn choose(option: Option<&Path>) -> Option<PathBuf> {
        let variable = std::env::var_os("CONFIG_FILE").map(|it| match it.to_str() {
            Some(text) => text.trim().into(),
            None => PathBuf::from(it),
        });
        let path = (option.map(PathBuf::from)).or(variable.filter(|it| it != Path::new("")))?;
        Some(std::path::absolute(&path).unwrap_or(path))
    }

    pub fn read(path: &Path) -> Parsed<Self> {
        Self::new(path, std::fs::read(path))
    }

    pub fn new(path: &Path, bytes: io::Result<Vec<u8>>) -> Parsed<Self> {
        let unreadable = |error| format!("The configuration file {path:?} cannot be read: {error}");
        Ok(Self {
            path: path.into(),
            bytes: bytes.map_err(unreadable)?,
        })
    }

    /// The top-level table.
    pub(super) fn parse(&self) -> Parsed<Node> {
        let bytes = (self.bytes.strip_prefix(b"\xef\xbb\xbf")).unwrap_or(&self.bytes);
        let ends = bytes.iter().enumerate().filter(|(_, byte)| **byte == b'\n');
        let lines = Lines {
            file: self.path.as_path().into(),
            ends: ends.map(|(at, _)| at).collect(),
        };
        let text = str::from_utf8(bytes).map_err(|error| {
            (lines.at(error.valid_up_to())).say("this is not UTF-8 text; save the file as UTF-8")
        })?;
        let table = DeTable::parse(text).map_err(|error| {
            let line = lines.at(error.span().unwrap_or_default().start);
            line.say(format!("this is not valid TOML: {}", error.message()))
        })?;
        Ok(Node::new("", lines.at(0), lines.table(table.get_ref())))
    }
}

struct Lines {
    file: Arc<Path>,
    ends: Vec<usize>,
}

impl Lines {
    fn at(&self, offset: usize) -> Line {
        let before = self.ends.partition_point(|&end| end < offset);
        Line::new(self.file.clone(), before + 1)
    }

    fn table(&self, table: &DeTable) -> Value {
        let entries =
            (table.iter()).map(|(key, it)| self.node(key.get_ref(), key.span().start, it));
        Value::Table(entries.collect())
    }

    fn node(&self, key: &str, offset: usize, value: &Spanned<DeValue>) -> Node {
        let value = match value.get_ref() {
            // Git may have changed the line ends inside a string of several lines.
            DeValue::String(text) => Value::Text(text.replace("\r\n", "\n")),
            DeValue::Integer(number) => Value::Text(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_string(), |number| number.to_string()),
            ),
            DeValue::Float(number) => Value::Text(number.to_string()),
            DeValue::Boolean(switch) => Value::Text(switch.to_string()),
            DeValue::Datetime(time) => Value::Text(time.to_string()),
            DeValue::Array(items) => {
                let items = items.iter().map(|it| self.node(key, it.span().start, it));
                Value::List(items.collect())
            }
            DeValue::Table(table) => self.table(table),
        };
        Node::new(key, self.at(offset), value)
    }
}
