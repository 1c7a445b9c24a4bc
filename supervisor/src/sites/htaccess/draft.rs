//! A scope while its directives are being read.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use http::StatusCode;

use super::lines::Statement;
use crate::config::parse;
pub(super) use crate::config::parse::Parsed;
use crate::disk::Owners;
use crate::sites::rules::access::{Methods, Requirement};
use crate::sites::rules::rewrite::Condition;
use crate::sites::rules::scope::Scope;
use crate::sites::rules::stop::RuleSource;

const MAX_WARNINGS: usize = 20;

/// What a file's rules depend on besides its text.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    /// Only what refuses a request will be applied.
    pub only_protects: bool,
    pub has_tls: bool,
    /// The application boots before a request comes, so its settings cannot follow the request.
    pub is_resident: bool,
    /// Of the password files that it may name.
    pub owners: Owners,
}

/// The file that is being read.
pub(super) struct Document<'a> {
    pub(super) name: Arc<str>,
    pub(super) folder: &'a Path,
    pub(super) depth: usize,
    pub(super) surroundings: Surroundings,
    pub(super) mapping_count: Cell<usize>,
    pub(super) warnings: RefCell<(Vec<String>, HashSet<String>)>,
}

pub(super) struct Draft<'a> {
    pub(super) document: &'a Document<'a>,
    pub(super) scope: Scope,
    pub(super) is_section: bool,
    /// Those that wait for their `RewriteRule`.
    pub(super) conditions: Vec<Condition>,
    /// Of the enclosing `<Limit>` sections.
    pub(super) methods: Methods,
    /// Of the innermost open group.
    pub(super) requirements: Vec<Requirement>,
    /// That group is a `<RequireAll>`.
    pub(super) needs_all: bool,
    pub(super) first_requirement: Option<RuleSource>,
}

/// What is at stake if a directive cannot be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stakes {
    /// Its folder is closed.
    Protection,
    /// It is skipped with a warning.
    Comfort,
}

/// With its name in lower case.
pub(super) type Directive = (
    &'static str,
    Stakes,
    fn(&mut Draft, &Statement) -> Parsed<()>,
);

impl<'a> Draft<'a> {
    pub(super) fn new(document: &'a Document<'a>, is_section: bool) -> Self {
        Self {
            document,
            scope: Scope {
                depth: document.depth,
                ..Scope::default()
            },
            is_section,
            conditions: Vec::new(),
            methods: Methods::default(),
            requirements: Vec::new(),
            needs_all: false,
            first_requirement: None,
        }
    }

    pub(super) fn finish(mut self) -> Scope {
        self.scope.requirement =
            (self.first_requirement).map(|it| (it, Requirement::Any(self.requirements)));
        self.scope
    }

    pub(super) fn source(&self, line: &Statement) -> RuleSource {
        RuleSource {
            file: self.document.name.clone(),
            line: line.number,
        }
    }

    /// Each is given once for a file.
    pub(super) fn warn(&self, line: &Statement, warning: impl Into<String>) {
        let ((warnings, given), warning) =
            (&mut *self.document.warnings.borrow_mut(), warning.into());
        if warnings.len() < MAX_WARNINGS && given.insert(warning.clone()) {
            warnings.push(format!("{}: {warning}", self.source(line)));
        }
    }
}

pub(super) fn expected<T>(what: &str) -> Parsed<T> {
    Err(format!("expected {what}"))
}

pub(super) fn unknown<T>(what: &str, word: &[u8]) -> Parsed<T> {
    Err(format!(
        "the {what} {:?} is not understood",
        word[..word.len().min(60)].as_bstr()
    ))
}

/// The line's first word, in lower case.
pub(super) fn keyword(line: &Statement) -> Vec<u8> {
    line.words()
        .first()
        .map(|it| it.to_ascii_lowercase())
        .unwrap_or_default()
}

pub(super) fn switch(line: &Statement) -> Parsed<Option<bool>> {
    parse::boolean(&keyword(line).to_str_lossy())
        .map(Some)
        .or_else(|_| expected("On or Off"))
}

pub(super) fn status(word: &[u8]) -> Option<StatusCode> {
    match &*word.to_ascii_lowercase() {
        b"permanent" => Some(StatusCode::MOVED_PERMANENTLY),
        b"temp" => Some(StatusCode::FOUND),
        b"seeother" => Some(StatusCode::SEE_OTHER),
        b"gone" => Some(StatusCode::GONE),
        // The server has its own use for 499.
        code => StatusCode::from_bytes(code)
            .ok()
            .filter(|it| matches!(it.as_u16(), 200..=498 | 500..=599)),
    }
}

/// Whether an answer with this status names another address.
pub(super) fn is_redirect(status: StatusCode) -> bool {
    status.is_redirection() && status != StatusCode::NOT_MODIFIED
}
