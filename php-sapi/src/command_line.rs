//! The engine as PHP's `cli` SAPI: one script, then the end of the process.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::ptr::{NonNull, null_mut};
use std::slice;

use crate::engine::{catch_bailout, global, host};
use crate::request::run_script;
use crate::{Engine, Flow, Host, callbacks, ffi};

/// PHP's exit code after a fatal error.
const FATAL: c_int = 255;

/// Comes last among the overrides, so it is missing if one of them broke the ini parser.
const END_OF_OVERRIDES: &CStr = c"oxphp.command_line";

/// These beat php.ini, whose values suit web requests. Only `defines` beat them.
const FIXED_INI: [&CStr; 5] = [
    c"html_errors=0",
    c"implicit_flush=1",
    c"max_execution_time=0",
    c"max_input_time=-1",
    c"output_buffering=0",
];

pub struct Setup {
    /// Like `defines`, but they count as part of php.ini.
    pub site_defines: Vec<CString>,
    /// `key` or `key=value`, with the value in ini syntax.
    pub defines: Vec<CString>,
    pub ini_path: Option<CString>,
    pub no_ini_files: bool,
    /// Keeps the environment out of `$_SERVER`.
    pub hide_environment: bool,
}

impl Setup {
    /// The server's SAPI with these ini settings. Its strings are never freed.
    pub(crate) fn sapi(&self) -> ffi::sapi_module_struct {
        ffi::sapi_module_struct {
            ini_entries: self.ini_overrides(),
            php_ini_path_override: (self.ini_path.clone()).map_or(null_mut(), CString::into_raw),
            php_ini_ignore: self.no_ini_files.into(),
            ..callbacks::sapi()
        }
    }

    fn ini_overrides(&self) -> *mut c_char {
        let argv = (ffi::OX_ARGV_NEEDS_DIRECTIVE != 0).then_some(c"register_argc_argv=1");
        let [site, own] = [&self.site_defines, &self.defines].map(|it| it.iter().map(|it| &**it));
        ini_text(
            site.chain(FIXED_INI)
                .chain(argv)
                .chain(own)
                .chain([END_OF_OVERRIDES]),
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartError {
    Engine,
    /// PHP has described the syntax error on standard error.
    BadDefine,
}

pub enum Program {
    /// Its name is the first argument.
    File(OwnedFd),
    Code(CString),
}

pub struct Interpreter {
    _engine: Engine,
}

impl Interpreter {
    /// The host's `time_limit` is never called: with no supervisor, PHP's own timer does the job.
    ///
    /// # Safety
    /// As for [`Engine::start`].
    pub unsafe fn start(
        host: &'static dyn Host,
        extension: *mut c_void,
        php_binary: CString,
        setup: Setup,
    ) -> Result<Self, StartError> {
        let sapi = ffi::sapi_module_struct {
            name: c"cli".as_ptr().cast_mut(),
            activate: None,
            getenv: None,
            log_message: Some(log_message),
            ini_defaults: Some(ini_defaults),
            phpinfo_as_text: 1,
            ..setup.sapi()
        };
        let hooks = ffi::ox_hooks {
            write: Some(write),
            time_limit: None,
            command_line: true,
            hide_environment: setup.hide_environment,
            ..callbacks::HOOKS
        };
        // SAFETY: the caller vouches for `extension`, and the strings in `sapi` are never freed.
        let engine = unsafe { Engine::start_as(sapi, &hooks, host, extension, php_binary) }
            .map_err(|_| StartError::Engine)?;
        let name = END_OF_OVERRIDES;
        // SAFETY: a look-up in the started engine's configuration.
        if unsafe { ffi::cfg_get_entry(name.as_ptr(), name.count_bytes()) }.is_null() {
            return Err(StartError::BadDefine);
        }
        Ok(Self { _engine: engine })
    }

    /// Runs the program with `$argv` made of `name` and `arguments`, shuts the engine down and
    /// returns the exit code.
    pub fn run(self, program: Program, name: &CStr, arguments: &[CString]) -> u8 {
        let mut argv: Vec<*mut c_char> = std::iter::once(name)
            .chain(arguments.iter().map(CString::as_c_str))
            .map(|word| word.as_ptr().cast_mut())
            .collect();
        // SAFETY: `self` proves that this is the engine's thread and that nothing has run yet. The
        // engine only reads the strings, which outlive it. The closures own nothing.
        unsafe {
            let info = &mut global!(sapi_globals.request_info);
            info.argc = argv.len() as c_int;
            info.argv = argv.as_mut_ptr();
            info.path_translated = name.as_ptr().cast_mut();
            global!(sapi_globals.server_context) = NonNull::dangling().as_ptr();
            if !ffi::ox_request_startup() {
                return FATAL as u8;
            }
            global!(core_globals.during_request_startup) = false;

            // A bailout has been reported by now, and has set the exit status.
            let _ = catch_bailout(|| {
                ffi::ox_define_stream(c"STDIN".as_ptr(), c"php://stdin".as_ptr(), c"rb".as_ptr());
                for (constant, url) in [(c"STDOUT", c"php://stdout"), (c"STDERR", c"php://stderr")]
                {
                    ffi::ox_define_stream(constant.as_ptr(), url.as_ptr(), c"wb".as_ptr());
                }
            });
            match program {
                Program::File(file) => {
                    let fd = file.into_raw_fd();
                    run_script(|| ffi::ox_execute_descriptor(fd, name.as_ptr()))
                }
                Program::Code(code) => run_script(|| {
                    let origin = c"Command line code".as_ptr();
                    ffi::zend_eval_string_ex(code.as_ptr(), null_mut(), origin, true) == 0
                }),
            };
            let _ = catch_bailout(|| ffi::php_request_shutdown(null_mut()));
            global!(sapi_globals.server_context) = null_mut();
            let status = global!(executor_globals.exit_status);
            // Extensions close persistent connections and write their reports here.
            let _ = catch_bailout(|| ffi::php_module_shutdown());
            status as u8
        }
    }
}

/// Ini text that the engine reads after every file. It is never freed.
pub(crate) fn ini_text<'a>(defines: impl Iterator<Item = &'a CStr>) -> *mut c_char {
    let mut text = ffi::php_ini_builder::default();
    // SAFETY: the builder needs no engine, and starts out zeroed. Once it has allocated, it always
    // keeps room for the terminator.
    unsafe {
        defines.for_each(|define| ffi::php_ini_builder_define(&mut text, define.as_ptr()));
        if !text.value.is_null() {
            text.value.add(text.length).write(0);
        }
    }
    text.value
}

unsafe extern "C" fn ini_defaults(table: *mut ffi::HashTable) {
    // SAFETY: the engine passes its configuration table, before it reads php.ini into it.
    unsafe { ffi::ox_set_ini_default(table, c"display_errors".as_ptr(), c"stderr".as_ptr()) }
}

unsafe extern "C" fn write(data: *const c_char, len: usize) -> bool {
    // SAFETY: the engine passes `len` readable bytes.
    let lost = host().write(unsafe { slice::from_raw_parts(data.cast(), len) }) != Flow::Continue;
    if lost {
        // SAFETY: a plain write on the engine's thread.
        unsafe { global!(executor_globals.exit_status) = FATAL };
    }
    lost
}

/// The log is standard error, so an error that PHP is about to display there is left out.
unsafe extern "C" fn log_message(message: *const c_char, _syslog_level: c_int) {
    // SAFETY: the engine passes a C string, on its thread.
    let (entry, displayed) = unsafe {
        let mode = u32::from(global!(core_globals.display_errors));
        let running = callbacks::in_request() && !global!(core_globals.during_request_startup);
        let displayed = running && mode == ffi::PHP_DISPLAY_ERRORS_STDERR;
        (callbacks::log_entry(message), displayed)
    };
    if entry.error.is_none() || !displayed {
        host().log(entry);
    }
}
