//! The server's processes: the prototype, and the workers that it forks.

pub(crate) mod prototype;
mod sapi;
mod script_settings;
mod session_cleaner;
mod worker;
