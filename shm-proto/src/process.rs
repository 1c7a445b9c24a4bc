//! What both executables ask the kernel about their processes.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub use procfs::process::ProcState;
use procfs::process::Process;

/// Reaps one child of this process, waiting for it if `block`. nix's `waitpid` would lose a child
/// that a real-time signal has killed.
pub fn reap_child(block: bool) -> Option<(i32, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` is writable.
    let pid =
        unsafe { nix::libc::waitpid(-1, &mut status, if block { 0 } else { nix::libc::WNOHANG }) };
    (pid > 0).then(|| (pid, ExitStatus::from_raw(status)))
}

pub fn resident_bytes(pid: u32) -> Option<u64> {
    let sizes = Process::new(pid as i32).ok()?.statm().ok()?;
    Some(sizes.resident * procfs::page_size())
}

/// `None` once it has gone.
pub fn state(pid: i32) -> Option<ProcState> {
    Process::new(pid).ok()?.stat().ok()?.state().ok()
}
