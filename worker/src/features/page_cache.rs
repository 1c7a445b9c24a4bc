//! Has the supervisor purge its page cache.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use php_sapi::extension::{Call, Declarations, RUNTIME_EXCEPTION, Result, Value, caught};
use shm_proto::control::Boot;
use shm_proto::purge::{Caller, PURGE_PREFIX, Purge, SITE_ROOT_VARIABLE, sockets_named};

use crate::{config, os};

/// `None` on the command line, and in the async processes of a script there.
fn server() -> Option<&'static Boot> {
    config::boot().filter(|boot| boot.tasks.iter().all(|it| it.options.is_none()))
}

/// Returns once the pages are gone, and calls no PHP. No tag stands for the whole site. On the
/// command line, `folders` are those of the application's code, by which the server tells the site.
pub(crate) fn purge(tags: &[impl AsRef<[u8]>], folders: &[PathBuf]) -> io::Result<()> {
    let tags = tags.iter().map(|it| it.as_ref().into()).collect();
    os::unhooked(|| match server().map(|boot| &boot.purge) {
        Some(None) => Ok(()),
        Some(Some(route)) => {
            let caller = Caller::Site(route.site.clone());
            Purge { caller, tags }.send(&route.address)
        }
        None => {
            let caller = script_in(folders);
            tell_every_server(Purge { caller, tags })
        }
    })
}

/// A script that a site has started belongs to that site, wherever it is.
fn script_in(folders: &[PathBuf]) -> Caller {
    let root =
        std::env::var_os(SITE_ROOT_VARIABLE).and_then(|it| Path::new(&it).canonicalize().ok());
    let folders: BTreeSet<_> = match root {
        Some(root) => [root].into(),
        None => folders
            .iter()
            .cloned()
            .chain(std::env::current_dir())
            .collect(),
    };
    Caller::Script(
        folders
            .iter()
            .map(|it| it.as_os_str().as_bytes().into())
            .collect(),
    )
}

/// A server that has ended, or that has no site of this user, closes the socket without an answer.
/// One that does not answer in time is an error only if no other has purged.
fn tell_every_server(mut purge: Purge) -> io::Result<()> {
    let (mut has_purged, mut late) = (false, None);
    for address in sockets_named(PURGE_PREFIX)? {
        match purge.send(&address) {
            Ok(()) => has_purged = true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => late = Some(error),
            Err(_) => {}
        }
    }
    late.filter(|_| !has_purged).map_or(Ok(()), Err)
}

fn included_folders() -> Result<Vec<PathBuf>> {
    let files = caught(Value::string("get_included_files")?.call(&[]))?.ok();
    let files = files
        .iter()
        .filter_map(Value::as_array)
        .flat_map(|it| it.iter());
    let folder = |file: &Value| {
        Some(
            Path::new(OsStr::from_bytes(file.as_bytes()?))
                .parent()?
                .into(),
        )
    };
    Ok(files.filter_map(|(_, file)| folder(file)).collect())
}

fn purge_from_php(call: &Call) -> Result<()> {
    let tags: Vec<_> = call.rest().iter().filter_map(Value::as_bytes).collect();
    let folders = server().map_or_else(included_folders, |_| Ok(Vec::new()))?;
    purge(&tags, &folders)
        .map_err(|error| RUNTIME_EXCEPTION.throw(format!("Cannot purge the page cache: {error}")))
}

pub(crate) fn declare(api: &Declarations) {
    api.function("oxphp_cache_purge(string ...$tags): void", purge_from_php);
}
