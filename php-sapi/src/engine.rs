//! Start-up, and the few things that every part of this crate needs.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::command_line::{Setup, ini_text};
use crate::{Host, callbacks, ffi, huge_pages, opcache_lock};

thread_local! {
    static HOST: Cell<Option<&'static dyn Host>> = const { Cell::new(None) };
}

/// Panics on any thread but the engine's, which is what makes the free functions sound.
pub(crate) fn host() -> &'static dyn Host {
    HOST.get().expect("the engine runs on another thread")
}

/// PHP's `SG()`, `PG()` and `EG()`. Using one needs `unsafe`, and is sound on the engine's thread
/// as long as no reference is held across a call into the engine.
macro_rules! global {
    ($globals:ident $(.$field:ident)+) => {
        (*::std::ptr::addr_of_mut!($crate::ffi::$globals))$(.$field)+
    };
}
pub(crate) use global;

/// The engine left a call by `longjmp`, after a fatal error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bailout;

/// Runs engine calls that may bail out.
///
/// # Safety
/// Call it on the engine's thread. While `body` is inside the engine it must own nothing that has
/// a destructor; `Copy` rules that out for its captures only.
pub(crate) unsafe fn catch_bailout<F: FnOnce() + Copy>(mut body: F) -> Result<(), Bailout> {
    // SAFETY: the caller guarantees that a jump out of `body` skips no destructor.
    let completed = unsafe { ffi::ox_try(Some(call_closure::<F>), (&raw mut body).cast()) };
    completed.then_some(()).ok_or(Bailout)
}

/// # Safety
/// `body` must point to a live `F`.
pub(crate) unsafe extern "C" fn call_closure<F: FnOnce() + Copy>(body: *mut c_void) {
    // SAFETY: as the caller guarantees.
    unsafe { (*body.cast::<F>())() }
}

/// Raises a bailout again that has been caught.
///
/// # Safety
/// The engine must have called this code, and no Rust frame since then may own anything.
pub(crate) unsafe fn bail_out() {
    // SAFETY: as the caller guarantees.
    unsafe { ffi::_zend_bailout(c"oxphp".as_ptr(), 0) }
}

/// The php.ini values that the server acts on.
pub struct Settings {
    pub php_version: &'static str,
    pub post_max_size: u64,
    pub has_host_sections: bool,
    pub opcache_force_restart_timeout: u64,
}

/// What is laid over php.ini.
pub enum IniOverrides {
    /// Each is `key=value`, with the value in ini syntax.
    OfSite(Vec<CString>),
    OfCommandLine(Setup),
}

/// The started engine. It survives `fork()`, and is never shut down.
pub struct Engine {
    pub(crate) strings: Vec<u8>,
    _this_thread_only: PhantomData<*const ()>,
}

impl Engine {
    /// Reads php.ini, loads the extensions and preloads. The cause of a failure goes to the host's log.
    ///
    /// # Safety
    /// `extension` must point to a `zend_module_entry` with a start-up function, valid for ever.
    pub unsafe fn start(
        host: &'static dyn Host,
        extension: *mut c_void,
        php_binary: CString,
        overrides: IniOverrides,
    ) -> Result<Self, Bailout> {
        let sapi = match overrides {
            IniOverrides::OfCommandLine(setup) => setup.sapi(),
            IniOverrides::OfSite(defines) => ffi::sapi_module_struct {
                ini_entries: ini_text(defines.iter().map(CString::as_c_str)),
                ..callbacks::sapi()
            },
        };
        let hooks = &callbacks::HOOKS;
        // SAFETY: the caller vouches for `extension`, and `sapi` points to nothing that is freed.
        unsafe { Self::start_as(sapi, hooks, host, extension, php_binary) }
    }

    /// # Safety
    /// As for `start`. Whatever `sapi` points to must be valid for ever as well.
    pub(crate) unsafe fn start_as(
        sapi: ffi::sapi_module_struct,
        hooks: &ffi::ox_hooks,
        host: &'static dyn Host,
        extension: *mut c_void,
        php_binary: CString,
    ) -> Result<Self, Bailout> {
        static STARTED: AtomicBool = AtomicBool::new(false);
        assert!(
            !STARTED.swap(true, Ordering::Relaxed),
            "one engine per process"
        );
        HOST.set(Some(host));
        let sapi = Box::leak(Box::new(ffi::sapi_module_struct {
            pretty_name: c"OxPHP".as_ptr().cast_mut(),
            executable_location: php_binary.into_raw(),
            php_ini_ignore_cwd: 1,
            ..sapi
        }));
        // SAFETY: this is the only start-up, on the only thread, and everything that the engine
        // keeps is leaked.
        unsafe {
            huge_pages::use_for_large_values();
            if !opcache_lock::find_file_during(|| ffi::ox_startup(sapi, extension.cast(), hooks)) {
                return Err(Bailout);
            }
            // The host changes directory with one system call instead of the engine's three, and a
            // command-line script stays where it was started.
            global!(sapi_globals.options) |= ffi::SAPI_OPTION_NO_CHDIR as i32;
        }
        Ok(Self {
            strings: Vec::new(),
            _this_thread_only: PhantomData,
        })
    }

    /// Call it in each process that has been forked to run scripts.
    pub fn after_fork(&self) {
        // SAFETY: `self` proves that this is the started engine's thread.
        unsafe { ffi::ox_after_fork() }
    }

    pub fn settings(&self) -> Settings {
        let version = CStr::from_bytes_with_nul(ffi::PHP_VERSION).map(CStr::to_str);
        // SAFETY: `self` proves that this is the started engine's thread.
        let (post_max_size, restart_timeout) = unsafe {
            let post_max_size = global!(sapi_globals.post_max_size);
            (post_max_size, ffi::ox_opcache_restart_timeout())
        };
        Settings {
            php_version: version.ok().and_then(Result::ok).unwrap_or_default(),
            // SAFETY: as above.
            has_host_sections: crate::compat::is_set(unsafe { ffi::php_ini_has_per_host_config() }),
            post_max_size: post_max_size.try_into().unwrap_or(0),
            opcache_force_restart_timeout: restart_timeout.try_into().unwrap_or(0),
        }
    }
}

/// Has the script ask for `Runtime::take_interruption` at its next step. Safe in a signal handler.
pub fn request_attention() {
    // SAFETY: it sets two flags, as the engine's own timeout handler does from any thread.
    unsafe { ffi::ox_request_attention() }
}

/// What the last script passed to `exit`, or 255 after a fatal error.
pub fn exit_status() -> i32 {
    host();
    // SAFETY: `host` checked the thread.
    unsafe { global!(executor_globals.exit_status) }
}

/// The value of an ini setting, which is empty if there is none.
pub fn setting(name: &str) -> String {
    host();
    // SAFETY: `host` checked the thread, and the value is copied at once.
    String::from_utf8_lossy(unsafe { crate::table::setting(name) }).into_owned()
}
