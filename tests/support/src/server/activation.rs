//! Handing a listener to the server the way systemd does.

use std::io;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;

const FIRST_PASSED_FD: RawFd = 3;

/// Wraps `server` so that it starts with `listener`, which must stay open until it is spawned.
pub(super) fn with_listener(server: &Command, listener: &TcpListener) -> Command {
    // Only the new process knows its id, which the protocol wants in the environment.
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" "$@""#])
        .arg(server.get_program())
        .args(server.get_args())
        .current_dir(server.get_current_dir().unwrap())
        .env_clear()
        .envs((server.get_envs()).filter_map(|(name, value)| Some((name, value?))));
    let fd = listener.as_raw_fd();
    // SAFETY: dup2 and fcntl are async-signal-safe, and change only the child's descriptors.
    unsafe {
        command.pre_exec(move || {
            // dup2 leaves close-on-exec set if the two numbers are equal.
            if libc::dup2(fd, FIRST_PASSED_FD) < 0
                || libc::fcntl(FIRST_PASSED_FD, libc::F_SETFD, 0) < 0
            {
                return Err(io::Error::last_os_error());
            }
            Ok(())
        });
    }
    command
}
