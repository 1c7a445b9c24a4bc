//! Decides which script or file answers a path.

mod path;
mod root;
mod setup;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use http::StatusCode;

use path::{CleanPath, is_php, is_source};
pub use root::Found;
use root::{Lookup, Root};

const NOT_FOUND: StatusCode = StatusCode::NOT_FOUND;

pub enum Route {
    Script(Script),
    File(Found),
    /// To this URL path, which ends in a slash.
    Redirect(String),
}

pub struct Script {
    /// Its URL path.
    pub name: String,
    pub file: PathBuf,
    resolved: Option<PathBuf>,
    /// Empty if there is none.
    pub path_info: String,
}

impl Script {
    pub fn real_path(&self) -> &Path {
        self.resolved.as_ref().unwrap_or(&self.file)
    }
}

type Routed = Result<Route, StatusCode>;

/// `ENTRY_FILE`, resolved at start-up.
struct Entry {
    name: String,
    file: PathBuf,
    resolved: Option<PathBuf>,
}

enum Mode {
    /// Any script runs by its own URL.
    Traditional,
    /// One script answers all but static files.
    Framework(Entry),
    /// One page answers every path without an extension.
    Spa(Entry),
    /// One file answers everything, and there is no root.
    EntryOnly(Entry),
}

pub struct Router {
    root: Root,
    mode: Mode,
}

impl Router {
    pub fn document_root(&self) -> &Path {
        self.root.path()
    }

    pub fn route(&self, raw_path: &str) -> Routed {
        if let Mode::EntryOnly(entry) = &self.mode {
            return entry.route("");
        }
        let path = CleanPath::parse(raw_path).ok_or(NOT_FOUND)?;
        if path.is_well_known() && path.script_splits().next().is_some() {
            return Err(NOT_FOUND);
        }
        match &self.mode {
            Mode::Framework(entry) => self.framework(&path, entry),
            Mode::Spa(entry) => self.spa(&path, entry),
            _ => self.traditional(&path),
        }
    }

    fn look_up(&self, relative: &str) -> Result<Lookup, StatusCode> {
        self.root.look_up(relative).map_err(|_| NOT_FOUND)
    }

    fn file_at(&self, relative: &str, path_info: &str) -> Result<Option<Route>, StatusCode> {
        match self.look_up(relative)? {
            Lookup::File(found) => to_route(relative, found, path_info).map(Some),
            _ => Ok(None),
        }
    }

    fn traditional(&self, path: &CleanPath) -> Routed {
        let whole = path.as_str();
        // What is not a directory has nothing below it, which bounds the look-ups.
        for (script, path_info) in path.script_splits().filter(|(_, info)| !info.is_empty()) {
            match self.look_up(script)? {
                Lookup::File(found) => return to_route(script, found, path_info),
                Lookup::Directory => {}
                Lookup::Missing => break,
            }
        }
        let found = match whole.strip_suffix('/') {
            Some("") => None,
            Some(directory) => self.index_of(directory)?,
            None => match self.look_up(whole)? {
                Lookup::File(found) => Some(to_route(whole, found, "")?),
                Lookup::Directory => {
                    (self.index_of(whole)?).map(|_| Route::Redirect(path.directory_url()))
                }
                Lookup::Missing => None,
            },
        };
        match found {
            Some(route) => Ok(route),
            None => self.index_of("")?.ok_or(NOT_FOUND),
        }
    }

    fn index_of(&self, directory: &str) -> Result<Option<Route>, StatusCode> {
        match self.file_at(&[directory, "/index.php"].concat(), "")? {
            None => self.file_at(&[directory, "/index.html"].concat(), ""),
            script => Ok(script),
        }
    }

    fn framework(&self, path: &CleanPath, entry: &Entry) -> Routed {
        let whole = path.as_str();
        if (path.has_extension() || path.is_well_known())
            && !is_php(whole)
            && let Some(file) = self.file_at(whole, "")?
        {
            return Ok(file);
        }
        let path_info = whole
            .strip_prefix(&entry.name)
            .filter(|rest| rest.starts_with('/'));
        entry.route(path_info.unwrap_or_default())
    }

    fn spa(&self, path: &CleanPath, entry: &Entry) -> Routed {
        if (path.has_extension() || path.is_well_known())
            && let Some(file) = self.file_at(path.as_str(), "")?
        {
            return Ok(file);
        }
        match path.has_extension() {
            true => Err(NOT_FOUND),
            false => entry.route(""),
        }
    }
}

impl Entry {
    fn route(&self, path_info: &str) -> Routed {
        let real = self.resolved.as_ref().unwrap_or(&self.file);
        let metadata = real.metadata().ok().filter(|metadata| metadata.is_file());
        let found = Found {
            path: self.file.clone(),
            resolved: self.resolved.clone(),
            metadata: metadata.ok_or(NOT_FOUND)?,
        };
        to_route(&self.name, found, path_info)
    }
}

fn to_route(name: &str, found: Found, path_info: &str) -> Routed {
    if is_php(name) {
        return Ok(Route::Script(Script {
            name: name.into(),
            file: found.path,
            resolved: found.resolved,
            path_info: path_info.into(),
        }));
    }
    // The real name counts too, or a link could rename a secret into something harmless.
    let secret = |path: &Path| {
        let name = path.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b".") || is_source(name)
    };
    match secret(&found.path) || found.resolved.as_deref().is_some_and(secret) {
        true => Err(NOT_FOUND),
        false => Ok(Route::File(found)),
    }
}
