//! The engine's host when there is no server: this process's standard streams.

use std::ffi::OsString;
use std::io::{Write, stderr, stdout};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use php_sapi::{Flow, Host, LogEntry, Runtime, Variables};

use crate::lifecycle::Lifecycle;
use crate::modes::callbacks::AllModes;

pub(super) struct Console {
    pub(super) script_name: OsString,
    /// Empty for code that has no file.
    pub(super) script_path: OsString,
}

impl Host for Console {
    fn runtime(&self) -> &dyn Runtime {
        &Lifecycle(AllModes)
    }

    fn variables(&self, variables: &mut Variables) {
        let (name, path) = (self.script_name.as_bytes(), self.script_path.as_bytes());
        for (key, value) in [
            ("PHP_SELF", name),
            ("SCRIPT_NAME", name),
            ("SCRIPT_FILENAME", path),
            ("PATH_TRANSLATED", path),
            ("DOCUMENT_ROOT", b""),
        ] {
            variables.add(key.bytes(), value);
        }
    }

    /// Unbuffered, so that `echo` keeps its order with `STDOUT` and with child processes.
    fn write(&self, mut data: &[u8]) -> Flow {
        let stdout = stdout();
        while !data.is_empty() {
            match nix::unistd::write(&stdout, data) {
                Ok(written) => data = &data[written..],
                Err(Errno::EINTR) => {}
                // The script, or another process on the same pipe, has made it non-blocking.
                Err(Errno::EAGAIN) => {
                    let writable = PollFd::new(stdout.as_fd(), PollFlags::POLLOUT);
                    let _ = poll(&mut [writable], PollTimeout::NONE);
                }
                Err(_) => return Flow::ClientGone,
            }
        }
        Flow::Continue
    }

    fn log(&self, entry: LogEntry) {
        let _ = stderr().write_all(&[entry.message, b"\n"].concat());
    }
}
