//! Builds the router from `DOCUMENT_ROOT` and `ENTRY_FILE`.

use std::path::{Path, PathBuf};

use super::path::is_php;
use super::root::{Root, allowed_targets};
use super::{Entry, Mode, Router};
use crate::config::{Report, Variables, parse};

const DEFAULT_ROOT: &str = "/var/www/html/public";

impl Router {
    pub fn new(variables: &Variables, report: &mut Report) -> Option<Self> {
        let entry_file = variables.entry_file.as_deref();
        let allow_paths = variables.symlink_allow_paths.as_deref().unwrap_or_default();
        let root = match &variables.document_root {
            Some(root) if root.to_str().map(parse::boolean) == Some(Ok(false)) => {
                if !allow_paths.is_empty() {
                    report.warn("SYMLINK_ALLOW_PATHS is ignored without a DOCUMENT_ROOT");
                }
                return report.check(entry_only(entry_file));
            }
            Some(root) => report.check(directory("DOCUMENT_ROOT", root))?,
            None => directory("DOCUMENT_ROOT", DEFAULT_ROOT.as_ref()).unwrap_or_else(|problem| {
                report.warn(format!("{problem}; requests get 404 until it exists"));
                DEFAULT_ROOT.into()
            }),
        };
        let allowed = allowed_targets(allow_paths, &root, report);
        let mode = match entry_file {
            None => Mode::Traditional,
            Some(file) => {
                let entry = report.check(Entry::resolve(&root, file))?;
                match file.extension() {
                    None => Mode::Traditional,
                    Some(_) if is_php(&entry.name) => Mode::Framework(entry),
                    Some(_) => Mode::Spa(entry),
                }
            }
        };
        let root = Root::new(root, allowed);
        Some(Self { root, mode })
    }
}

/// The real path of a directory that a variable names.
pub fn directory(variable: &str, path: &Path) -> Result<PathBuf, String> {
    match path.canonicalize() {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(format!("{variable}={path:?} is not a directory")),
        Err(error) => Err(format!("{variable}={path:?} cannot be opened: {error}")),
    }
}

fn entry_only(entry_file: Option<&Path>) -> Result<Router, String> {
    let file = (entry_file.filter(|file| file.is_absolute()))
        .ok_or("ENTRY_FILE must be an absolute path when DOCUMENT_ROOT is false")?;
    let parent = file
        .parent()
        .and_then(|parent| parent.canonicalize().ok())
        .unwrap_or_default();
    Ok(Router {
        mode: Mode::EntryOnly(Entry::resolve(&parent, file)?),
        root: Root::new(parent, Vec::new()),
    })
}

impl Entry {
    /// The operator named this file, so it may lie anywhere.
    fn resolve(root: &Path, written: &Path) -> Result<Self, String> {
        let joined = root.join(written);
        let problem = |problem: &dyn std::fmt::Display| {
            format!(
                "ENTRY_FILE={written:?} cannot be used: {}: {problem}",
                joined.display()
            )
        };
        let real = joined.canonicalize().map_err(|error| problem(&error))?;
        let (Some(parent), Some(name), true) =
            (joined.parent(), joined.file_name(), real.is_file())
        else {
            return Err(problem(&"not a regular file"));
        };
        let file = parent
            .canonicalize()
            .map_err(|error| problem(&error))?
            .join(name);
        let url_path = file.strip_prefix(root).unwrap_or(name.as_ref());
        Ok(Self {
            name: format!("/{}", url_path.display()),
            resolved: (real != file).then_some(real),
            file,
        })
    }
}
