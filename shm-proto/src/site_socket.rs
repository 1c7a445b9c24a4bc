//! How PHP reaches its site where no ring will do: to purge pages, and to publish from a script.
//!
//! The caller connects to an abstract socket, sends a [`SiteCall`] as a line of JSON and then any
//! payload, and closes its side. A [`SiteReply`] comes back once the server has acted.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, UnixAddr, UnixCredentials, connect, getsockopt, socket,
};
use serde::{Deserialize, Serialize};

/// How the name of each server's socket starts.
pub const SITE_SOCKET_PREFIX: &str = "oxphp-site-";

/// Holds the document root of a site with a cache, for the scripts that the site starts.
pub const SITE_ROOT_VARIABLE: &str = "OXPHP_SITE_ROOT";

/// Says where a command-line script publishes: `name`, `name@pid` or `@pid`.
pub const SITE_VARIABLE: &str = "OXPHP_SITE";

/// The most bytes in an encoded [`SiteCall`].
pub const MAX_SITE_CALL: usize = 4 << 20;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SiteRoute {
    pub address: String,
    pub site: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Caller {
    Site(String),
    /// A command-line script, with the folders from which the server is to tell its site.
    Script(Vec<Vec<u8>>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SiteCall {
    /// No tag stands for the whole site.
    Purge { caller: Caller, tags: Vec<Vec<u8>> },
    /// Asks for the [`SiteReply::Sites`] whose topics the caller may use.
    List,
    /// The payload is an encoded [`crate::realtime::TopicOrder`].
    Order { site: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SiteReply {
    Done,
    /// The server has no such site, or not for this user.
    NoSite,
    Refused(String),
    /// Each with its name and its real document root.
    Sites(Vec<(String, Vec<u8>)>),
}

/// A connection for one call.
pub struct SiteConnection(UnixStream);

impl SiteConnection {
    pub fn open(address: &str) -> io::Result<Self> {
        let (family, flags) = (AddressFamily::Unix, SockFlag::SOCK_CLOEXEC);
        let stream = UnixStream::from(socket(family, SockType::Stream, flags, None)?);
        stream.set_read_timeout(Some(PATIENCE))?;
        // This also limits the wait for a listener that accepts nothing.
        stream.set_write_timeout(Some(PATIENCE))?;
        connect(
            stream.as_raw_fd(),
            &UnixAddr::new_abstract(address.as_bytes())?,
        )?;
        Ok(Self(stream))
    }

    /// Who has started the server. Anyone can listen under any abstract name.
    pub fn server(&self) -> io::Result<UnixCredentials> {
        Ok(getsockopt(&self.0, PeerCredentials)?)
    }

    /// A purge with too many tags for one message becomes one of the whole site.
    pub fn call(mut self, call: &mut SiteCall, payload: &[u8]) -> io::Result<SiteReply> {
        let mut message = serde_json::to_vec(call)?;
        if let (SiteCall::Purge { tags, .. }, MAX_SITE_CALL..) = (&mut *call, message.len()) {
            tags.clear();
            message = serde_json::to_vec(call)?;
        }
        message.push(b'\n');
        message.extend_from_slice(payload);
        self.0.write_all(&message)?;
        self.0.shutdown(Shutdown::Write)?;
        let mut reply = Vec::new();
        (self.0.take(MAX_SITE_CALL as u64)).read_to_end(&mut reply)?;
        Ok(serde_json::from_slice(&reply)?)
    }
}

/// The abstract sockets in this network namespace whose names start with `prefix`.
pub fn sockets_named(prefix: &str) -> io::Result<Vec<String>> {
    let table = std::fs::read("/proc/net/unix")?;
    let table = String::from_utf8_lossy(&table);
    let names = table.lines().filter_map(|line| line.rsplit_once(" @"));
    let names = names
        .map(|(_, name)| name)
        .filter(|it| it.starts_with(prefix));
    let mut names: Vec<_> = names.map(String::from).collect();
    names.sort_unstable();
    names.dedup();
    Ok(names)
}
