//! `.oxphpdeny`: rules in the style of `.gitignore`, matched against the request's path.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;
use globset::{GlobSet, GlobSetBuilder};

use super::syntax::{Action, Rule, fold};
use crate::config::Report;

pub const FILE_NAME: &str = ".oxphpdeny";

const MAX_FILE: u64 = 1 << 20;
const MAX_RULES: usize = 256;

/// What the rules say about a path that they do not simply allow.
pub enum Verdict {
    /// By this rule.
    Deny(String),
    Entry,
    /// The path is too deep for the rules, or they cannot be read.
    Undecidable,
}

pub struct DenyFile {
    rules: Vec<Rule>,
    globs: GlobSet,
}

fn read(path: &Path) -> io::Result<String> {
    let bytes = crate::disk::read_small(path, MAX_FILE)?;
    String::from_utf8(bytes).map_err(|_| io::Error::other("not UTF-8 text"))
}

impl DenyFile {
    /// `None` if there is no file, or after an error in the report.
    pub fn load(path: &Path, has_entry_script: bool, report: &mut Report) -> Option<Self> {
        if fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return None;
        }
        let name = path.display();
        let text = report.check(read(path).map_err(|error| format!("{name}: {error}")))?;
        let mut rules = Vec::new();
        // Read as one line, a file with old Mac line ends would deny nothing.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            let rule = match Rule::parse(line) {
                Ok(Some(rule)) if rule.action == Action::Entry && !has_entry_script => {
                    Err("a > rule needs an ENTRY_FILE that ends in .php".into())
                }
                Ok(Some(_)) if rules.len() == MAX_RULES => {
                    return report.check(Err(format!(
                        "{name}: line {number}: more than {MAX_RULES} rules"
                    )));
                }
                parsed => parsed,
            };
            if matches!(rule, Ok(Some(_))) && [" #", "\t#"].iter().any(|it| line.contains(it)) {
                report.warn(format!(
                    "{name}: line {number}: # is part of the pattern here; give a comment a line \
                     of its own, or write \\#"
                ));
            }
            rules.extend(
                report
                    .check(rule.map_err(|fault| format!("{name}: line {number}: {fault}")))
                    .flatten(),
            );
        }
        let file = report.check(Self::new(rules).map_err(|error| format!("{name}: {error}")))?;
        let [deny, entry, allow] = file.counts();
        let total = file.rules.len();
        (report.notes).push(format!(
            "loaded {total} rules ({deny} deny, {entry} entry, {allow} allow) from {name}"
        ));
        for rule in &file.rules {
            tracing::debug!(rule = rule.written, "oxphpdeny rule");
        }
        Some(file)
    }

    pub(super) fn new(rules: Vec<Rule>) -> Result<Self, globset::Error> {
        let mut globs = GlobSetBuilder::new();
        for rule in &rules {
            globs.add(rule.glob.clone());
        }
        Ok(Self {
            rules,
            globs: globs.build()?,
        })
    }

    /// Deny, entry and allow rules.
    pub fn counts(&self) -> [usize; 3] {
        [Action::Deny, Action::Entry, Action::Allow].map(|action| self.count(action))
    }

    pub fn count(&self, action: Action) -> usize {
        self.rules
            .iter()
            .filter(|rule| rule.action == action)
            .count()
    }

    pub(super) fn verdict(&self, path: &[u8]) -> Option<Verdict> {
        if self.is_too_deep(path) {
            return Some(Verdict::Undecidable);
        }
        self.rule_for(path).map(|rule| match rule.action {
            Action::Deny => Verdict::Deny(rule.written.clone()),
            _ => Verdict::Entry,
        })
    }

    /// Matching costs segments times bytes, so both are limited.
    fn is_too_deep(&self, path: &[u8]) -> bool {
        let segments = (path.split_str("/").filter(|segment| !segment.is_empty())).count();
        (segments > 64 || segments * path.len() > 128 * 1024)
            && self.count(Action::Allow) < self.rules.len()
    }

    /// The deny or entry rule that decides `path`, tried on each directory above it and on itself.
    pub(super) fn rule_for(&self, path: &[u8]) -> Option<&Rule> {
        let path = path.strip_prefix(b"/").unwrap_or(path);
        let directories = path.find_iter("/").map(|end| (&path[..end], true));
        let file = (!path.is_empty() && !path.ends_with(b"/")).then_some((path, false));
        let mut entry = None;
        for (name, is_directory) in directories.chain(file) {
            match self.last_match(name, is_directory) {
                Some(rule) if rule.action == Action::Deny => return Some(rule),
                Some(rule) if rule.action == Action::Entry => entry = Some(rule),
                _ => {}
            }
        }
        entry
    }

    fn last_match(&self, name: &[u8], is_directory: bool) -> Option<&Rule> {
        let last = |matches: &[usize], exact: bool| {
            matches.iter().copied().rfind(|&index| {
                let rule = &self.rules[index];
                (rule.action == Action::Allow) == exact && (is_directory || !rule.directories_only)
            })
        };
        let as_sent = self.globs.matches(OsStr::from_bytes(name));
        let folded = (!name.is_ascii()).then(|| self.globs.matches(&*fold(&name.to_str_lossy())));
        let index = last(&as_sent, true).max(last(folded.as_ref().unwrap_or(&as_sent), false))?;
        Some(&self.rules[index])
    }
}
