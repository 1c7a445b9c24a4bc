//! Runs a script ahead of its request, up to the first thing that could differ between requests.
//!
//! While the script is *sensed*, the engine runs it one instruction at a time, and each instruction
//! and each call of a built-in function is looked at before it happens. The first that *observes*
//! the request, a clock, randomness or the outside is reported to the [`Sensor`], which has the
//! request [delivered](deliver). From then on no hook is left, and the script runs at full speed.

mod ahead;
mod builtins;
mod calls;
mod deferred_calls;
mod delivery;
pub(crate) mod dependencies;
mod instructions;
mod server_array;
mod start_time;
mod stepping;
mod values;

use std::cell::Cell;

use crate::engine::{global, host};
use crate::{Bailout, ffi, table};
pub use builtins::{Reading, Subject};
pub use deferred_calls::defer_calls;
pub use delivery::{deliver, obstacle};

/// Whoever runs a script ahead. No method is called once the request has been delivered.
pub trait Sensor {
    /// The script is about to observe. Return once [`deliver`] has, or with the error of [`abandon`].
    fn observed(&self, observation: Observation) -> Result<(), Bailout>;

    /// The script is about to read or look for a file. Returns false if that is an observation.
    fn reads(&self, path: &[u8], reading: Reading) -> bool;

    /// Whether the host can give this key of `$_SERVER` a request's value.
    fn is_request_key(&self, key: &[u8]) -> bool;

    /// The delivered request has ended for the world outside. The engine is left as it falls, so
    /// this must not return, and only a snapshot restore makes the engine fit for use.
    fn ended(&self) -> !;
}

pub struct Observation {
    pub subject: Subject,
    /// Such as `time()` or `$_GET`.
    pub through: String,
    /// The innermost first.
    pub frames: Vec<StackFrame>,
}

/// A place in PHP code.
pub struct StackFrame {
    /// `Class::method`, or a function's name. Empty for the top level of a file.
    pub function: String,
    pub file: Vec<u8>,
    pub line: u32,
}

#[derive(Clone, Copy)]
enum Stage {
    Off,
    Sensing(&'static dyn Sensor),
    Delivered(&'static dyn Sensor),
    /// Whatever PHP code would run bails out.
    Abandoned,
}

/// How many instructions and array elements may be looked at. That takes about a second, which is
/// the only time limit of a script that has no request yet.
const MAX_EFFORT: u32 = 10_000_000;

thread_local! {
    static EFFORT: Cell<u32> = const { Cell::new(0) };
    static STAGE: Cell<Stage> = const { Cell::new(Stage::Off) };
}

/// `None` unless a script is being sensed.
fn sensor() -> Option<&'static dyn Sensor> {
    match STAGE.get() {
        Stage::Sensing(sensor) => Some(sensor),
        _ => None,
    }
}

pub(crate) fn is_sensing() -> bool {
    sensor().is_some()
}

pub(crate) fn is_delivered() -> bool {
    matches!(STAGE.get(), Stage::Delivered(_))
}

fn is_abandoned() -> bool {
    matches!(STAGE.get(), Stage::Abandoned)
}

/// Call it inside a request that has no input, before its script.
fn start(sensor: &'static dyn Sensor) -> Result<(), Bailout> {
    host();
    STAGE.set(Stage::Sensing(sensor));
    EFFORT.set(0);
    // SAFETY: `host` checked the thread, and the script has not begun.
    unsafe {
        stepping::install();
        stepping::hook();
        crate::opcache::check_always(true);
        delivery::prepare()?;
        server_array::prepare()
    }
}

/// Call it when the engine's request has ended, and taken all values with it.
fn forget() {
    STAGE.set(Stage::Off);
    // SAFETY: only `start` hooks, and that has checked the thread.
    unsafe { stepping::unhook() };
    crate::opcache::check_always(false);
    server_array::forget();
    deferred_calls::forget();
    dependencies::forget();
    start_time::forget();
}

/// Ends the sensed script without a trace: no more of its code runs, not even a destructor or a
/// shutdown function. Hand the result on to the engine.
pub fn abandon() -> Bailout {
    host();
    STAGE.set(Stage::Abandoned);
    // SAFETY: `host` checked the thread. It only sets flags.
    unsafe {
        ffi::zend_objects_store_mark_destructed(&raw mut global!(executor_globals.objects_store));
    }
    Bailout
}

/// Does nothing unless a script is being sensed.
fn observe(subject: Subject, through: impl std::fmt::Display) -> Result<(), Bailout> {
    match STAGE.get() {
        Stage::Sensing(sensor) => {
            sensor.observed(Observation {
                subject,
                through: through.to_string(),
                frames: frames(),
            })?;
            refresh_file_status();
            Ok(())
        }
        Stage::Abandoned => Err(Bailout),
        Stage::Off | Stage::Delivered(_) => Ok(()),
    }
}

/// Returns false once sensing has taken too long.
fn spend(effort: u32) -> bool {
    EFFORT.set(EFFORT.get().saturating_add(effort));
    EFFORT.get() < MAX_EFFORT
}

fn observe_long_run() -> Result<(), Bailout> {
    observe(Subject::Nothing, "a long computation")
}

/// PHP keeps the whole status of the last file, though the sensor may watch only a part of it.
fn refresh_file_status() {
    // SAFETY: sensing runs on the engine's thread, inside a request.
    unsafe { ffi::ox_refresh_file_status() };
}

fn is_request_key(sensor: &dyn Sensor, key: &[u8]) -> bool {
    // SAFETY: a plain read, on the engine's thread as all sensing.
    let from_query = || unsafe { global!(core_globals.register_argc_argv) };
    sensor.is_request_key(key) || (matches!(key, b"argc" | b"argv") && from_query())
}

/// Has the sensor note a file, or reports an observation.
fn read(path: &[u8], reading: Reading, through: impl std::fmt::Display) -> Result<(), Bailout> {
    let path = path.strip_prefix(b"file://").unwrap_or(path);
    let is_url = path.starts_with(b"data:") || path.windows(3).any(|part| part == b"://");
    match !is_url && sensor().is_some_and(|sensor| sensor.reads(path, reading)) {
        true => {
            refresh_file_status();
            Ok(())
        }
        false => observe(Subject::Outside, through),
    }
}

/// As `read`, for a file that is about to be included.
fn read_code(name: &[u8]) -> Result<(), Bailout> {
    let through = format_args!("including {}", name.escape_ascii());
    if name.contains(&b':') {
        return read(name, Reading::Code, through);
    }
    let is_absolute = name.starts_with(b"/");
    match crate::opcache::resolve_include(name)? {
        Some(path) => read(&path, Reading::Code, through)?,
        None if is_absolute => return read(name, Reading::Presence, through),
        None => return observe(Subject::Outside, through),
    }
    // The name may come to mean another file, through a link or in an earlier directory.
    if is_absolute || name.starts_with(b"./") || name.starts_with(b"../") {
        return read(name, Reading::Code, through);
    }
    // SAFETY: sensing runs on the engine's thread, and the setting is copied at once.
    let directories = unsafe { table::setting("include_path") }.to_vec();
    (directories.split(|&byte| byte == b':'))
        .try_for_each(|directory| read(&[directory, b"/", name].concat(), Reading::Code, through))
}

fn frames() -> Vec<StackFrame> {
    // SAFETY: sensing runs on the engine's thread, and nothing changes the frames meanwhile.
    unsafe {
        let innermost = global!(executor_globals.current_execute_data).as_ref();
        std::iter::successors(innermost, |frame| frame.prev_execute_data.as_ref())
            .filter(|frame| !frame.func.is_null() && !values::is_builtin(frame.func))
            .map(|frame| StackFrame {
                function: values::function_name(frame.func),
                file: table::bytes((*frame.func).op_array.filename).to_vec(),
                line: frame.opline.as_ref().map_or(0, |op| op.lineno),
            })
            .collect()
    }
}
