//! Functions about the server and this process.

use php_sapi::extension::{Array, Call, Declarations, Result};

use crate::host;

fn server_info(_: &Call) -> Result<Array> {
    let mut info = Array::new();
    info.set("version", shm_proto::VERSION)?;
    info.set("worker_id", host::worker_id() as i64)?;
    info.set("request_time", php_sapi::request_time())?;
    info.set("worker_mode", crate::resident::is_worker_mode())?;
    let mut hooks = Array::new();
    for name in crate::hooks::installed().names() {
        hooks.push(name)?;
    }
    info.set("runtime_hooks", hooks)?;
    let has_snapshot = crate::snapshot::is_enabled() || crate::snapshot::preset().is_some();
    info.set("snapshot", has_snapshot)?;
    Ok(info)
}

pub(super) fn declare(api: &Declarations) {
    api.function("oxphp_superglobals_enabled(): bool", |_| {
        Ok(host::superglobals_enabled())
    });
    api.function("oxphp_worker_id(): int", |_| Ok(host::worker_id() as i64));
    api.function("oxphp_server_info(): array", server_info);
}
