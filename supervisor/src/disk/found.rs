//! What a request's path has led to.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use bstr::BString;

/// A regular file that may be served or run.
pub struct Found {
    /// As reached from the root.
    pub path: PathBuf,
    /// Set if `path` goes through a link.
    pub resolved: Option<PathBuf>,
    pub metadata: Metadata,
}

impl Found {
    pub fn real_path(&self) -> &Path {
        self.resolved.as_ref().unwrap_or(&self.path)
    }
}

#[derive(Clone)]
pub struct Script {
    /// Its URL path.
    pub name: BString,
    pub file: PathBuf,
    pub resolved: Option<PathBuf>,
    /// Empty if there is none.
    pub path_info: BString,
    /// Set when this script answers in place of a denied path, which is then `path_info`.
    pub denied_by: Option<String>,
}

impl Script {
    pub fn real_path(&self) -> &Path {
        self.resolved.as_ref().unwrap_or(&self.file)
    }
}
