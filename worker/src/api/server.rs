//! Functions about the server and this process.

use std::time::Duration;

use ext_php_rs::boxed::ZBox;
use ext_php_rs::prelude::*;
use ext_php_rs::types::{ZendCallable, ZendHashTable};
use shm_proto::notice::Level;

use super::arguments::{Float, Int};
use crate::host::{self, with_exchange};

#[php_function]
fn oxphp_superglobals_enabled() -> bool {
    host::superglobals_enabled()
}

fn worker_id() -> i64 {
    with_exchange(|exchange| exchange.worker_id as i64).unwrap_or(0)
}

#[php_function]
fn oxphp_worker_id() -> i64 {
    worker_id()
}

#[php_function]
fn oxphp_server_info() -> PhpResult<ZBox<ZendHashTable>> {
    let mut info = ZendHashTable::new();
    info.insert("version", shm_proto::VERSION)?;
    info.insert("worker_id", worker_id())?;
    info.insert("request_time", php_sapi::request_time())?;
    info.insert("worker_mode", false)?;
    info.insert("runtime_hooks", ZendHashTable::new())?;
    Ok(info)
}

#[php_function]
fn oxphp_is_worker() -> bool {
    false
}

#[php_function]
fn oxphp_worker(handler: ZendCallable) -> bool {
    drop(handler);
    let message = "oxphp_worker() does nothing outside worker mode";
    host::log(Level::Warn, message.into());
    false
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

#[php_function]
fn oxphp_sleep(seconds: Float<1>) {
    sleep(seconds.0);
}

#[php_function]
fn oxphp_usleep(microseconds: Int<1>) {
    sleep(microseconds.0 as f64 / 1e6);
}

pub(super) fn register(module: ModuleBuilder) -> ModuleBuilder {
    module
        .function(wrap_function!(oxphp_superglobals_enabled))
        .function(wrap_function!(oxphp_worker_id))
        .function(wrap_function!(oxphp_server_info))
        .function(wrap_function!(oxphp_is_worker))
        .function(wrap_function!(oxphp_worker))
        .function(wrap_function!(oxphp_sleep))
        .function(wrap_function!(oxphp_usleep))
}
