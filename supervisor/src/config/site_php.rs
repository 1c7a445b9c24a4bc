//! The keys that say how a site's PHP runs: `user`, `php`, `env`, `ini` and `process`.

use croner::Cron;

use super::forms::Structured;
use super::node::Node;
use super::parse::{self, Parsed};

const TABLE_OF_VALUES: &str =
    r#"{"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}"#;

pub(super) fn user(text: &str) -> Parsed<String> {
    (text.split(':').count() <= 2 && !text.split(':').any(str::is_empty))
        .then(|| text.into())
        .ok_or_else(|| "expected name, name:group, uid or uid:gid".into())
}

pub(super) fn version(text: &str) -> Parsed<String> {
    (text.split_once('.'))
        .filter(|(major, minor)| parse::number(major).and(parse::number(minor)).is_ok())
        .map(|_| text.into())
        .ok_or_else(|| "expected a version such as \"8.4\"".into())
}

pub(super) const ENV: Structured<Vec<(String, String)>> = Structured {
    read: |node| table(node, "_", &['\0']),
    schema: TABLE_OF_VALUES,
};

/// PHP reads each as a line of an ini file, so it must amount to exactly one directive.
pub(super) const INI: Structured<Vec<(String, String)>> = Structured {
    read: |node| table(node, "._-", &['\0', '\r', '\n']),
    schema: r#"{"type": "object"}"#,
};

fn table(node: &Node, in_names: &str, refused: &[char]) -> Parsed<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for entry in node.entries()? {
        let (name, line) = (&entry.key, &entry.line);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || in_names.contains(c);
        if name.is_empty() || !name.chars().all(is_plain) {
            let allowed = format!("use letters, digits and {in_names}");
            return Err(line.say(format!("{name:?} is no name for {}; {allowed}", node.key)));
        }
        // TOML takes `opcache.jit = "on"` for a table inside the table.
        if entry.entries().is_ok() && in_names.contains('.') {
            let inner = table(entry, in_names, refused)?.into_iter();
            pairs.extend(inner.map(|(rest, value)| (format!("{name}.{rest}"), value)));
            continue;
        }
        let value = entry.text()?;
        if let Some(character) = value.chars().find(|c| refused.contains(c)) {
            return Err(line.say(format!("the value of {name} cannot hold {character:?}")));
        }
        pairs.push((name.clone(), value.into()));
    }
    Ok(pairs)
}

/// A script that runs beside the site's workers.
#[derive(Debug, Clone)]
pub struct ProcessSettings {
    /// As written, which is its name in the log and the metrics.
    pub command: String,
    /// The same, as arguments of `oxphp run`.
    pub arguments: Vec<String>,
    pub count: usize,
    /// Without one, the process runs all the time.
    pub schedule: Option<Cron>,
}

pub(super) const PROCESSES: Structured<Vec<ProcessSettings>> = Structured {
    read: |node| node.items().iter().map(process).collect(),
    schema: r#"{"type": "array", "items": {
        "type": "object", "required": ["command"], "additionalProperties": false,
        "properties": {
            "command": {"type": "string"},
            "count": {"type": "integer", "minimum": 1, "maximum": 4096},
            "schedule": {"type": "string"}
        }
    }}"#,
};

fn process(node: &Node) -> Parsed<ProcessSettings> {
    let [command, count, schedule] = node.fields(["command", "count", "schedule"])?;
    if let (Some(count), Some(_)) = (count, schedule) {
        return Err(count.invalid("a process with a schedule runs once at a time"));
    }
    let command = node.require("command", command)?;
    Ok(ProcessSettings {
        arguments: command.parse(arguments)?,
        command: command.parse(parse::text)?,
        count: count.map_or(Ok(1), |it| it.parse(parse::between::<_, 1, 4096>))?,
        schedule: schedule.map(|it| it.parse(cron)).transpose()?,
    })
}

/// Refuses what a line from a crontab would bring along.
fn arguments(text: &str) -> Parsed<Vec<String>> {
    let words = shlex::split(text).ok_or("a quote is not closed")?;
    let is_for_a_shell = |word: &str| {
        ["|", "||", "&", "&&", ";", "<", "2>&1"].contains(&word) || word.starts_with('>')
    };
    match words.first().map(String::as_str) {
        None => Err("expected a script and its arguments".into()),
        Some("php" | "/usr/bin/php" | "oxphp") => {
            Err("start with the script, as in \"artisan queue:work\"".into())
        }
        _ if words.iter().any(|word| is_for_a_shell(word)) => {
            Err("no shell runs it, and its output goes to the log".into())
        }
        _ => Ok(words),
    }
}

fn cron(text: &str) -> Parsed<Cron> {
    let expected = |error| format!("expected a schedule such as \"*/5 * * * *\" ({error})");
    let schedule: Cron = text.parse().map_err(expected)?;
    match schedule.find_next_occurrence(&chrono::Local::now(), false) {
        Ok(_) => Ok(schedule),
        Err(_) => Err("that time never comes".into()),
    }
}
