//! The server's JSON log.

use std::fmt;

use serde_json::Value;

/// One line. Text that is not a JSON log line has an empty `level`.
#[derive(Clone, Debug)]
pub struct LogLine {
    pub level: String,
    pub message: String,
    pub fields: Value,
    pub raw: String,
}

impl LogLine {
    fn parse(raw: &str) -> Self {
        let line: Value = serde_json::from_str(raw).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            level: text(&line["level"]),
            message: text(&line["fields"]["message"]),
            fields: line["fields"].clone(),
            raw: raw.to_owned(),
        }
    }

    /// Whether `text` occurs in the message or anywhere else in the line.
    pub fn contains(&self, text: &str) -> bool {
        self.message.contains(text) || self.raw.contains(text)
    }

    /// A field as text, whatever its JSON type.
    #[track_caller]
    pub fn field(&self, name: &str) -> String {
        match &self.fields[name] {
            Value::Null => panic!("no field `{name}` in {}", self.raw),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }
}

/// Everything logged up to some moment.
#[derive(Clone, Debug)]
pub struct Log {
    pub lines: Vec<LogLine>,
}

impl Log {
    pub(crate) fn parse(output: &str) -> Self {
        // The server may be in the middle of the last line.
        let complete = output
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'));
        Self {
            lines: complete.map(LogLine::parse).collect(),
        }
    }

    /// The first line that contains `text`.
    pub fn find(&self, text: &str) -> Option<&LogLine> {
        self.lines.iter().find(|line| line.contains(text))
    }

    /// How many lines contain `text`.
    pub fn count(&self, text: &str) -> usize {
        self.lines.iter().filter(|line| line.contains(text)).count()
    }

    /// The first line of this level (`ERROR`, `WARN`, ...) that contains `text`, which must exist.
    #[track_caller]
    pub fn expect(&self, level: &str, text: &str) -> &LogLine {
        match self
            .lines
            .iter()
            .find(|line| line.level == level && line.contains(text))
        {
            Some(line) => line,
            None => panic!("no {level} line contains `{text}`:\n{self}"),
        }
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines
            .iter()
            .try_for_each(|line| writeln!(f, "{}", line.raw))
    }
}
