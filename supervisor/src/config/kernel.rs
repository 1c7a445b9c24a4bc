//! What the server needs of the kernel.

use nix::errno::Errno;
use shm_proto::routed;

/// Every script and static file is opened with `openat2`, so without it each request would fail.
pub(super) fn probe() -> Result<(), String> {
    // An empty path needs no permission.
    match routed::open("") {
        Ok(_) | Err(Errno::ENOENT) => Ok(()),
        Err(error) => Err(format!(
            "The openat2 system call is not available ({error}). It needs Linux 5.6 or later, and \
             a seccomp profile that allows it; under systemd, RestrictSUIDSGID and DynamicUser block it"
        )),
    }
}
