//! The rules of one folder or section, and those that are in force for a path.

use std::path::PathBuf;
use std::sync::Arc;

use http::StatusCode;

use super::access::{Access, Admittance, Requirement};
use super::context::Context;
use super::environment::Assignments;
use super::expires::Expiry;
use super::expression::Expression;
use super::headers::HeaderRule;
use super::pattern::Pattern;
use super::redirects::Redirect;
use super::rewrite::Rewriting;
use super::stop::{RuleSource, Stop};
use super::template::Template;
use super::types::{Mapping, Typing};
use crate::disk::Owners;

pub enum ErrorDocument {
    Default,
    Text(Template),
    /// A URL, or a path on this site.
    Address(Template),
}

pub struct Section<T> {
    pub source: RuleSource,
    pub test: T,
    pub scope: Arc<Scope>,
}

/// `None` leaves a choice to the scope above.
#[derive(Default)]
pub struct Scope {
    /// The length of its folder's URL path.
    pub depth: usize,

    pub admittance: Option<Admittance>,
    pub requirement: Option<(RuleSource, Requirement)>,
    pub realm: Option<Vec<u8>>,
    pub user_file: Option<(PathBuf, Owners)>,
    pub follows_links: Option<bool>,
    pub follows_own_links: Option<bool>,

    pub rewriting: Option<Rewriting>,
    pub redirects: Vec<Redirect>,
    pub index: Option<Vec<Vec<u8>>>,
    /// Empty if it is disabled.
    pub fallback: Option<Vec<u8>>,
    pub error_documents: Vec<(StatusCode, ErrorDocument)>,
    /// Whether a folder without an index is an error, whatever the site's own fallback.
    pub claims_folders: bool,
    pub adds_slash: Option<bool>,
    pub accepts_path_info: Option<bool>,

    pub assignments: Vec<Assignments>,
    /// These come after the access rules and the rewriting.
    pub late_assignments: Vec<Assignments>,
    pub request_headers: Vec<HeaderRule>,
    pub response_headers: Vec<HeaderRule>,
    pub expiry: Expiry,
    pub mappings: Vec<Mapping>,
    pub runs_php: Option<bool>,
    /// As in [`shm_proto::request::Head`].
    pub php_settings: Vec<u8>,

    /// By the name of the file.
    pub files: Vec<Section<Pattern>>,
    /// Of each list, the first that holds applies.
    pub branches: Vec<Vec<Section<Expression>>>,
}

/// From the weakest: the folders from the root down, their `<Files>`, and then their `<If>`.
#[derive(Default, Clone)]
pub struct Scopes(pub Vec<Arc<Scope>>);

impl Scopes {
    /// Adds the sections that apply to the request.
    pub fn add_sections(&mut self, context: &mut Context) -> Result<(), Stop> {
        let (mut with_files, mut with_branches) = (0, 0);
        while with_branches < self.0.len() {
            let is_for_files = with_files < self.0.len();
            let next = if is_for_files {
                &mut with_files
            } else {
                &mut with_branches
            };
            let scope = &self.0[std::mem::replace(next, *next + 1)];
            let found = match is_for_files {
                true => scope.matching_files(context)?,
                false => scope.chosen_branches(context)?,
            };
            self.0.extend(found);
        }
        Ok(())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Scope> + Clone {
        self.0.iter().map(|it| &**it)
    }

    /// What the strongest scope with an opinion says.
    pub fn last<'a, T>(&'a self, choice: impl Fn(&'a Scope) -> Option<T>) -> Option<T> {
        self.iter().rev().find_map(choice)
    }

    pub fn access(&self) -> Access<'_> {
        Access {
            admittance: self.last(|it| it.admittance.as_ref()),
            requirement: self.last(|it| it.requirement.as_ref()),
            realm: self.last(|it| it.realm.as_deref()),
            user_file: (self.last(|it| it.user_file.as_ref()))
                .map(|(file, owners)| (&**file, *owners)),
        }
    }

    pub fn typing<'a>(&'a self, name: &'a [u8]) -> Typing<'a> {
        let mappings = self.iter().flat_map(|it| &it.mappings).collect();
        Typing { mappings, name }
    }

    pub fn error_document(&self, status: StatusCode) -> Option<&ErrorDocument> {
        self.last(|scope| Some(&scope.error_documents.iter().rfind(|it| it.0 == status)?.1))
    }
}

impl Scope {
    fn matching_files(&self, context: &mut Context) -> Result<Vec<Arc<Scope>>, Stop> {
        let mut found = Vec::new();
        for section in &self.files {
            let matches = section
                .test
                .is_match(context.progress.location.base_name(), &context.effort);
            found.extend(section.enter_if(matches, context)?);
        }
        Ok(found)
    }

    fn chosen_branches(&self, context: &mut Context) -> Result<Vec<Arc<Scope>>, Stop> {
        let mut found = Vec::new();
        for branches in &self.branches {
            let enter =
                |it: &Section<Expression>| it.enter_if(it.test.holds(context), context).transpose();
            found.extend(branches.iter().find_map(enter).transpose()?);
        }
        Ok(found)
    }
}

impl<T> Section<T> {
    fn enter_if(
        &self,
        applies: Result<bool, super::stop::Excess>,
        context: &mut Context,
    ) -> Result<Option<Arc<Scope>>, Stop> {
        let applies = applies.map_err(|it| self.source.blame(it))?;
        Ok(applies.then(|| {
            context
                .progress
                .note(&self.source, |_| "the section applies".into());
            self.scope.clone()
        }))
    }
}
