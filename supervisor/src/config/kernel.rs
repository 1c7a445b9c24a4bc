//! What the server needs of the kernel.

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

/// Every script and static file is opened with `openat2`, so without it each request would fail.
pub(super) fn probe() -> Result<(), String> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    openat2(AT_FDCWD, "/", how).map(drop).map_err(|error| {
        format!(
            "The openat2 system call is not available ({error}). It needs Linux 5.6 or later, and \
             a seccomp profile that allows it; under systemd, RestrictSUIDSGID and DynamicUser block it"
        )
    })
}
