//! A URL path that has passed the server's own access rules, with what has been found there.

use std::convert::Infallible;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::{Route, Routed, Router, Script};
use crate::sites::htaccess::RuleFile;
use crate::sites::path::{CleanPath, hidden_part};
use crate::sites::rules::DiskPath;

pub struct Place {
    pub path: CleanPath<'static>,
    /// Those of its folders, from the root down.
    pub rule_files: Vec<Arc<RuleFile>>,
    /// When the oldest of these facts was seen.
    pub(super) seen: Instant,
    /// `.oxphpdeny` sends it to the entry script.
    pub(super) is_for_entry: bool,
    pub(super) route: OnceLock<Route>,
    pub(super) location: OnceLock<Arc<DiskPath>>,
}

impl Router {
    pub(super) fn place(&self, path: CleanPath, is_for_entry: bool, now: Instant) -> Arc<Place> {
        let (mut rule_files, mut seen) = (Vec::new(), now);
        if let Some(files) = &self.rule_files {
            // A path may name a folder without its slash. One with an extension seldom does.
            let whole: &[u8] = path.whole();
            let bare = Some(whole).filter(|it| !it.ends_with(b"/") && hidden_part(it).is_none());
            let (likely, unlikely) = if path.has_extension() {
                (None, bare)
            } else {
                (bare, None)
            };
            seen = files.collect(path.folders().chain(likely), now, &mut rule_files);
            if !rule_files.is_empty() {
                seen = seen.min(files.collect(unlikely.into_iter(), now, &mut rule_files));
            }
        }
        Arc::new(Place {
            path: path.into_owned(),
            rule_files,
            seen,
            is_for_entry,
            route: OnceLock::new(),
            location: OnceLock::new(),
        })
    }

    /// The place of a file that routing has chosen, whose own URL the operator may have denied.
    pub fn locate_routed(&self, name: &[u8]) -> Arc<Place> {
        // No path that is looked up otherwise begins with NUL.
        let key = [b"\0", name].concat();
        let find = |now| Ok::<_, Infallible>(self.place(CleanPath::of_file(name), false, now));
        let Ok(place) = self.recent.get_or_find(&key, find);
        place
    }

    /// For an entry file in a folder, whose rule files are not among those of most paths.
    pub fn entry_has_rule_files(&self) -> bool {
        let entry = self
            .entry()
            .filter(|it| !it.resident && it.name[1..].contains('/'));
        entry.is_some_and(|it| !self.locate_routed(it.name.as_bytes()).rule_files.is_empty())
    }

    /// The route that a place has without its rule files.
    pub fn route(&self, place: &Place) -> Routed {
        if let Some(route) = place.route.get() {
            return Ok(route.clone());
        }
        let route = self.route_on_disk(place)?;
        // Each denial is counted and logged as it is routed.
        if !route.is_denial() {
            place.route.get_or_init(|| route.clone());
        }
        Ok(route)
    }

    /// The URL path by which rule files know what a route leads to.
    pub fn name_of<'a>(&self, route: &'a Route) -> Option<&'a [u8]> {
        match route {
            Route::Redirect(_) => None,
            _ if route.is_denial() => None,
            // Rule files are written for the application's usual front controller.
            Route::Script(_) if self.entry().is_some_and(|it| it.resident) => Some(b"/index.php"),
            Route::Script(script) => Some(&script.name),
            Route::File(file) => {
                let (path, root) = (file.path.as_os_str().as_bytes(), self.root.join(b""));
                path.strip_prefix(root.as_os_str().as_bytes())
                    .filter(|it| it.starts_with(b"/"))
            }
        }
    }

    pub fn location<'a>(&self, place: &'a Place) -> &'a Arc<DiskPath> {
        (place.location).get_or_init(|| {
            DiskPath::find(
                self.root.path(),
                self.mount_path.as_bytes(),
                place.path.whole(),
            )
            .into()
        })
    }
}

impl Route {
    /// Whether it leads to the script in `PHP_DENY_FALLBACK`.
    pub fn is_denial(&self) -> bool {
        matches!(
            self,
            Self::Script(Script {
                denied_by: Some(_),
                ..
            })
        )
    }
}
