//! Hands a sensed script its request, and ends that request without tidying up for the next.

use std::cell::Cell;
use std::ffi::CStr;

use super::{STAGE, Stage, deferred_calls, sensor, server_array, start_time, stepping};
use crate::engine::{catch_bailout, global, host};
use crate::guard::guard;
use crate::request::announce;
use crate::{Bailout, RequestInfo, ffi, opcache, table};

/// With one of these on, PHP looks at the request before any script runs.
const EARLY_SETTINGS: [&str; 4] = [
    "session.auto_start",
    "zlib.output_compression",
    "output_handler",
    "mbstring.encoding_translation",
];

thread_local! {
    /// The settings with which PHP reads a request's input, as they were before the script.
    static REPORTING: Cell<(i32, u8)> = const { Cell::new((0, 0)) };
    static MEMORY_LIMIT: Cell<usize> = const { Cell::new(0) };
}

/// What keeps a script from running ahead of its request, if anything does. Ask inside a request.
pub fn obstacle() -> Option<String> {
    host();
    // SAFETY: `host` checked the thread, and nothing changes a setting meanwhile.
    unsafe {
        let is_on = |name: &&str| !matches!(table::setting(name), b"" | b"0");
        if let Some(name) = EARLY_SETTINGS.into_iter().find(is_on) {
            return Some(format!("{name} is on"));
        }
        if crate::compat::is_set(ffi::php_ini_has_per_host_config()) {
            return Some("php.ini has a [HOST=] section".into());
        }
        if let Some(name) = engine_extension() {
            return Some(format!("{name} must see each request from its start"));
        }
        // Other builds would run a whole compiled function as one step.
        if ffi::zend_vm_kind() as u32 != ffi::ZEND_VM_KIND_HYBRID && opcache::may_use_jit() {
            return Some("the JIT is on, in a PHP that GCC has not built".into());
        }
        (!ffi::ox_has_own_executor()).then(|| "an extension has replaced PHP's executor".into())
    }
}

/// A debugger, a profiler or a loader: a `zend_extension` that is at work, other than OPcache and ours.
///
/// # Safety
/// This must be the engine's thread.
unsafe fn engine_extension() -> Option<String> {
    // SAFETY: that list holds these from `data` on, for as long as the engine runs.
    unsafe {
        let first = ffi::zend_extensions.head.as_ref();
        let mut names = std::iter::successors(first, |it| it.next.as_ref()).map(|element| {
            let extension = (&raw const element.data).cast::<ffi::zend_extension>();
            CStr::from_ptr((*extension).name).to_string_lossy()
        });
        let found = names.find(|name| match &**name {
            "Zend OPcache" | "oxphp" => false,
            "Xdebug" => !crate::xdebug::modes().is_empty(),
            _ => true,
        });
        found.map(String::from)
    }
}

pub(super) unsafe fn prepare() -> Result<(), Bailout> {
    // SAFETY: the caller runs on the engine's thread, inside a request. The closure owns nothing.
    unsafe {
        let display = global!(core_globals.display_errors);
        REPORTING.set((global!(executor_globals.error_reporting), display));
        MEMORY_LIMIT.set(global!(core_globals.memory_limit) as usize);
        // A path may lead elsewhere than it did in this process's last request.
        ffi::realpath_cache_clean();
        catch_bailout(|| ffi::ox_call_when_closed(Some(end)))
    }
}

/// Gives the sensed script its request. Call it from [`super::Sensor::observed`].
pub fn deliver(request: &RequestInfo) -> Result<(), Bailout> {
    let sensor = sensor().expect("a script is being sensed");
    STAGE.set(Stage::Delivered(sensor));
    // The engine points into this until the next restore.
    let strings = Box::leak(Box::default());
    // SAFETY: sensing runs on the engine's thread. The steps follow php_request_startup(), and own
    // nothing. After a bailout the engine's request ends, whatever is left in these globals.
    unsafe {
        stepping::unhook();
        opcache::check_always(false);
        let authorization = announce(request, strings, false).authorization;
        crate::time_limit::begin();
        catch_bailout(|| {
            let swap_reporting = || {
                let (level, display) = REPORTING.get();
                REPORTING.set((
                    std::mem::replace(&mut global!(executor_globals.error_reporting), level),
                    std::mem::replace(&mut global!(core_globals.display_errors), display),
                ));
            };
            // What happens here has happened before the script's first line.
            swap_reporting();
            let memory_limit = global!(core_globals.memory_limit) as usize;
            ffi::zend_set_memory_limit(memory_limit.max(MEMORY_LIMIT.get()));
            let handler = std::mem::take(&mut global!(executor_globals.user_error_handler));
            let handling = std::mem::take(&mut global!(executor_globals.error_handling));
            let frame = std::mem::take(&mut global!(executor_globals.current_execute_data));

            let variables = ffi::ox_read_input(authorization);
            opcache::advance_clock();
            server_array::complete(variables, |key| super::is_request_key(sensor, key));
            start_time::complete();

            global!(executor_globals.current_execute_data) = frame;
            deferred_calls::complete();
            global!(executor_globals.error_handling) = handling;
            global!(executor_globals.user_error_handler) = handler;
            ffi::zend_set_memory_limit(memory_limit);
            swap_reporting();
        })
        // Otherwise the request would end without its shutdown step.
        .inspect_err(|_| global!(core_globals.modules_activated) = true)
    }
}

/// The engine has run the shutdown functions and destructors, sent the output, and closed the
/// streams. All else that it would do is to free memory, which a restore does faster.
extern "C" fn end(_: *mut ffi::zend_resource) {
    let Stage::Delivered(sensor) = STAGE.get() else {
        return;
    };
    // SAFETY: the engine calls this on its thread, and the closures own nothing.
    unsafe {
        crate::resident::close_streams();
        guard(|| ffi::sapi_deactivate_destroy());
    }
    sensor.ended()
}
