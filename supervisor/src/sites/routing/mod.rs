//! Decides which script or file answers a path.

mod denials;
mod deny;
mod entry;
mod place;
mod recent;
mod root;
mod setup;
mod survey;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;

use crate::config::PathPatterns;
use crate::disk::{Found, Script};
use crate::sites::htaccess::RuleFiles;
use crate::sites::path::{self, CleanPath, hidden_part, is_php};
use crate::sites::rules::escape_path;
use crate::sites::wordpress;
use crate::telemetry::metrics::Metrics;
use deny::{DenyFiles, Fallback, Verdict};
use entry::Entry;
pub use place::Place;
use recent::Recent;
use root::Lookup;
pub use root::Root;
pub use setup::directory;
pub use survey::check_access;

const NOT_FOUND: StatusCode = StatusCode::NOT_FOUND;
/// Each segment that ends in `.php` may be the script, and costs a look at the rules.
const MAX_SCRIPT_SPLITS: usize = 64;

#[derive(Clone)]
pub enum Route {
    Script(Script),
    File(Arc<Found>),
    /// To this URL path, which ends in a slash.
    Redirect(String),
}

pub type Routed = Result<Route, StatusCode>;

/// A place, or what a request gets if the server's own rules deny its path.
pub type Located = Result<Arc<Place>, Routed>;

enum Mode {
    /// Any script runs by its own URL.
    Traditional,
    /// One script answers all but static files. Worker mode routes this way too.
    Framework(Entry),
    /// One page answers every path without an extension.
    Spa(Entry),
    /// One file answers everything, and there is no root.
    EntryOnly(Entry),
}

pub struct Router {
    root: Root,
    /// Where the root is among a site's URLs, without a slash at its end. All else here works with
    /// what follows that.
    pub mount_path: String,
    mode: Mode,
    deny_files: DenyFiles,
    /// `None` with `HTACCESS=off`.
    rule_files: Option<RuleFiles>,
    php_deny_paths: Option<PathPatterns>,
    is_wordpress: bool,
    fallback: Fallback,
    recent: Recent,
    metrics: &'static Metrics,
}

impl Router {
    pub fn document_root(&self) -> &Path {
        self.root.path()
    }

    fn entry(&self) -> Option<&Entry> {
        match &self.mode {
            Mode::Traditional => None,
            Mode::Framework(entry) | Mode::Spa(entry) | Mode::EntryOnly(entry) => Some(entry),
        }
    }

    /// The script that each worker runs once, in worker mode.
    pub fn bootstrap(&self) -> Option<Script> {
        (self.entry().filter(|entry| entry.resident)).map(Entry::script)
    }

    pub fn is_traditional(&self) -> bool {
        matches!(self.mode, Mode::Traditional)
    }

    pub fn runs_only_entry(&self) -> bool {
        matches!(self.mode, Mode::Framework(_))
    }

    pub fn only_protects(&self) -> bool {
        (self.rule_files.as_ref()).is_some_and(|it| it.surroundings.only_protects)
    }

    pub fn route_to_entry(&self) -> Option<Routed> {
        self.entry().map(|entry| entry.route(b""))
    }

    /// Whether a path that is not yet decoded is this mount's.
    pub fn covers(&self, raw_path: &str) -> bool {
        CleanPath::parse(raw_path).is_some_and(|it| it.below(&self.mount_path).is_some())
    }

    pub fn folder_url(&self, path: &CleanPath) -> String {
        CleanPath::of_file(&[self.mount_path.as_bytes(), path.whole()].concat()).directory_url()
    }

    /// Whether a file has a URL that the server would answer with it.
    pub fn would_send(&self, file: &Path) -> bool {
        let real = file.canonicalize().unwrap_or_default();
        real.strip_prefix(self.root.path()).is_ok_and(|name| {
            let name = [
                self.mount_path.as_bytes(),
                b"/",
                &escape_path(name.as_os_str().as_encoded_bytes()),
            ]
            .concat();
            let routed = self.locate(&name).map(|place| self.route(&place));
            matches!(routed, Ok(Ok(Route::File(found))) if found.real_path() == real)
        })
    }

    /// `raw_path` is not yet decoded.
    pub fn locate(&self, raw_path: &[u8]) -> Located {
        // One file answers, whatever the path.
        let raw_path = if matches!(self.mode, Mode::EntryOnly(_)) {
            b"/"
        } else {
            raw_path
        };
        (self.recent).get_or_find(raw_path, |now| self.locate_on_disk(raw_path, now))
    }

    fn locate_on_disk(&self, raw_path: &[u8], now: Instant) -> Located {
        let whole = CleanPath::parse(raw_path).ok_or(Err(NOT_FOUND))?;
        let path = match whole.below(&self.mount_path).ok_or(Err(NOT_FOUND))? {
            rest if rest.whole().is_empty() => {
                return Err(Ok(Route::Redirect(whole.directory_url())));
            }
            rest => rest,
        };
        let hidden = hidden_part(path.whole());
        if hidden.is_some_and(|hidden| self.root.has(hidden)) {
            return Err(Err(NOT_FOUND));
        }
        let is_for_entry =
            (self.screen(&path)).map_err(|denial| hidden.map_or(denial, |_| Err(NOT_FOUND)))?;
        match self.shared_by_network(&path) {
            Some(b"/wp-admin") => Err(Ok(Route::Redirect(whole.directory_url()))),
            Some(shared) => {
                let shared = CleanPath::of_file(shared);
                if hidden_part(shared.whole()).is_some() {
                    return Err(Err(NOT_FOUND));
                }
                let is_for_entry = self.screen(&shared)?;
                Ok(self.place(shared, is_for_entry, now))
            }
            None => Ok(self.place(path, is_for_entry, now)),
        }
    }

    /// The file that a path stands for, if it names one of WordPress's below a site of a network.
    fn shared_by_network<'a>(&self, path: &'a CleanPath) -> Option<&'a [u8]> {
        let (site, shared) = (self.is_wordpress)
            .then(|| wordpress::split_network_path(path.whole()))
            .flatten()?;
        (!self.root.has(site) && wordpress::is_network(self.root.path())).then_some(shared)
    }

    /// Applies the server's own rules, and returns whether they send the path to the entry script.
    /// They come before any look at the file, so that a denial does not show whether it exists.
    fn screen(&self, path: &CleanPath) -> Result<bool, Routed> {
        let whole: &[u8] = path.whole();
        if self.is_traditional() && path.script_splits().nth(MAX_SCRIPT_SPLITS).is_some() {
            return Err(Err(NOT_FOUND));
        }
        if self.is_wordpress && wordpress::is_log_or_dump(whole) {
            return Err(Err(NOT_FOUND));
        }
        let verdict = self.deny_files.verdict(whole);
        let is_for_entry = matches!(verdict, Some(Verdict::Entry));
        let scripts = path.script_splits().filter(|(_, info)| !info.is_empty());
        let mut also_read_as = (scripts.filter(|_| self.is_traditional()))
            .map(|(script, _)| script)
            .chain(whole.strip_suffix(b"/"));
        let denial = (verdict.and_then(|verdict| self.carry_out(verdict, path)))
            .or_else(|| also_read_as.find_map(|name| self.denied_by_file(name, path)))
            .or_else(|| match path.script_splits().next()? {
                _ if path.is_well_known() => Some(Err(NOT_FOUND)),
                (script, _) => [script, whole]
                    .iter()
                    .find_map(|name| self.denied_to_run(name, path)),
            });
        denial.map_or(Ok(is_for_entry), Err)
    }

    fn route_on_disk(&self, place: &Place) -> Routed {
        let path = &place.path;
        let route = match &self.mode {
            Mode::EntryOnly(entry) => return entry.route(b""),
            Mode::Framework(entry) => self.framework(path, entry, place.is_for_entry)?,
            Mode::Spa(entry) => self.unless_denied_to_run(self.spa(path, entry)?, path)?,
            Mode::Traditional => self.unless_denied_to_run(self.traditional(path)?, path)?,
        };
        // A hidden path names no file by now, so it can only be meant for a script, as `/tag/.net` is.
        let is_for_script = matches!(route, Route::Script(_)) && !route.is_denial();
        match is_for_script || hidden_part(path.whole()).is_none() {
            true => Ok(route),
            false => Err(NOT_FOUND),
        }
    }

    fn look_up(&self, relative: &[u8]) -> Result<Lookup, StatusCode> {
        self.root.look_up(relative).map_err(|_| NOT_FOUND)
    }

    fn file_at(&self, relative: &[u8], path_info: &[u8]) -> Result<Option<Route>, StatusCode> {
        match self.look_up(relative)? {
            Lookup::File(found) => to_route(relative, found, path_info).map(Some),
            _ => Ok(None),
        }
    }

    fn traditional(&self, path: &CleanPath) -> Routed {
        let whole: &[u8] = path.whole();
        // What is not a directory has nothing below it, which bounds the look-ups.
        for (script, path_info) in path.script_splits().filter(|(_, info)| !info.is_empty()) {
            match self.look_up(script)? {
                Lookup::File(found) => return to_route(script, found, path_info),
                Lookup::Directory => {}
                Lookup::Missing => break,
            }
        }
        let directory = match whole.strip_suffix(b"/") {
            Some(directory) => directory,
            None => match self.look_up(whole)? {
                Lookup::File(found) => return to_route(whole, found, b""),
                Lookup::Directory => whole,
                Lookup::Missing => b"",
            },
        };
        if !directory.is_empty()
            && let Some((name, index)) = self.index_of(directory)?
        {
            if let Some(denial) = self.denied_by_file(&name, path) {
                return denial;
            }
            return match self.unless_denied_to_run(index, path)? {
                Route::Script(Script {
                    denied_by: None, ..
                })
                | Route::File(_)
                    if directory == whole =>
                {
                    Ok(Route::Redirect(self.folder_url(path)))
                }
                route => Ok(route),
            };
        }
        self.index_of(b"")?.map(|(_, index)| index).ok_or(NOT_FOUND)
    }

    /// The URL path of a directory's index, and the route to it.
    fn index_of(&self, directory: &[u8]) -> Result<Option<(Vec<u8>, Route)>, StatusCode> {
        for name in ["/index.php", "/index.html"].map(|name| [directory, name.as_bytes()]) {
            let name = name.concat();
            if !(is_php(&name) && name.starts_with(path::WELL_KNOWN))
                && let Some(index) = self.file_at(&name, b"")?
            {
                return Ok(Some((name, index)));
            }
        }
        Ok(None)
    }

    fn framework(&self, path: &CleanPath, entry: &Entry, skip_files: bool) -> Routed {
        let whole: &[u8] = path.whole();
        if (path.has_extension() || path.is_well_known())
            && !skip_files
            && !is_php(whole)
            && let Some(file) = self.file_at(whole, b"")?
        {
            return Ok(file);
        }
        let path_info = whole
            .strip_prefix(entry.name.as_bytes())
            .filter(|rest| rest.starts_with(b"/"));
        entry.route(path_info.unwrap_or_default())
    }

    fn spa(&self, path: &CleanPath, entry: &Entry) -> Routed {
        if (path.has_extension() || path.is_well_known())
            && let Some(file) = self.file_at(path.whole(), b"")?
        {
            return Ok(file);
        }
        match path.has_extension() {
            true => Err(NOT_FOUND),
            false => entry.route(b""),
        }
    }
}

fn to_route(name: &[u8], found: Found, path_info: &[u8]) -> Routed {
    if is_php(name) {
        return Ok(Route::Script(Script {
            name: name.into(),
            file: found.path,
            resolved: found.resolved,
            path_info: path_info.into(),
            denied_by: None,
        }));
    }
    match found.is_secret() {
        true => Err(NOT_FOUND),
        false => Ok(Route::File(Arc::new(found))),
    }
}
