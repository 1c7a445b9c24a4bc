//! One request with fresh engine state, from start-up to shutdown.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char};
use std::ptr::{NonNull, null_mut};

use nix::errno::Errno;

use crate::engine::{catch_bailout, global, host};
use crate::extension::Value;
use crate::ffi::FramePtr;
use crate::guard::Ending;
use crate::{Bailout, Engine, ffi};

/// What the engine needs to know before it asks the host for anything.
#[derive(Default)]
pub struct RequestInfo<'a> {
    pub method: &'a [u8],
    pub query: &'a [u8],
    pub script_name: &'a [u8],
    pub path_info: &'a [u8],
    /// Its directory decides which `.user.ini` files apply.
    pub script_filename: &'a [u8],
    /// The file that runs, which [`crate::Host::open_script`] opens.
    pub script_real_path: &'a [u8],
    pub document_root: &'a [u8],
    pub server_name: &'a [u8],
    pub content_type: &'a [u8],
    pub content_length: u64,
    pub cookies: &'a [u8],
    pub authorization: &'a [u8],
    /// What the response starts with. 0 means 200.
    pub status: u16,
    /// Names and values in turn, each ended by NUL. They have the powers of `.user.ini`.
    pub settings: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ran,
    /// The script could not be opened, and did not run.
    ScriptUnavailable(Errno),
    /// The request failed before its script. The engine is unusable, and the process must end.
    StartupFailed,
}

pub struct ScriptSettings {
    /// 0 means no limit.
    pub post_max_size: u64,
    /// The name of a setting that has another file run before or after the script.
    pub added_file: Option<&'static str>,
}

/// `$_SERVER` entries, kept as C strings for the engine.
#[derive(Default)]
pub struct Variables {
    text: Vec<u8>,
    /// Where each name starts, and each value starts and ends.
    entries: Vec<(usize, usize, usize)>,
    filled: bool,
}

impl Variables {
    pub fn add(&mut self, name: impl IntoIterator<Item = u8>, value: &[u8]) {
        let name_start = self.text.len();
        self.text.extend(name);
        self.text.push(0);
        let value_start = append_c_string(&mut self.text, value);
        (self.entries).push((name_start, value_start, value_start + value.len()));
    }

    /// The pointers stay valid until another request runs.
    pub(crate) fn get(&mut self, index: usize) -> Option<ffi::ox_variable> {
        if !std::mem::replace(&mut self.filled, true) {
            host().variables(self);
        }
        let &(name, value, end) = self.entries.get(index)?;
        let text = self.text.as_mut_ptr().cast::<c_char>();
        Some(ffi::ox_variable {
            name: text.wrapping_add(name),
            value: text.wrapping_add(value),
            value_len: end - value,
        })
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
        self.filled = false;
    }
}

fn append_c_string(text: &mut Vec<u8>, value: &[u8]) -> usize {
    let start = text.len();
    text.extend_from_slice(value);
    text.push(0);
    start
}

/// Per-request state that the callbacks share with `run`, beyond the engine's own.
#[derive(Clone, Copy)]
pub(crate) struct Current {
    pub(crate) cookies: *mut c_char,
    pub(crate) document_root: *const c_char,
    pub(crate) server_name: *const c_char,
    pub(crate) open_error: Option<Errno>,
    /// Writes and flushes since the client was found gone.
    pub(crate) unheard_flushes: u32,
    /// One of those has ended the script.
    pub(crate) lost_client: bool,
    /// False for a request of a resident worker, which the engine does not know as one.
    pub(crate) fresh_engine: bool,
    /// Such a request has reached its shutdown functions.
    pub(crate) in_shutdown: bool,
}

impl Current {
    pub(crate) const NONE: Self = Self {
        cookies: null_mut(),
        document_root: null_mut(),
        server_name: null_mut(),
        open_error: None,
        unheard_flushes: 0,
        lost_client: false,
        fresh_engine: false,
        in_shutdown: false,
    };
}

thread_local! {
    pub(crate) static CURRENT: Cell<Current> = const { Cell::new(Current::NONE) };
    pub(crate) static VARIABLES: RefCell<Variables> = RefCell::default();
}

pub fn directory_of(file: &[u8]) -> &[u8] {
    let slash = file.iter().rposition(|&byte| byte == b'/');
    &file[..slash.map_or(0, |slash| slash + 1)]
}

/// C strings of the request that `announce` has told the engine about.
#[derive(Clone, Copy)]
pub(crate) struct Announced {
    pub(crate) authorization: *const c_char,
    script_real_path: *const c_char,
}

/// Tells the engine which request is about to start.
///
/// # Safety
/// Call it on the engine's thread, with no request in its globals. `strings` must stay untouched
/// until the request has ended.
pub(crate) unsafe fn announce(
    request: &RequestInfo,
    strings: &mut Vec<u8>,
    fresh_engine: bool,
) -> Announced {
    VARIABLES.with_borrow_mut(Variables::clear);
    strings.clear();
    // As under Apache. Phar finds the path within an archive here, unless it knows the SAPI's name.
    strings.extend_from_slice(request.script_name);
    append_c_string(strings, request.path_info);
    let mut append = |value| append_c_string(strings, value);
    let method = append(request.method);
    let query = append(request.query);
    let script_filename = append(request.script_filename);
    let script_real_path = append(request.script_real_path);
    let document_root = append(request.document_root);
    let server_name = append(request.server_name);
    let content_type = append(request.content_type);
    let cookies = append(request.cookies);
    let authorization = append(request.authorization);
    // The pointers are taken last, since appending may move the text.
    let start = strings.as_mut_ptr().cast::<c_char>();
    let at = |offset| start.wrapping_add(offset);
    CURRENT.set(Current {
        cookies: at(cookies),
        document_root: at(document_root),
        server_name: at(server_name),
        fresh_engine,
        ..Current::NONE
    });
    // SAFETY: plain writes on the engine's thread, of pointers that the caller keeps valid.
    unsafe {
        let info = &mut global!(sapi_globals.request_info);
        info.request_method = at(method);
        info.query_string = at(query);
        info.request_uri = start;
        info.path_translated = at(script_filename);
        info.content_type = at(content_type);
        info.content_length = request.content_length.try_into().unwrap_or(i64::MAX);
        global!(sapi_globals.sapi_headers.http_response_code) = request.status.max(200).into();
        // The engine only asks whether this is null.
        global!(sapi_globals.server_context) = NonNull::dangling().as_ptr();
    }
    Announced {
        authorization: at(authorization),
        script_real_path: at(script_real_path),
    }
}

/// `execute` returns whether the script ran to its end. A fatal error has been reported by then.
///
/// # Safety
/// As for `catch_bailout`.
pub(crate) unsafe fn run_script(execute: impl FnOnce() -> bool + Copy) {
    let mut returned = false;
    let target = &raw mut returned;
    // SAFETY: as the caller guarantees.
    let bailed_out = unsafe {
        let _ = catch_bailout(|| *target = execute());
        global!(compiler_globals.unclean_shutdown) || ffi::ox_out_of_memory()
    };
    host().runtime().script_ended(match returned {
        _ if bailed_out => Ending::BailedOut,
        true => Ending::Returned,
        false => Ending::Exited,
    });
}

/// Has the host told once more that the script has ended, after the shutdown functions so far.
pub fn repeat_script_end() -> crate::extension::Result<()> {
    extern "C" fn tell(_: FramePtr, _: *mut ffi::zval) {
        host().runtime().script_ended(Ending::Returned);
    }
    // SAFETY: it fills the zval, and the closure owns nothing.
    let callback = unsafe { Value::made_by(|out| ffi::ox_native_closure(out, Some(tell))) }?;
    let register = Value::string("register_shutdown_function")?;
    register.call(&[callback]).map(drop)
}

impl Engine {
    /// Runs one request. `before_script` is called inside it, once its input has been parsed.
    pub fn run(&mut self, request: &RequestInfo, before_script: impl FnOnce()) -> Outcome {
        self.run_code(request, before_script, None)
    }

    /// As `run`. If there is `code`, it runs in place of the script.
    pub fn run_code(
        &mut self,
        request: &RequestInfo,
        before_script: impl FnOnce(),
        code: Option<&CStr>,
    ) -> Outcome {
        // SAFETY: `run_with` calls it inside a request, with a C string.
        self.run_with(request, before_script, |path| unsafe {
            let Some(code) = code else {
                return ffi::ox_execute(path);
            };
            ffi::zend_eval_string_ex(code.as_ptr(), null_mut(), c"bootstrap".as_ptr(), true) == 0
        })
    }

    /// The settings that this request's script would start with. No extension hears of a request,
    /// and the engine is left unfit for one.
    pub fn into_settings_of(mut self, request: &RequestInfo) -> Result<ScriptSettings, Bailout> {
        // SAFETY: `self` proves that this is the engine's thread and that no request runs. The steps
        // are the first of php_request_startup(), and own nothing.
        unsafe {
            announce(request, &mut self.strings, true);
            crate::user_ini::apply_early(request.settings)?;
            catch_bailout(|| {
                ffi::zend_interned_strings_activate();
                ffi::php_output_activate();
                ffi::zend_activate();
            })?;
            crate::user_ini::apply()?;
            let is_set = |name: &&str| !crate::table::setting(name).is_empty();
            Ok(ScriptSettings {
                post_max_size: global!(sapi_globals.post_max_size).try_into().unwrap_or(0),
                added_file: ["auto_prepend_file", "auto_append_file"]
                    .into_iter()
                    .find(is_set),
            })
        }
    }

    /// Those that earlier requests have left open for later ones.
    pub fn close_persistent_connections(&mut self) {
        // SAFETY: `&mut self` proves that this is the engine's thread and that no request runs. The
        // engine's own shutdown closes them in this state too.
        unsafe {
            let list = &raw mut global!(executor_globals.persistent_list);
            let _ = catch_bailout(|| ffi::zend_hash_clean(list));
        }
    }

    /// `execute` is given the script's path, and returns whether it ran to its end. It may bail out.
    pub(crate) fn run_with(
        &mut self,
        request: &RequestInfo,
        before_script: impl FnOnce(),
        execute: impl FnOnce(*const c_char) -> bool + Copy,
    ) -> Outcome {
        // SAFETY: `&mut self` proves that this is the engine's thread and that no request runs.
        // `self.strings` stays untouched until the engine has been made to forget them below.
        unsafe {
            let texts = announce(request, &mut self.strings, true);
            // With no limit in php.ini, the engine would never mention one.
            crate::time_limit::restart(0);
            let authorize = || _ = ffi::php_handle_auth_data(texts.authorization);
            let prepared =
                catch_bailout(authorize).and(crate::user_ini::apply_early(request.settings));
            if prepared.is_err() || !ffi::ox_request_startup() {
                return Outcome::StartupFailed;
            }
            // With OPcache off in `.user.ini`, nothing else would let go until this request ends.
            if crate::table::setting("opcache.enable") != b"1" {
                crate::opcache_lock::release();
            }
            before_script();
            run_script(|| execute(texts.script_real_path));
            let _ = catch_bailout(|| ffi::php_request_shutdown(null_mut()));

            global!(sapi_globals.server_context) = null_mut();
            global!(sapi_globals.request_info) = Default::default();
        }
        let open_error = CURRENT.replace(Current::NONE).open_error;
        open_error.map_or(Outcome::Ran, Outcome::ScriptUnavailable)
    }
}

/// When this process took the request, in Unix seconds. It is `REQUEST_TIME_FLOAT`.
pub fn request_time() -> f64 {
    host();
    // SAFETY: `host` checked the thread, and the call cannot bail out.
    unsafe { ffi::sapi_get_request_time() }
}
