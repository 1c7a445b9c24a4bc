//! Functions about the server and this process.

use php_sapi::extension::{Array, Call, Declarations, Result};

use crate::features::hooks;
use crate::{channel, config};

fn server_info(_: &Call) -> Result<Array> {
    let mut info = Array::new();
    info.set("version", shm_proto::VERSION)?;
    info.set("worker_id", channel::worker_id() as i64)?;
    info.set("request_time", php_sapi::request_time())?;
    info.set("worker_mode", config::is_worker_mode())?;
    info.set("runtime_hooks", Array::list(hooks::installed().names())?)?;
    let has_snapshot = config::is_snapshot() || config::preset().is_some();
    info.set("snapshot", has_snapshot)?;
    Ok(info)
}

pub(super) fn declare(api: &Declarations) {
    api.function("oxphp_superglobals_enabled(): bool", |_| {
        Ok(channel::superglobals_enabled())
    });
    api.function(
        "oxphp_worker_id(): int",
        |_| Ok(channel::worker_id() as i64),
    );
    api.function("oxphp_server_info(): array", server_info);
}
