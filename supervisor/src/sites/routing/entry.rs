//! `ENTRY_FILE`, resolved at start-up.

use std::path::{Path, PathBuf};

use super::{Found, NOT_FOUND, Route, Routed, Script, to_route};
use crate::disk::links;

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) file: PathBuf,
    resolved: Option<PathBuf>,
    /// It is the bootstrap of worker mode, so its code is in memory and the file is not needed.
    pub(super) resident: bool,
}

impl Entry {
    /// The operator named this file, so it may lie anywhere.
    pub(super) fn resolve(root: &Path, written: &Path, resident: bool) -> Result<Self, String> {
        let joined = root.join(written);
        let problem = |problem: &dyn std::fmt::Display| {
            format!(
                "ENTRY_FILE={written:?} cannot be used: {}: {problem}",
                joined.display()
            )
        };
        let real = links::resolve_for_site(&joined).map_err(|error| problem(&error))?;
        let (Some(parent), Some(name), true) =
            (joined.parent(), joined.file_name(), real.is_file())
        else {
            return Err(problem(&"not a regular file"));
        };
        let file = links::resolve_for_site(parent)
            .map_err(|error| problem(&error))?
            .join(name);
        let url_path = file.strip_prefix(root).unwrap_or(name.as_ref());
        Ok(Self {
            name: format!("/{}", url_path.display()),
            resolved: (real != file).then_some(real),
            file,
            resident,
        })
    }

    pub(super) fn script(&self) -> Script {
        Script {
            name: self.name.as_str().into(),
            file: self.file.clone(),
            resolved: self.resolved.clone(),
            path_info: Default::default(),
            denied_by: None,
        }
    }

    pub(super) fn route(&self, path_info: &[u8]) -> Routed {
        if self.resident {
            return Ok(Route::Script(Script {
                path_info: path_info.into(),
                ..self.script()
            }));
        }
        let real = self.resolved.as_ref().unwrap_or(&self.file);
        let metadata = real.metadata().ok().filter(|metadata| metadata.is_file());
        let found = Found {
            path: self.file.clone(),
            resolved: self.resolved.clone(),
            metadata: metadata.ok_or(NOT_FOUND)?,
        };
        to_route(self.name.as_bytes(), found, path_info)
    }
}
