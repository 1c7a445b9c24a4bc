//! Tells the descriptors that a snapshot can hold from those with a conversation behind them.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};

use nix::fcntl::OFlag;
use nix::sys::socket::{
    SockType, SockaddrStorage, UnixAddr, getpeername, getsockname, getsockopt, sockopt,
};

/// Names what `file` is, if it cannot be rolled back. `flags` are those it was opened with.
pub(super) fn describe(file: &File, flags: OFlag) -> Option<String> {
    let metadata = file.metadata().ok()?;
    let kind = metadata.file_type();
    let target =
        std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or_default();
    let target = target.display();
    if is_standard_stream(file) || kind.is_dir() || kind.is_char_device() {
        None
    } else if kind.is_socket() {
        (!is_log_socket(file) && !is_debuggers(file)).then(|| describe_socket(file))
    } else if kind.is_fifo() {
        Some(format!("a pipe ({target})"))
    } else if kind.is_file() && !target.to_string().starts_with("anon_inode:") {
        let mut header = [0; 16];
        // SQLite writes no header until it has something to store. PHP sets no O_CLOEXEC by itself.
        let is_database = match file.read_exact_at(&mut header, 0) {
            Ok(()) => &header == b"SQLite format 3\0",
            Err(_) => {
                let telling = OFlag::O_ACCMODE | OFlag::O_CLOEXEC | OFlag::O_APPEND;
                metadata.size() == 0 && flags & telling == OFlag::O_RDWR | OFlag::O_CLOEXEC
            }
        };
        is_database.then(|| format!("the SQLite database {target}"))
    } else {
        Some(target.to_string())
    }
}

/// Standard output or error, or a duplicate of either.
pub(super) fn is_standard_stream(file: &File) -> bool {
    let identity = |fd| nix::sys::stat::fstat(fd).map(|status| (status.st_dev, status.st_ino));
    let (stdout, stderr) = (std::io::stdout(), std::io::stderr());
    [stdout.as_fd(), stderr.as_fd()]
        .into_iter()
        .any(|stream| identity(stream) == identity(file.as_fd()))
}

/// Syslog's socket, or another on which no answer can come: a datagram socket with no address.
fn is_log_socket(socket: &File) -> bool {
    let fd = socket.as_raw_fd();
    let (Ok(own), Ok(peer)) = (getsockname::<UnixAddr>(fd), getpeername::<UnixAddr>(fd)) else {
        return false;
    };
    let one_way =
        getsockopt(socket, sockopt::SockType) == Ok(SockType::Datagram) && own.is_unnamed();
    peer.path()
        .is_some_and(|path| one_way || path == std::path::Path::new("/dev/log"))
}

/// Xdebug listens for commands from 3.3 on, and ends each conversation before the script goes on.
fn is_debuggers(socket: &File) -> bool {
    getsockname::<UnixAddr>(socket.as_raw_fd())
        .is_ok_and(|own| (own.as_abstract()).is_some_and(|name| name.starts_with(b"xdebug-ctrl.")))
}

fn describe_socket(socket: &File) -> String {
    let fd = socket.as_raw_fd();
    match (
        getpeername::<SockaddrStorage>(fd),
        getsockname::<SockaddrStorage>(fd),
    ) {
        (Ok(peer), _) if peer.as_unix_addr().is_some_and(UnixAddr::is_unnamed) => {
            "a socket pair (a cURL multi handle has one)".into()
        }
        (Ok(peer), _) => format!("a connection to {peer}"),
        (_, Ok(own)) => format!("a socket on {own}"),
        _ => "a socket".into(),
    }
}
