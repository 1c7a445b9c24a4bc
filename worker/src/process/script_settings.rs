//! The settings of one script, with `.user.ini` files and php.ini's sections applied.
//!
//! Only the engine knows how to read those, and doing so changes it, so a fork of the prototype does.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, alarm, fork};
use php_sapi::{Engine, RequestInfo};
use shm_proto::control::{Boot, Resident};
use shm_proto::socket::Socket;

use crate::{channel, os};

const MAX_SECONDS: u32 = 5;

/// `post_max_size`, and the name of any setting that adds a file to the script.
type Found = (u64, Option<String>);

fn read(engine: &Engine, request: &RequestInfo) -> Option<Found> {
    let (ours, theirs) = Socket::pair().ok()?;
    // SAFETY: the prototype has one thread, so the child inherits no lock that is held.
    let ForkResult::Parent { child } = (unsafe { fork() }).ok()? else {
        // The prototype waits for it, whatever the file system does.
        alarm::set(MAX_SECONDS);
        // SAFETY: this process ends without a further use of the original.
        let engine = unsafe { std::ptr::read(engine) };
        if let Ok(it) = engine.into_settings_of(request) {
            let _ = Socket::from(theirs).send(&(it.post_max_size, it.added_file), &[]);
        }
        os::exit_at_once(0)
    };
    drop(theirs);
    let _ = waitpid(child, None);
    Some(ours.receive().ok()??.0)
}

pub(crate) fn post_max_size(
    engine: &Engine,
    boot: &Boot,
    script: &[u8],
    server_name: &str,
    settings: &[u8],
) -> Option<u64> {
    let request = RequestInfo {
        script_filename: script,
        document_root: boot.document_root.as_bytes(),
        server_name: server_name.as_bytes(),
        settings,
        ..RequestInfo::default()
    };
    read(engine, &request).map(|found| found.0)
}

/// A file that is meant to run with each request, perhaps as its guard, would run once per worker.
pub(crate) fn check_bootstrap(engine: &Engine, boot: &Boot, bootstrap: &Resident) -> Result<()> {
    let found = read(engine, &channel::bootstrap_info(boot, bootstrap));
    if let (_, Some(setting)) = found.context("Cannot read the settings of the bootstrap")? {
        bail!(
            "{setting} is set, but in worker mode that file would run once for each worker and not \
             for each request. Require it in the handler or in the bootstrap, and empty the setting"
        );
    }
    Ok(())
}
