//! Has the supervisor purge its page cache.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use php_sapi::extension::{Call, Declarations, RUNTIME_EXCEPTION, Result, Value, included_files};
use shm_proto::site_socket::{
    Caller, SITE_ROOT_VARIABLE, SITE_SOCKET_PREFIX, SiteCall, SiteConnection, SiteReply,
    sockets_named,
};

use crate::config::server;
use crate::os;

/// Returns once the pages are gone, and calls no PHP. No tag stands for the whole site. On the
/// command line, `folders` are those of the application's code, by which the server tells the site.
pub(crate) fn purge(tags: &[impl AsRef<[u8]>], folders: &[PathBuf]) -> io::Result<()> {
    let tags = tags.iter().map(|it| it.as_ref().into()).collect();
    os::unhooked(|| match server() {
        Some(boot) if !boot.has_page_cache => Ok(()),
        Some(boot) => {
            let caller = Caller::Site(boot.site_route.site.clone());
            // A site that a reload has removed has no pages, so its workers need not fail.
            tell(
                &boot.site_route.address,
                &mut SiteCall::Purge { caller, tags },
            )
            .map(drop)
        }
        None => {
            let caller = script_in(folders);
            tell_every_server(SiteCall::Purge { caller, tags })
        }
    })
}

/// Returns whether the server has the caller's site.
fn tell(address: &str, purge: &mut SiteCall) -> io::Result<bool> {
    let reply = SiteConnection::open(address)?.call(purge, &[])?;
    Ok(matches!(reply, SiteReply::Done))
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
fn tell_every_server(mut purge: SiteCall) -> io::Result<()> {
    let (mut has_purged, mut late) = (false, None);
    for address in sockets_named(SITE_SOCKET_PREFIX)? {
        match tell(&address, &mut purge) {
            Ok(has_site) => has_purged |= has_site,
            Err(error) if error.kind() == ErrorKind::WouldBlock => late = Some(error),
            Err(_) => {}
        }
    }
    late.filter(|_| !has_purged).map_or(Ok(()), Err)
}

fn included_folders() -> Result<Vec<PathBuf>> {
    let files = included_files()?;
    Ok((files.iter().filter_map(|it| Some(it.parent()?.into()))).collect())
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
