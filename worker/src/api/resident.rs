//! The two ways for a bootstrap to serve requests.

use php_sapi::extension::Declarations;
use shm_proto::notice::Level;

use crate::{host, resident};

pub(super) fn declare(api: &Declarations) {
    resident::octane::watch_boot(api);
    api.function(
        "oxphp_is_worker(): bool",
        |_| Ok(resident::is_worker_mode()),
    );
    api.function("oxphp_worker(callable $handler): bool", |call| {
        if !resident::is_enabled() {
            let message = "oxphp_worker() does nothing outside worker mode";
            host::log(Level::Warn, message.into());
            return Ok(false);
        }
        resident::serve(call.arg(0)).map(|()| true)
    });
    // Libraries take its existence to mean that they may call it.
    if resident::is_enabled() && !crate::snapshot::is_enabled() {
        api.function(
            "frankenphp_handle_request(callable $handler): bool",
            |call| resident::serve_one(call.arg(0)),
        );
    }
}
