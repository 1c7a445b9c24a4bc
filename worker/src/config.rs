//! The supervisor's settings, and the mode that they select for this process.

use std::cell::Cell;
use std::ffi::CString;
use std::sync::OnceLock;

use shm_proto::control::{Boot, Hooks, Resident, Snapshot};
use shm_proto::script::SITE_INI_VARIABLE;

static BOOT: OnceLock<Boot> = OnceLock::new();
pub(crate) static SCRIPT_HOOKS: OnceLock<Hooks> = OnceLock::new();

thread_local! {
    static IS_ASYNC_PROCESS: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn set_boot(boot: Boot) -> &'static Boot {
    BOOT.get_or_init(|| boot)
}

/// `None` on the command line.
pub(crate) fn boot() -> Option<&'static Boot> {
    BOOT.get()
}

/// `None` on the command line, and in the async processes of a script there.
pub(crate) fn server() -> Option<&'static Boot> {
    boot().filter(|boot| boot.tasks.iter().all(|it| it.options.is_none()))
}

pub(crate) fn hooks() -> Hooks {
    (boot().map(|boot| boot.hooks)).unwrap_or_else(|| *SCRIPT_HOOKS.get_or_init(Hooks::default))
}

pub(crate) fn become_async_process() {
    IS_ASYNC_PROCESS.set(true);
}

pub(crate) fn is_async_process() -> bool {
    IS_ASYNC_PROCESS.get()
}

/// The server's mode, whatever this process does.
pub(crate) fn is_worker_mode() -> bool {
    boot().is_some_and(|boot| boot.resident.is_some())
}

/// `None` unless this process is a resident worker or an async process. A preset's requests are
/// classic ones.
pub(crate) fn resident() -> Option<&'static Resident> {
    match is_async_process() {
        true => Some(&boot()?.tasks.as_ref()?.resident),
        false => boot()?.resident.as_ref().filter(|_| preset().is_none()),
    }
}

pub(crate) fn is_resident() -> bool {
    resident().is_some()
}

/// `None` unless a user's own bootstrap runs in snapshot mode.
pub(crate) fn snapshot() -> Option<Snapshot> {
    resident()?.snapshot
}

pub(crate) fn is_snapshot() -> bool {
    snapshot().is_some()
}

/// `None` unless this process serves an application through a preset.
pub(crate) fn preset() -> Option<Snapshot> {
    let resident = boot()?.resident.as_ref()?;
    (resident.snapshot).filter(|_| resident.preset.is_some() && !is_async_process())
}

/// False on the command line.
pub(crate) fn is_wordpress() -> bool {
    boot().is_some_and(|boot| boot.is_wordpress)
}

/// The site's own php.ini values.
pub(crate) fn site_defines() -> Vec<CString> {
    let text = std::env::var(SITE_INI_VARIABLE).unwrap_or_default();
    text.lines().flat_map(CString::new).collect()
}
