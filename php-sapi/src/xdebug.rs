//! Xdebug looks for its trigger when a script begins, which in a resident worker is only once.

use crate::compat::Module;
use crate::engine::{global, host};
use crate::extension::{Result, Value};
use crate::{ffi, setting};

/// Empty without Xdebug.
pub fn modes() -> Vec<String> {
    let modes = match std::env::var("XDEBUG_MODE") {
        Ok(modes) if !modes.is_empty() => modes,
        _ => setting("xdebug.mode"),
    };
    let listed = modes.split(',').map(|mode| mode.trim().to_owned());
    (listed.filter(|mode| !matches!(&**mode, "" | "off") && Module::find("xdebug").is_some()))
        .collect()
}

/// A value from the running request's query, form or cookies.
fn input(name: &str) -> Option<Vec<u8>> {
    host();
    let sources = [
        ffi::TRACK_VARS_GET,
        ffi::TRACK_VARS_POST,
        ffi::TRACK_VARS_COOKIE,
    ];
    sources.into_iter().find_map(|source| {
        // SAFETY: `host` checked the thread, and the value is copied at once.
        let input = unsafe { Value::borrow(&global!(core_globals.http_globals)[source as usize]) };
        Some(input.as_array()?.get(name)?.as_bytes()?.to_vec())
    })
}

fn call(function: &str, arguments: &[Value]) -> Result<Value> {
    Value::string(function)?.call(arguments)
}

pub fn is_connected() -> Result<bool> {
    Ok(call("xdebug_is_debugger_active", &[])?.as_bool() == Some(true))
}

/// Has the debugger connect at the next statement, if it would for a classic request like the
/// running one. Returns whether it will try.
pub fn connect_if_asked() -> Result<bool> {
    let secrets = setting("xdebug.trigger_value");
    let is_accepted = |value: Vec<u8>| {
        secrets.is_empty()
            || secrets
                .split(',')
                .any(|it| it.trim().as_bytes() == value.trim_ascii())
    };
    let is_asked = match &*setting("xdebug.start_with_request") {
        "1" | "yes" => true,
        "default" | "trigger" => match input("XDEBUG_SESSION_START").filter(|_| secrets.is_empty())
        {
            Some(key) => {
                let cookie = [
                    Value::string("XDEBUG_SESSION")?,
                    Value::string(key)?,
                    Value::string("0")?,
                    Value::string("/")?,
                ];
                call("setcookie", &cookie).is_ok()
            }
            None => (input("XDEBUG_TRIGGER").or_else(|| input("XDEBUG_SESSION")))
                .is_some_and(is_accepted),
        },
        _ => false,
    };
    Ok(is_asked
        && !is_connected()?
        && call("xdebug_connect_to_client", &[])?.as_bool() == Some(true))
}
