//! The running request's input, through PHP's own parsers.

use std::mem::ManuallyDrop;

use crate::engine::{global, host};
use crate::extension::{Array, Result, Value, guarded};
use crate::{ffi, state, table};

/// `max_input_vars` and `max_input_nesting_level`.
#[derive(Clone, Copy)]
pub struct Limits {
    pub variables: usize,
    pub nesting: usize,
}

pub fn limits() -> Limits {
    host();
    // SAFETY: plain reads on the engine's thread.
    unsafe {
        Limits {
            variables: global!(core_globals.max_input_vars).max(0) as usize,
            nesting: global!(core_globals.max_input_nesting_level).max(0) as usize,
        }
    }
}

/// What `php://input` holds, as a string.
pub fn body() -> Result<Value> {
    // SAFETY: it makes a string of its own.
    unsafe { Value::made_by(|out| ffi::ox_read_body(out)) }
}

/// The body as `json_decode($body, true)` gives it.
pub fn json_body() -> Result<Value> {
    let body = body()?;
    let text = body.as_ptr();
    // SAFETY: `text` is a string, which outlives the call.
    unsafe { Value::made_by(|out| ffi::ox_decode_json(out, text)) }
}

/// Shaped as `$_POST` and `$_FILES`.
pub struct Multipart {
    pub fields: Array,
    pub files: Array,
}

/// For a multipart request of any method. Unless PHP has parsed the body by itself, only the first
/// call of a request gives the result.
pub fn multipart() -> Result<Multipart> {
    // After a bailout they may be half made, and are left alone.
    let mut parts = ManuallyDrop::new([Array::new(), Array::new()].map(Value::from));
    let [fields, files] = parts.each_mut().map(Value::as_mut_ptr);
    // SAFETY: an empty array holds no count, so the shim may overwrite both.
    unsafe { guarded(|| ffi::ox_multipart(fields, files)) }?;
    let [fields, files] =
        ManuallyDrop::into_inner(parts).map(|part| part.into_array().unwrap_or_default());
    Ok(Multipart { fields, files })
}

#[derive(Default)]
pub struct Session {
    pub id: Vec<u8>,
    pub name: Vec<u8>,
    /// `$_SESSION` as it is now.
    pub values: Array,
}

/// `None` before `session_start()` and after `session_destroy()`.
pub fn session() -> Option<Session> {
    host();
    // SAFETY: `host` checked the thread, and all three are copied before the engine runs again.
    unsafe {
        let session = &*state::session_globals()?;
        let values = &session.http_session_vars;
        let is_started = !session.id.is_null() && values.kind() == ffi::IS_REFERENCE;
        is_started.then(|| Session {
            id: table::bytes(session.id).into(),
            name: table::setting("session.name").into(),
            values: Value::borrow(values)
                .as_array()
                .cloned()
                .unwrap_or_default(),
        })
    }
}
