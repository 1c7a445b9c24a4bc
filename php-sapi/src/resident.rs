//! A request inside an engine that outlives it: the parts of PHP's request start-up and shutdown
//! that do not touch the application's classes, objects and connections.

use std::cell::Cell;

use crate::compat::Module;
use crate::engine::{global, host};
use crate::extension::Value;
use crate::guard::{Ending, guard};
use crate::request::{CURRENT, Current, announce};
use crate::state::{self, ErrorHandlers, Part, Pgsql, SessionState, Streams, Superglobals};
use crate::{RequestInfo, ffi, fiber};

/// Those that keep state for one request, all of which is among the state's fields.
fn extensions() -> impl Iterator<Item = Module> {
    EXTENSIONS.with(|found| *found).into_iter().flatten()
}

/// A request whose state is in the engine, or has been taken out of it for a while. Its methods
/// must be called while it is in, and return the worst ending so far.
pub struct Request {
    /// The engine points into this.
    strings: Vec<u8>,
    ending: Ending,
    _this_thread_only: std::marker::PhantomData<*const ()>,
}

thread_local! {
    static SPARE_STRINGS: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static EXTENSIONS: [Option<Module>; 3] = ["session", "filter", "zlib"].map(Module::find);
}

impl Request {
    /// Reads the request's input. If that fails, the handler is not called.
    ///
    /// # Safety
    /// The engine must be blank and contain fatal errors.
    pub unsafe fn begin(info: &RequestInfo, is_alone: bool) -> Self {
        host();
        let mut request = Self {
            strings: SPARE_STRINGS.take(),
            ending: Ending::Returned,
            _this_thread_only: std::marker::PhantomData,
        };
        // SAFETY: `host` checked the thread, and `strings` lives until `end`. The steps follow
        // php_request_startup(), and own nothing.
        unsafe {
            let authorization = announce(info, &mut request.strings, false).authorization;
            global!(executor_globals.error_reporting) = state::baseline_error_reporting();
            crate::time_limit::begin();
            state::enforce_memory_limit();
            ffi::php_output_activate();
            // Recording an upload's progress takes the session's lock, which a parked request
            // could hold and not give back here.
            let records_progress = (state::session_globals().filter(|_| !is_alone))
                .map(|session| &raw mut (*session).rfc1867_enabled)
                .map(|flag| (flag, flag.replace(false)));
            fiber::without_switching(|| {
                request.step(|| {
                    global!(core_globals.during_request_startup) = true;
                    ffi::php_clear_stat_cache(false, std::ptr::null(), 0);
                    SessionState::install_save_handler();
                    Streams::install();
                    Pgsql::install();
                    ffi::php_handle_auth_data(authorization);
                    ffi::sapi_activate();
                    crate::opcache::advance_clock();
                    ffi::ox_start_output();
                    // Sessions record an upload's progress only while this is off.
                    global!(core_globals.modules_activated) = false;
                    Superglobals::build();
                    extensions().for_each(|extension| extension.begin_request());
                });
                global!(core_globals.modules_activated) = true;
                records_progress.inspect(|&(flag, before)| *flag = before);
                // Last, since a warning about the input is not for the application's handler.
                request.step(|| ErrorHandlers::install());
            });
            global!(core_globals.during_request_startup) = false;
        }
        request
    }

    /// After a fatal error, what is left of the request runs without parking.
    ///
    /// # Safety
    /// As for `guard`.
    unsafe fn step(&mut self, body: impl FnOnce() + Copy) -> Ending {
        // SAFETY: as the caller guarantees.
        let run = || unsafe { guard(body) };
        self.note(match self.ending {
            Ending::BailedOut => fiber::without_switching(run),
            _ => run(),
        })
    }

    /// Adds the ending of other code that ran for this request.
    pub fn note(&mut self, ending: Ending) -> Ending {
        self.ending = self.ending.max(ending);
        self.ending
    }

    pub fn handle(&mut self, handler: &Value) -> Ending {
        if self.ending != Ending::Returned {
            return self.ending;
        }
        // SAFETY: `self` cannot leave the engine's thread, and the closure owns nothing.
        unsafe {
            self.step(|| {
                ffi::ox_invoke(handler.as_ptr(), std::ptr::null_mut(), 0);
                ffi::ox_call_exception_handler();
            })
        }
    }

    pub fn run_shutdown_functions(&mut self) -> Ending {
        CURRENT.set(Current {
            in_shutdown: true,
            ..CURRENT.get()
        });
        // SAFETY: `self` cannot leave the engine's thread, and the closure owns nothing.
        unsafe {
            if global!(basic_globals.user_shutdown_function_names).is_null() {
                return self.ending;
            }
            self.step(|| ffi::php_call_shutdown_functions());
            self.step(|| ffi::php_free_shutdown_functions())
        }
    }

    /// Whether the script was unwound because its client had left.
    pub fn lost_its_client(&self) -> bool {
        CURRENT.get().lost_client
    }

    /// Runs the destructors of the objects made since [`crate::snapshot::pin_boot`]. As in PHP's
    /// own shutdown, none runs after a fatal error or after one of them has failed.
    pub fn destruct_own_objects(&mut self) -> Ending {
        let run = self.ending != Ending::BailedOut;
        // SAFETY: `self` cannot leave the engine's thread, and the closures own nothing.
        unsafe {
            fiber::without_switching(|| self.step(|| ffi::ox_destruct_request(run)));
            self.step(|| ffi::ox_destruct_request(false))
        }
    }

    /// Ends the request for the world outside: closes its streams and connections,
    /// and removes its uploads. Memory is left as it falls.
    ///
    /// # Safety
    /// No PHP code may run until a snapshot taken after `pin_boot` has been restored.
    pub unsafe fn end_for_restore(mut self) {
        // SAFETY: `self` cannot leave the engine's thread. The steps follow
        // php_request_shutdown(), and own nothing.
        fiber::without_switching(|| unsafe {
            self.step(|| ffi::php_output_deactivate());
            close_streams();
            self.step(|| ffi::sapi_deactivate_destroy());
        });
    }

    /// Closes the output buffers, and has the headers sent.
    pub fn complete_response(&mut self) -> Ending {
        // SAFETY: `self` cannot leave the engine's thread, and the closure owns nothing.
        unsafe {
            self.step(|| {
                ffi::php_output_end_all();
                ffi::php_header();
            })
        }
    }

    /// Writes the session. Call it once, before `end`.
    pub fn end_extensions(&mut self) -> Ending {
        // SAFETY: `self` cannot leave the engine's thread, and the closure owns nothing.
        unsafe { self.step(|| extensions().for_each(|extension| extension.end_request())) }
    }

    /// Leaves the engine blank. With `keep_input`, the superglobals are
    /// kept for [`show_last_input`]. `last` runs when no more destructors will.
    ///
    /// # Safety
    /// No PHP code may run until the engine is filled again.
    pub unsafe fn end(mut self, keep_input: bool, last: fn(Ending) -> Ending) -> Ending {
        // SAFETY: `self` cannot leave the engine's thread. The steps follow
        // php_request_shutdown(), and own nothing.
        unsafe {
            self.step(|| Pgsql::collect());
            // One that was cut short may have left a temporary handler behind.
            if self.ending != Ending::BailedOut {
                self.step(|| ErrorHandlers::commit());
            }
            let release_values = || {
                Superglobals::release(keep_input);
                ffi::ox_release_request_fields();
                ffi::php_free_shutdown_functions();
                ErrorHandlers::release();
                Streams::reset();
                ffi::ox_close_request_body();
                ffi::php_output_deactivate();
                Pgsql::reset();
            };
            // Each attempt gets past the destructor that failed in the last.
            for _ in 0..MAX_FAILED_DESTRUCTORS {
                let ending = fiber::without_switching(|| guard(release_values));
                self.note(ending);
                if ending != Ending::BailedOut {
                    break;
                }
            }
            self.note(fiber::without_switching(|| last(self.ending)));
            state::reset();
        }
        SPARE_STRINGS.set(self.strings);
        self.ending
    }
}

const MAX_FAILED_DESTRUCTORS: usize = 16;

/// Closes the streams and connections of a request that a restore will follow.
///
/// # Safety
/// This must be the engine's thread.
pub(crate) unsafe fn close_streams() {
    // Each attempt gets past the stream that failed in the last.
    for _ in 0..MAX_FAILED_DESTRUCTORS {
        // SAFETY: as the caller guarantees, and the closure owns nothing.
        if unsafe { guard(|| ffi::ox_close_request()) } != Ending::BailedOut {
            break;
        }
    }
}

/// Gives the bootstrap's code the superglobals that the last request kept.
///
/// # Safety
/// The bootstrap's state must be in the engine.
pub unsafe fn show_last_input() {
    host();
    // SAFETY: `host` checked the thread, and the closure owns nothing.
    unsafe { guard(|| Superglobals::show_kept()) };
}
