//! Stand-ins for libc's blocking calls, which park the calling fiber instead.
//!
//! Each is the native call unless [`parks`] says otherwise. All have the contract of the function
//! that they replace, which is what their `unsafe` relies on.

mod accounts;
mod call_locks;
mod connecting;
mod coverage;
mod descriptors;
mod file_locks;
mod names;
mod pipes;
mod polling;
mod sleeps;
mod sockets;
mod stream_select;
mod waiting;

use std::cell::Cell;

use php_sapi::builtin;
use php_sapi::extension::Value;
use php_sapi::wrap::Wrapping;
use shm_proto::control::Hooks;

use crate::scheduler::{self, FiberId};
use crate::{channel, config, os};
pub(crate) use file_locks::release_file_locks;

thread_local! {
    /// Nothing on any thread but the engine's.
    static INSTALLED: Cell<Hooks> = const { Cell::new(Hooks { sleep: false, streams: false, net: false }) };
}

pub(crate) fn install(functions: &Wrapping) {
    let hooks = coverage::working(config::hooks());
    INSTALLED.set(hooks);
    php_sapi::stream::defer_closing(functions);
    if hooks.sleep {
        sleeps::install(functions);
    }
    if hooks.streams {
        stream_select::install(functions);
        call_locks::install(functions);
        waiting::install(functions);
    }
}

pub(crate) fn installed() -> Hooks {
    INSTALLED.get()
}

/// Whether a fiber is running that an installed hook could park now.
pub(crate) fn is_active() -> bool {
    let is_on = installed().any() && !os::is_unhooked();
    is_on && scheduler::current() != FiberId::OUTER && scheduler::can_park()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Category {
    Sleep,
    Streams,
    Net,
}

/// Whether the library call that is being made should park. It leaves `errno` alone.
#[inline]
fn parks(category: Category) -> bool {
    let hooks = installed();
    let is_on = match category {
        Category::Sleep => hooks.sleep,
        Category::Streams => hooks.streams,
        Category::Net => hooks.net,
    };
    is_on && is_active() && !channel::is_busy() && builtin::extension().is_some_and(is_reentrant)
}

/// The extensions that hold no lock while they wait, keep no progress in globals, and share no
/// connection behind the script's back. SOAP, libxml, LDAP, IMAP and SQLite3 each do one of these,
/// and of any other we cannot know.
fn is_reentrant(extension: &[u8]) -> bool {
    matches!(
        extension,
        b"standard"
            | b"SPL"
            | b"session"
            | b"hash"
            | b"zlib"
            | b"sockets"
            | b"ftp"
            | b"curl"
            | b"PDO"
            | b"pdo_mysql"
            | b"pdo_pgsql"
            | b"mysqli"
            | b"pgsql"
            | b"redis"
            | b"memcached"
    )
}

fn is_called_by(extension: &str) -> bool {
    builtin::extension() == Some(extension.as_bytes())
}

/// An argument that PHP would accept as a number.
fn number(value: &Value) -> Option<f64> {
    let text = || str::from_utf8(value.as_bytes()?).ok()?.trim().parse().ok();
    let integer = value.as_int().map(|number| number as f64);
    integer.or(value.as_float()).or_else(text)
}
