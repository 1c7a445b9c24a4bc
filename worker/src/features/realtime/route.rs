//! Takes an order to the site from a process that has no ring, such as a command-line script.
//!
//! A message that went to the wrong site would reach that site's visitors. So where a purge goes to
//! every site that may be meant, an order goes to exactly one, or fails.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use php_sapi::extension::{self, included_files};
use shm_proto::realtime::TopicOrder;
use shm_proto::site_socket::{
    SITE_SOCKET_PREFIX, SITE_VARIABLE, SiteCall, SiteConnection, SiteReply, SiteRoute,
    sockets_named,
};

use crate::{config, os};

/// A document root of such a name lies inside its application.
const PUBLIC_FOLDERS: [&str; 3] = ["public", "web", "webroot"];

thread_local! {
    static KNOWN: RefCell<Option<SiteRoute>> = const { RefCell::new(None) };
}

/// The inner error is for the script.
pub(super) fn send(order: &TopicOrder) -> extension::Result<Result<(), String>> {
    let payload = order.encode();
    let known = (config::server().map(|boot| boot.site_route.clone())).or_else(|| KNOWN.take());
    if let Some(outcome) = known.and_then(|route| deliver(route, &payload)) {
        return Ok(outcome);
    }
    let gone = || Err("The site's server has stopped".into());
    if config::server().is_some() {
        return Ok(gone());
    }
    let script = place_of_script()?;
    let route = os::unhooked(|| find(&script));
    Ok(route.and_then(|route| deliver(route, &payload).unwrap_or_else(gone)))
}

/// Refuses a listener that is neither root's nor this user's, since it could be anybody's.
fn connect(address: &str) -> io::Result<(SiteConnection, i32)> {
    let connection = SiteConnection::open(address)?;
    let server = connection.server()?;
    match server.uid() == 0 || server.uid() == geteuid().as_raw() {
        true => Ok((connection, server.pid())),
        false => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

/// `None` if the route leads nowhere any more, and the order has had no effect.
fn deliver(route: SiteRoute, payload: &[u8]) -> Option<Result<(), String>> {
    let site = route.site.clone();
    let reply = os::unhooked(|| {
        let (connection, _) = connect(&route.address).ok()?;
        Some(connection.call(&mut SiteCall::Order { site }, payload))
    });
    let outcome = match reply? {
        Ok(SiteReply::Done) => Ok(()),
        Ok(SiteReply::Refused(problem)) => Err(problem),
        Ok(SiteReply::NoSite | SiteReply::Sites(_)) => return None,
        Err(error) => Err(format!("The server has not taken the message: {error}")),
    };
    KNOWN.set(Some(route));
    Some(outcome)
}

/// The working directory stands in for code that is in no file.
fn place_of_script() -> extension::Result<PathBuf> {
    let script = included_files()?.into_iter().next();
    let script = script.filter(|it| it.is_absolute());
    Ok((script.or_else(|| std::env::current_dir().ok())).unwrap_or_default())
}

/// Higher for a better match.
fn nearness(root: &Path, script: &Path) -> Option<usize> {
    let is_inside_application = PUBLIC_FOLDERS.iter().any(|it| root.ends_with(it));
    let mut homes = root
        .ancestors()
        .take(1 + usize::from(is_inside_application));
    (homes.find(|it| script.starts_with(it))).map(|it| it.components().count())
}

/// Every site that this user may publish to, with its server's process id and its document root.
fn sites() -> Vec<(SiteRoute, i32, Vec<u8>)> {
    let mut all = Vec::new();
    for address in sockets_named(SITE_SOCKET_PREFIX).unwrap_or_default() {
        if let Ok((connection, pid)) = connect(&address)
            && let Ok(SiteReply::Sites(sites)) = connection.call(&mut SiteCall::List, &[])
        {
            all.extend(sites.into_iter().map(|(site, root)| {
                let address = address.clone();
                (SiteRoute { address, site }, pid, root)
            }));
        }
    }
    all
}

fn find(script: &Path) -> Result<SiteRoute, String> {
    let wanted = std::env::var(SITE_VARIABLE).unwrap_or_default();
    let wanted = wanted.trim();
    let (name, server) = wanted.split_once('@').unwrap_or((wanted, ""));
    let mut found = Vec::new();
    for (route, pid, root) in sites() {
        let is_named = (name.is_empty() || name.eq_ignore_ascii_case(&route.site))
            && (server.is_empty() || server == pid.to_string());
        let nearness = nearness(OsStr::from_bytes(&root).as_ref(), script);
        if is_named && (nearness.is_some() || !wanted.is_empty()) {
            found.push((nearness, route, pid));
        }
    }
    let best = found.iter().map(|(nearness, ..)| *nearness).max();
    found.retain(|(nearness, ..)| Some(*nearness) == best);
    match &found[..] {
        [(_, route, _)] => Ok(route.clone()),
        [] if wanted.is_empty() => Err(format!(
            "No running site of this user contains {}; name one in {SITE_VARIABLE}",
            script.display()
        )),
        [] => Err(format!(
            "No running site of this user matches {SITE_VARIABLE}={wanted}"
        )),
        several => {
            let names = several
                .iter()
                .map(|(_, it, pid)| format!("{}@{pid}", it.site));
            Err(format!(
                "Several sites could be meant; set {SITE_VARIABLE} to one of {}",
                Vec::from_iter(names).join(", ")
            ))
        }
    }
}
