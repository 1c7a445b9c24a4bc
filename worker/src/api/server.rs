//! Functions about the server and this process.

use std::time::Duration;

use php_sapi::extension::{Array, Call, Declarations, Result};
use shm_proto::notice::Level;

use crate::host::{self, with_exchange};

fn worker_id() -> i64 {
    with_exchange(|exchange| exchange.worker_id as i64).unwrap_or(0)
}

fn server_info(_: &Call) -> Result<Array> {
    let mut info = Array::new();
    info.set("version", shm_proto::VERSION)?;
    info.set("worker_id", worker_id())?;
    info.set("request_time", php_sapi::request_time())?;
    info.set("worker_mode", false)?;
    info.set("runtime_hooks", Array::new())?;
    Ok(info)
}

/// Unlike PHP's own sleeps, only the request's deadline cuts this one short.
fn sleep(seconds: f64) {
    if seconds.is_nan() || seconds <= 0.0 {
        return;
    }
    let total = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    let start = std::time::Instant::now();
    while let Some(left) = total.checked_sub(start.elapsed())
        && with_exchange(|exchange| exchange.interruption())
            .flatten()
            .is_none()
    {
        let left = left.min(Duration::from_secs(3600)).into();
        let _ = nix::poll::ppoll(&mut [], Some(left), None);
    }
}

pub(super) fn declare(api: &Declarations) {
    api.function("oxphp_superglobals_enabled(): bool", |_| {
        Ok(host::superglobals_enabled())
    });
    api.function("oxphp_worker_id(): int", |_| Ok(worker_id()));
    api.function("oxphp_server_info(): array", server_info);
    api.function("oxphp_is_worker(): bool", |_| Ok(false));
    api.function("oxphp_worker(callable $handler): bool", |_| {
        let message = "oxphp_worker() does nothing outside worker mode";
        host::log(Level::Warn, message.into());
        Ok(false)
    });
    api.function("oxphp_sleep(float $seconds): void", |call| {
        sleep(call.arg(0));
        Ok(())
    });
    api.function("oxphp_usleep(int $microseconds): void", |call| {
        sleep(call.arg::<i64>(0) as f64 / 1e6);
        Ok(())
    });
}
