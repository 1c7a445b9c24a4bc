//! Handing a listener to the server the way systemd does.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;

const FIRST_PASSED_FD: RawFd = 3;

/// Wraps `server` so that it starts with `sockets`, which must stay open until it is spawned.
pub(super) fn with_sockets(server: &Command, sockets: &[BorrowedFd]) -> Command {
    // Only the new process knows its id, which the protocol wants in the environment.
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", r#"LISTEN_PID=$$ exec "$0" "$@""#])
        .arg(server.get_program())
        .args(server.get_args())
        .current_dir(server.get_current_dir().unwrap())
        .env_clear()
        .envs((server.get_envs()).filter_map(|(name, value)| Some((name, value?))));
    command.env("LISTEN_FDS", sockets.len().to_string());
    let mut fds: Vec<_> = sockets.iter().map(AsRawFd::as_raw_fd).collect();
    // SAFETY: dup2 and fcntl are async-signal-safe, and change only the child's descriptors.
    unsafe {
        command.pre_exec(move || {
            // First out of the way, since one may have the number that another is to get.
            let beyond = FIRST_PASSED_FD + fds.len() as RawFd;
            for fd in &mut fds {
                *fd = libc::fcntl(*fd, libc::F_DUPFD_CLOEXEC, beyond);
            }
            for (fd, place) in fds.iter().zip(FIRST_PASSED_FD..) {
                if libc::dup2(*fd, place) < 0 {
                    return Err(io::Error::last_os_error());
                }
            }
            Ok(())
        });
    }
    command
}
