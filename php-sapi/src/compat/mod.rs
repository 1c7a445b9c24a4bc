//! All that depends on PHP's version, or on a layout that PHP keeps private.
//!
//! - `supported` names the versions that the build accepts, and `version` checks the loaded one.
//! - `versions.h` and `differences` give what differs between them one name, for C and for Rust.
//! - `fields` says which of the engine's globals belong to a request, and which to a call stack.
//! - `table` lists the private structures, which `layouts` describes and [`check`] compares with
//!   the loaded library. Even a patch release may change one.
//!
//! `cfg(php84)` holds from PHP 8.4 on, and so on. `cfg(has)` with a name holds if PHP's headers
//! have such a field.

mod checks;
mod differences;
mod extension;
pub(crate) mod fields;
mod layouts;
pub(crate) mod opcache;
#[allow(dead_code)]
mod supported;
mod table;
pub mod version;

pub(crate) use differences::*;
pub(crate) use extension::Module;
pub(crate) use layouts::*;
pub use table::check;
pub(crate) use table::*;
