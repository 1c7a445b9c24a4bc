//! What rules can forbid once the file is known: running it, sending it, and reaching it by a link.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::ByteSlice;
use http::StatusCode;

use crate::sites::routing::{Route, Router};
use crate::sites::rules::context::Progress;
use crate::sites::rules::scope::Scopes;
use crate::sites::rules::stop::Stop;
use crate::sites::rules::types::Handler;

/// They travel with each request.
const MAX_SETTINGS: usize = 16 << 10;

pub(super) fn check(
    route: &Route,
    router: &Router,
    scopes: &Scopes,
    progress: &mut Progress,
) -> Result<(), Stop> {
    let location = &progress.location;
    if scopes.iter().map(|it| it.php_settings.len()).sum::<usize>() > MAX_SETTINGS {
        let file = location.filename().as_bstr();
        return Err(Stop::Failed(format!(
            "the rule files give {file} more than 16 KiB of PHP settings"
        )));
    }
    let forced =
        (progress.forced_type.as_deref().map(Handler::for_type)).filter(|it| *it != Handler::Plain);
    let handler = (progress.forced_handler.as_deref().map(Handler::named))
        .or(forced)
        .or_else(|| scopes.typing(location.base_name()).handler());
    let objection = match route {
        Route::Redirect(_) => None,
        Route::Script(_)
            if scopes.last(|it| it.runs_php) == Some(false)
                || handler.is_some_and(|it| it != Handler::Php) =>
        {
            Some("PHP is turned off here")
        }
        // A rule that guards `*.php` does not see `x.PHP`, which Apache would not run.
        Route::Script(_)
            if !location.name().ends_with(b".php")
                && !router.runs_only_entry()
                && !scopes.0.is_empty() =>
        {
            Some("under rule files, a script's name must end in .php in lower case")
        }
        Route::Script(script)
            if !script.path_info.is_empty()
                && scopes.last(|it| it.accepts_path_info) == Some(false) =>
        {
            return Err(Stop::Status(StatusCode::NOT_FOUND));
        }
        Route::Script(script) => (script.resolved.is_some() && has_closed_link(scopes, progress))
            .then_some("links are not followed here"),
        Route::File(_) if handler.is_some_and(|it| it != Handler::Plain) => {
            Some("the file is marked as a program, and only .php files run")
        }
        Route::File(file) => (file.resolved.is_some() && has_closed_link(scopes, progress))
            .then_some("links are not followed here"),
    };
    let Some(objection) = objection else {
        return Ok(());
    };
    progress.add_to_trace(objection.into());
    Err(Stop::FORBIDDEN)
}

/// Each segment is judged by the options of the folder that holds it.
fn has_closed_link(scopes: &Scopes, progress: &Progress) -> bool {
    let (root, name) = (progress.location.root(), progress.location.name());
    let starts = name.find_iter("/");
    starts
        .clone()
        .zip(starts.skip(1).chain([name.len()]))
        .any(|(start, end)| {
            let above = scopes.iter().filter(|it| it.depth <= start).rev();
            if above.clone().find_map(|it| it.follows_links) != Some(false) {
                return false;
            }
            let path = [root, &name[..end]].concat();
            let path = Path::new(OsStr::from_bytes(&path));
            let link = path.symlink_metadata().ok().filter(|it| it.is_symlink());
            let follows_own = above.clone().find_map(|it| it.follows_own_links) == Some(true);
            link.is_some_and(|link| {
                !(follows_own && path.metadata().is_ok_and(|it| it.uid() == link.uid()))
            })
        })
}
