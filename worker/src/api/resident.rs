//! The two ways for a bootstrap to serve requests.

use php_sapi::extension::{Declarations, Result, Value};
use shm_proto::notice::Level;

use crate::{channel, config};

/// A request loop, which is given the handler.
pub(crate) type Serve<T> = fn(&Value) -> Result<T>;

pub(super) fn declare(api: &Declarations, serve: Serve<()>, serve_one: Serve<bool>) {
    api.function("oxphp_is_worker(): bool", |_| Ok(config::is_worker_mode()));
    api.function("oxphp_worker(callable $handler): bool", move |call| {
        if !config::is_resident() {
            let message = "oxphp_worker() does nothing outside worker mode";
            channel::log(Level::Warn, message.into());
            return Ok(false);
        }
        serve(call.arg(0)).map(|()| true)
    });
    // Libraries call this function if it exists, so it is declared only where it works.
    if config::is_resident() && !config::is_snapshot() {
        api.function(
            "frankenphp_handle_request(callable $handler): bool",
            move |call| serve_one(call.arg(0)),
        );
    }
}
