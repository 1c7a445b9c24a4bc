//! Looks paths up below a directory, and keeps symbolic links from leading out of it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::config::Report;
use crate::disk::{Found, links};
use crate::sites::path::{CleanPath, hidden_part, is_source};

impl Found {
    /// Whether it is a dotfile or PHP source. The real name counts too, or a link could hide that.
    pub(super) fn is_secret(&self) -> bool {
        let secret = |path: &Path| {
            let name = path.file_name().unwrap_or_default().as_bytes();
            name.starts_with(b".") || is_source(name)
        };
        secret(&self.path) || self.resolved.as_deref().is_some_and(secret)
    }
}

#[expect(
    clippy::large_enum_variant,
    reason = "it is matched at once, never stored"
)]
pub enum Lookup {
    File(Found),
    Directory,
    Missing,
}

/// The file exists, but a link takes it out of bounds.
pub struct Escapes;

pub struct Root {
    /// Free of links.
    path: PathBuf,
    allowed: Vec<PathBuf>,
    /// What the log advises when a link leads out.
    pub(super) remedy: &'static str,
}

impl Root {
    pub fn new(path: PathBuf, allowed: Vec<PathBuf>, remedy: &'static str) -> Self {
        Self {
            path,
            allowed,
            remedy,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file at a URL path that a script named, if it may be sent.
    pub fn private_file(&self, url_path: &str) -> Option<Found> {
        match self.look_up(CleanPath::parse(url_path)?.whole()) {
            Ok(Lookup::File(found)) if !found.is_secret() => Some(found),
            _ => None,
        }
    }

    /// `relative` is a clean path.
    pub(super) fn join(&self, relative: &[u8]) -> PathBuf {
        let mut path = OsString::with_capacity(self.path.as_os_str().len() + relative.len());
        if self.path.as_os_str() != "/" {
            path.push(&self.path);
        }
        path.push(OsStr::from_bytes(relative));
        path.into()
    }

    pub(super) fn has(&self, relative: &[u8]) -> bool {
        self.join(relative).symlink_metadata().is_ok()
    }

    /// Whether a link may lead to this path, which is free of links.
    pub(super) fn admits(&self, real: &Path) -> bool {
        let mut bounds = [&self.path].into_iter().chain(&self.allowed);
        bounds.any(|bound| real.starts_with(bound))
    }

    /// `relative` is a clean path. One with a segment that starts with a dot is always missing.
    ///
    /// A path without links costs one `lstat` per segment, and a missing one costs one in all.
    pub fn look_up(&self, relative: &[u8]) -> Result<Lookup, Escapes> {
        if hidden_part(relative).is_some() {
            return Ok(Lookup::Missing);
        }
        let path = self.join(relative);
        let Ok(mut metadata) = fs::symlink_metadata(&path) else {
            return Ok(Lookup::Missing);
        };
        let whole = path.as_os_str().as_bytes();
        let mut parents = (whole.len() - relative.len() + 1..whole.len())
            .filter(|&end| whole[end] == b'/')
            .map(|end| Path::new(OsStr::from_bytes(&whole[..end])));
        let mut resolved = None;
        if metadata.is_symlink() || (metadata.is_file() && parents.any(Path::is_symlink)) {
            let real = path
                .canonicalize()
                .and_then(|real| Ok((real.metadata()?, real)));
            let Ok(real) = real else {
                return Ok(Lookup::Missing);
            };
            (metadata, resolved) = (real.0, Some(real.1));
        }
        if !metadata.is_file() {
            return Ok(if metadata.is_dir() {
                Lookup::Directory
            } else {
                Lookup::Missing
            });
        }
        if let Some(real) = &resolved
            && !self.admits(real)
        {
            tracing::warn!(
                path = %relative.as_bstr(),
                resolved = %real.display(),
                remedy = self.remedy,
                "Blocked request: resolved path escapes document root"
            );
            return Err(Escapes);
        }
        Ok(Lookup::File(Found {
            path,
            resolved,
            metadata,
        }))
    }
}

/// Resolves `SYMLINK_ALLOW_PATHS`, and refuses entries that would open up the system.
pub fn allowed_targets(entries: &[PathBuf], root: &Path, report: &mut Report) -> Vec<PathBuf> {
    let too_wide = |path: &Path| {
        ["/", "/var", "/home", "/srv", "/usr", "/tmp", "/root"]
            .iter()
            .any(|wide| path == Path::new(wide))
            || ["/etc", "/proc", "/sys", "/dev"]
                .iter()
                .any(|system| path.starts_with(system))
    };
    let resolve = |entry: &PathBuf| {
        let problem = |problem| format!("SYMLINK_ALLOW_PATHS entry {entry:?} {problem}");
        match links::resolve_for_site(&root.join(entry)) {
            real if too_wide(entry) || real.as_deref().is_ok_and(too_wide) => Err(problem(
                "is a system directory; name the application's own directory".into(),
            )),
            real => real.map_err(|error| problem(format!("cannot be resolved: {error}"))),
        }
    };
    let mut targets: Vec<_> = entries
        .iter()
        .filter_map(|entry| report.check(resolve(entry)))
        .collect();
    targets.sort();
    targets.dedup();
    targets
}
