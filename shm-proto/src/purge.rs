//! How PHP has the supervisor purge its page cache.
//!
//! The caller connects to an abstract socket, sends a [`Purge`] as JSON, and closes its side. One
//! byte comes back once the pages are gone.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};
use serde::{Deserialize, Serialize};

/// How the name of each server's socket starts.
pub const PURGE_PREFIX: &str = "oxphp-purge-";

/// Holds the document root of a site with a cache, for the scripts that the site starts.
pub const SITE_ROOT_VARIABLE: &str = "OXPHP_SITE_ROOT";

/// The most bytes in an encoded [`Purge`].
pub const MAX_PURGE: usize = 4 << 20;

const PATIENCE: Duration = Duration::from_secs(5);

/// What a site's workers need to purge its pages.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PurgeRoute {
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
pub struct Purge {
    pub caller: Caller,
    /// None stands for the whole site.
    pub tags: Vec<Vec<u8>>,
}

impl Purge {
    /// Returns once the server has purged. With too many tags for one message, it purges the site.
    pub fn send(&mut self, address: &str) -> io::Result<()> {
        let mut message = serde_json::to_vec(self)?;
        if message.len() > MAX_PURGE {
            self.tags.clear();
            message = serde_json::to_vec(self)?;
        }
        let (family, flags) = (AddressFamily::Unix, SockFlag::SOCK_CLOEXEC);
        let mut stream = UnixStream::from(socket(family, SockType::Stream, flags, None)?);
        stream.set_read_timeout(Some(PATIENCE))?;
        // This also limits the wait for a listener that accepts nothing.
        stream.set_write_timeout(Some(PATIENCE))?;
        connect(
            stream.as_raw_fd(),
            &UnixAddr::new_abstract(address.as_bytes())?,
        )?;
        stream.write_all(&message)?;
        stream.shutdown(Shutdown::Write)?;
        stream.read_exact(&mut [0])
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
