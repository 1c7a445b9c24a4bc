//! Looks built-in functions and methods up in `builtins.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

/// What a script observes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Request,
    Output,
    Clock,
    Randomness,
    Process,
    Outside,
    /// The script has run for long, or to its end, and has observed nothing.
    Nothing,
    /// An error after which no PHP code can run, so the script must be abandoned.
    Failure,
}

/// What a script learns about a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reading {
    /// Whether it exists or is a link, its type, and who may use it.
    Presence,
    /// That, and which file the path leads to.
    Identity,
    /// All that, and what a file holds or a directory lists.
    Contents,
    /// The contents, through OPcache.
    Code,
}

/// The sections of `builtins.txt`, which explains them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Nothing,
    Observes(Subject),
    Variable,
    Setting,
    Scope,
    Key,
    Type,
    Reads(Reading),
    Open,
    Glob,
}

pub(super) fn section(name: &str) -> Use {
    match name {
        "nothing" => Use::Nothing,
        "request" => Use::Observes(Subject::Request),
        "output" => Use::Observes(Subject::Output),
        "clock" => Use::Observes(Subject::Clock),
        "randomness" => Use::Observes(Subject::Randomness),
        "process" => Use::Observes(Subject::Process),
        "outside" => Use::Observes(Subject::Outside),
        "variable" => Use::Variable,
        "setting" => Use::Setting,
        "scope" => Use::Scope,
        "key" => Use::Key,
        "type" => Use::Type,
        "presence" => Use::Reads(Reading::Presence),
        "identity" => Use::Reads(Reading::Identity),
        "contents" => Use::Reads(Reading::Contents),
        "open" => Use::Open,
        "glob" => Use::Glob,
        _ => panic!("builtins.txt has an unknown section: {name}"),
    }
}

pub(super) fn entries() -> impl Iterator<Item = (&'static str, Use)> {
    let mut current = Use::Observes(Subject::Outside);
    (include_str!("builtins.txt").lines())
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_whitespace)
        .filter_map(move |word| match word.strip_suffix(':') {
            Some(name) => {
                current = section(name);
                None
            }
            None => Some((word, current)),
        })
}

/// `name` is `function` or `Class::method`. `None` if no entry covers it.
pub(super) fn find(name: &str, extension: &str) -> Option<Use> {
    static TABLE: LazyLock<HashMap<&str, Use>> = LazyLock::new(|| entries().collect());
    let name = name.to_ascii_lowercase();
    let by_prefix = || {
        let mut prefixes = name.char_indices().rev().map(|(end, _)| &name[..end]);
        prefixes.find_map(|prefix| TABLE.get(&*format!("{prefix}*")))
    };
    let by_extension = || {
        let extension = extension.to_ascii_lowercase().replace(' ', "_");
        TABLE.get(&*format!("[{extension}]"))
    };
    (TABLE.get(&*name).or_else(by_prefix).or_else(by_extension)).copied()
}
