//! PHP's reports of the files that it writes, by which `WATCH_PATHS` tells them from edits.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};

pub const MAX_ENCODED: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// Sent before the change is attempted.
    Upcoming,
    /// The file may change at any time until it is closed.
    Opened,
}

pub fn listen(address: &str) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(address)?)
}

pub fn report(address: &str, write: Write, path: &Path) -> io::Result<()> {
    let message = [&[write as u8], locate(path).as_os_str().as_bytes()].concat();
    let address = SocketAddr::from_abstract_name(address)?;
    UnixDatagram::unbound()?
        .send_to_addr(&message, &address)
        .map(drop)
}

pub fn decode(message: &[u8]) -> Option<(Write, PathBuf)> {
    let (&kind, path) = message.split_first()?;
    let write = *[Write::Upcoming, Write::Opened].get(usize::from(kind))?;
    Some((write, OsStr::from_bytes(path).into()))
}

/// The one spelling of a directory entry that both sides come to, whether or not it exists.
pub fn locate(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let located = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    located().unwrap_or(path)
}
