//! Goes through a file's sections, and decides what a mistake costs.

use std::path::Path;

use super::directives::{self, may_protect};
use super::draft::{Document, Draft, Parsed, Surroundings, expected};
use super::lines::{self, Mistake, Statement};
use super::versions;
use crate::config::Report;
use crate::sites::rules::access::Requirement;
use crate::sites::rules::expression::Expression;
use crate::sites::rules::pattern::Pattern;
use crate::sites::rules::scope::{Scope, Section};

const MAX_METHODS: usize = 32;

/// An error closes the folder.
pub(super) fn read(
    text: &[u8],
    path: &Path,
    depth: usize,
    surroundings: Surroundings,
    report: &mut Report,
) -> Parsed<Scope> {
    let document = Document {
        name: path.to_string_lossy().into(),
        folder: path.parent().unwrap_or(path),
        depth,
        surroundings,
        mapping_count: Default::default(),
        warnings: Default::default(),
    };
    let mut draft = Draft::new(&document, false);
    let read = lines::read(text).and_then(|lines| draft.read_all(&lines));
    report.warnings.extend(document.warnings.take().0);
    read.map_err(|(number, problem)| format!("{}: line {number}: {problem}", document.name))?;
    Ok(draft.finish())
}

/// What a section's first line says.
enum Heading {
    /// Settled as the file is read.
    Fixed(bool),
    Files(Pattern),
    Branch {
        condition: Expression,
        is_first: bool,
    },
    Methods(Vec<Vec<u8>>, bool),
    Group(fn(Vec<Requirement>) -> Requirement),
}

impl Draft<'_> {
    fn read_all(&mut self, lines: &[Statement]) -> Result<(), Mistake> {
        let mut has_branch = false;
        for line in lines {
            let problem = match &line.inside {
                None => directives::read(self, line).err(),
                Some(inside) => {
                    let heading = self.heading(line, has_branch);
                    has_branch =
                        matches!(heading, Ok(Heading::Branch { .. })) && line.name != "else";
                    match heading {
                        Ok(heading) => self.read_section(heading, line, inside).map(|()| None)?,
                        Err(problem) => Some(problem),
                    }
                }
            };
            match problem.map(|problem| format!("{}: {problem}", line.written)) {
                Some(problem) if may_protect(line) => return Err((line.number, problem)),
                Some(problem) => self.warn(line, format!("{problem}; it is skipped")),
                None => {}
            }
        }
        Ok(())
    }

    fn heading(&self, line: &Statement, has_branch: bool) -> Parsed<Heading> {
        let words = line.words();
        let words: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
        let unless_negated =
            |word: &[u8], holds: &dyn Fn(&[u8]) -> Option<bool>| match word.strip_prefix(b"!") {
                Some(rest) => holds(rest).map(|it| !it),
                None => holds(word),
            };
        let fixed = |holds: Option<bool>| {
            holds.map_or_else(
                || expected("a version such as >= 2.4"),
                |it| Ok(Heading::Fixed(it)),
            )
        };
        let branch = |condition, is_first| {
            Ok(Heading::Branch {
                condition,
                is_first,
            })
        };
        let has_tls = self.document.surroundings.has_tls;
        let heading = match (&*line.name, &words[..]) {
            ("ifmodule", [name, ..]) => fixed(unless_negated(name, &|it| {
                Some(versions::has_module(it, has_tls))
            })),
            ("ifdefine", [name, ..]) => fixed(unless_negated(name, &|_| Some(false))),
            ("ifversion", [version]) => fixed(versions::is_version(b"=", version)),
            ("ifversion", [operator, version]) => fixed(unless_negated(operator, &|it| {
                versions::is_version(it, version)
            })),
            ("files", [b"~", pattern]) | ("filesmatch", [pattern]) => {
                Pattern::new(pattern, false).map(Heading::Files)
            }
            ("files", [name]) => Pattern::wildcard(name, false).map(Heading::Files),
            ("elseif" | "else", _) if !has_branch => expected("an <If> before it"),
            ("if" | "elseif", [condition]) => {
                branch(Expression::parse(condition)?, line.name == "if")
            }
            ("else", []) => branch(Expression::TRUE, false),
            ("limit" | "limitexcept", [_, ..]) if words.len() <= MAX_METHODS => {
                Ok(Heading::Methods(line.words(), line.name == "limit"))
            }
            ("requireall", []) => Ok(Heading::Group(Requirement::All)),
            ("requireany", []) => Ok(Heading::Group(Requirement::Any)),
            ("requirenone", []) if !self.needs_all => {
                expected("<RequireAll> around it, since alone it can grant nothing")
            }
            ("requirenone", []) => Ok(Heading::Group(|parts| {
                Requirement::Not(Requirement::Any(parts).into())
            })),
            _ => Err("the section or its arguments are not understood".into()),
        }?;
        // Apache lets that pass where it hides nothing.
        match line.is_unclosed && !matches!(heading, Heading::Fixed(true)) {
            true => expected(&format!("</{}>", line.written)),
            false => Ok(heading),
        }
    }

    fn read_section(
        &mut self,
        heading: Heading,
        line: &Statement,
        inside: &[Statement],
    ) -> Result<(), Mistake> {
        let (source, document) = (self.source(line), self.document);
        let scope = || {
            let mut draft = Draft::new(document, true);
            draft.methods = self.methods.clone();
            draft.read_all(inside).map(|()| draft.finish().into())
        };
        match heading {
            Heading::Fixed(false) => {}
            Heading::Fixed(true) => self.read_all(inside)?,
            Heading::Files(test) => {
                let scope = scope()?;
                self.scope.files.push(Section {
                    source,
                    test,
                    scope,
                });
            }
            Heading::Branch {
                condition: test,
                is_first,
            } => {
                let section = Section {
                    source,
                    test,
                    scope: scope()?,
                };
                match self.scope.branches.last_mut().filter(|_| !is_first) {
                    Some(branches) => branches.push(section),
                    None => self.scope.branches.push(vec![section]),
                }
            }
            Heading::Methods(names, is_listed) => {
                let inner = self.methods.narrowed(names, is_listed);
                let outer = std::mem::replace(&mut self.methods, inner);
                self.read_all(inside)?;
                self.methods = outer;
            }
            Heading::Group(combine) => {
                self.first_requirement.get_or_insert(source);
                let outer = std::mem::take(&mut self.requirements);
                let needed_all = std::mem::replace(&mut self.needs_all, line.name == "requireall");
                self.read_all(inside)?;
                self.needs_all = needed_all;
                let parts = std::mem::replace(&mut self.requirements, outer);
                if parts.is_empty() {
                    return Err((
                        line.number,
                        format!("{}: expected a Require inside", line.written),
                    ));
                }
                self.requirements.push(combine(parts));
            }
        }
        Ok(())
    }
}
