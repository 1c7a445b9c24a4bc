//! Sleeps that park, and that only the request's deadline cuts short.

use php_sapi::extension::Declarations;

use crate::scheduler::sleep;

pub(super) fn declare(api: &Declarations) {
    api.function("oxphp_sleep(float $seconds): void", |call| {
        sleep(call.arg(0));
        Ok(())
    });
    api.function("oxphp_usleep(int $microseconds): void", |call| {
        sleep(call.arg::<i64>(0) as f64 / 1e6);
        Ok(())
    });
}
