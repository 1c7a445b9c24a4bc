//! The safe interface to the embedded PHP engine.
//!
//! The engine is a set of process-wide globals, used from one thread. [`Engine`] cannot leave the
//! thread that started it, and the free functions check that they run on that thread.
//!
//! A fatal error leaves the engine by `longjmp`. That must never cross a Rust frame that owns
//! something, so callbacks return a status, and calls that may bail out go through `catch_bailout`.

mod body_stream;
pub mod builtin;
mod callbacks;
pub mod closure;
mod collector;
pub mod command_line;
pub mod compat;
pub mod connection;
mod damage;
mod diagnosis;
mod engine;
pub mod extension;
pub mod fiber;
mod frame;
pub mod guard;
mod host;
mod huge_pages;
pub mod input;
pub mod intercept;
pub mod interrupt;
pub mod memory;
pub mod opcache;
pub mod opcache_lock;
pub mod output;
mod request;
pub mod resident;
pub mod sensing;
pub mod snapshot;
pub mod state;
pub mod statics;
pub mod stream;
mod table;
pub mod throwable;
mod time_limit;
pub mod user_ini;
pub mod wrap;
pub mod xdebug;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod ffi {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

    pub type ClassPtr = *mut zend_class_entry;
    pub type CodePtr = *mut zend_op_array;
    pub type FramePtr = *mut zend_execute_data;
    pub type StringPtr = *mut zend_string;
    pub type ObjectPtr = *mut zend_object;
}

pub use engine::{
    Bailout, Engine, IniOverrides, Settings, exit_status, request_attention, setting,
};
pub use host::{
    Failure, FatalError, Flow, Head, Host, Interruption, LogEntry, Runtime, ScriptError, Severity,
    TimeLimit,
};
pub use request::{
    Outcome, RequestInfo, ScriptSettings, Variables, directory_of, repeat_script_end, request_time,
};
