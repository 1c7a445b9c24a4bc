//! What someone who sets only `DOCUMENT_ROOT` must not lose.

mod bursts;
mod extensions;
mod file_locks;
mod secrets;
mod silence;
mod time_limits;
mod watching;
