//! One line of `.oxphpdeny`, checked and put into the glob library's terms.

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::Chars;

use globset::{Glob, GlobBuilder};

const MAX_PATTERN: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Deny,
    Allow,
    Entry,
}

pub struct Rule {
    pub action: Action,
    pub written: String,
    pub(super) directories_only: bool,
    pub(super) glob: Glob,
}

/// Maps the characters that a case-insensitive file system takes for ASCII ones.
pub(super) fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut folded = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{17f}' => folded.push('s'),
            '\u{df}' | '\u{1e9e}' => folded.push_str("ss"),
            '\u{212a}' => folded.push('k'),
            '\u{fb00}'..='\u{fb06}' => {
                folded.push_str(["ff", "fi", "fl", "ffi", "ffl", "st", "st"][c as usize - 0xfb00])
            }
            '\u{37e}' => folded.push(';'),
            '\u{1fef}' => folded.push('`'),
            _ => folded.push(c),
        }
    }
    folded.into()
}

fn ends_in_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

impl Rule {
    /// `None` for a blank line or a comment.
    pub(super) fn parse(line: &str) -> Result<Option<Self>, String> {
        const BLANKS: [char; 2] = [' ', '\t'];
        if line.trim_matches(BLANKS).is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        let trimmed = line.trim_end_matches(' ');
        let written = if ends_in_escape(trimmed) {
            line.get(..=trimmed.len()).unwrap_or(line)
        } else {
            trimmed
        };
        let (action, pattern) = match written.split_at_checked(1) {
            Some(("!", pattern)) => (Action::Allow, pattern),
            Some((">", pattern)) => (Action::Entry, pattern.trim_start_matches(BLANKS)),
            _ => (Action::Deny, written),
        };
        let faults = [
            (pattern.is_empty(), "the rule has no pattern"),
            (
                pattern.len() > MAX_PATTERN,
                "the pattern is longer than 128 bytes",
            ),
            (
                pattern.starts_with(BLANKS),
                "a leading blank must be removed or escaped with \\",
            ),
            (
                pattern
                    .strip_suffix('\t')
                    .is_some_and(|rest| !ends_in_escape(rest)),
                "a trailing tab must be removed or escaped with \\",
            ),
            (pattern.contains("//"), "// matches no path"),
            (pattern.contains("\\/"), "a slash cannot be escaped"),
            (pattern.contains('\0'), "NUL matches no path"),
            (written.starts_with("!>"), "! and > cannot be combined"),
        ];
        if let Some((_, fault)) = faults.iter().find(|(found, _)| *found) {
            return Err((*fault).into());
        }

        let exact = action == Action::Allow;
        let body = pattern.strip_suffix('/').unwrap_or(pattern);
        let any_depth = if body.contains('/') || body.is_empty() {
            ""
        } else {
            "**/"
        };
        let translated = translate(body.strip_prefix('/').unwrap_or(body), exact)?;
        let glob = [
            any_depth,
            &if exact {
                translated.as_str().into()
            } else {
                fold(&translated)
            },
        ]
        .concat();
        let glob = (GlobBuilder::new(&glob)
            .literal_separator(true)
            .backslash_escape(true))
        .case_insensitive(!exact)
        .build()
        .map_err(|error| error.kind().to_string())?;
        Ok(Some(Self {
            action,
            written: written.into(),
            directories_only: pattern.ends_with('/'),
            glob,
        }))
    }
}

/// Makes braces literal, shortens runs of stars to two, and keeps classes from matching a slash.
fn translate(pattern: &str, exact: bool) -> Result<String, &'static str> {
    let (mut glob, mut stars) = (String::new(), 0);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        stars = if c == '*' { stars + 1 } else { 0 };
        match c {
            '\\' => glob.extend([c].into_iter().chain(chars.next())),
            '{' | '}' => glob.extend(['\\', c]),
            '*' if stars > 2 => {}
            '[' => glob += &class(&mut chars, exact)?,
            _ => glob.push(c),
        }
    }
    Ok(glob)
}

fn class(chars: &mut Peekable<Chars>, exact: bool) -> Result<String, &'static str> {
    let negated = chars.next_if(|c| matches!(c, '!' | '^')).is_some();
    let mut members = Vec::new();
    loop {
        match chars.next().ok_or("a class is not closed with ]")? {
            ']' if !members.is_empty() => break,
            '[' if chars.peek() == Some(&':') => return Err("POSIX class names are not supported"),
            '\\' => return Err("a class cannot contain a backslash"),
            c if !c.is_ascii() => return Err("a class can contain only ASCII"),
            c => members.push(c as u8),
        }
    }
    let mut rest = &members[..];
    while !rest.is_empty() {
        let (range, tail) = match *rest {
            [_, b'-', _, b'-', _, ..] => return Err("a - right after a range is ambiguous"),
            [low, b'-', high, ..] => (low..=high, &rest[3..]),
            _ => (rest[0]..=rest[0], &rest[1..]),
        };
        if range.is_empty() {
            return Err("a range is reversed");
        } else if range.contains(&b'/') {
            return Err("a class cannot contain or span /");
        } else if negated && !exact && range.clone().any(|byte| byte.is_ascii_alphabetic()) {
            return Err("a negated class cannot contain a letter, because this rule ignores case");
        }
        rest = tail;
    }
    let members = String::from_utf8_lossy(&members);
    Ok(match members.strip_suffix('-') {
        _ if !negated => format!("[{members}]"),
        Some(start) => format!("[!{start}/-]"),
        None => format!("[!{members}/]"),
    })
}
