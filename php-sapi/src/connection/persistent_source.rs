//! What a call of PDO's constructor asks a persistent connection to. This follows that constructor.

use std::ffi::{CString, c_char};
use std::ptr::null_mut;

use super::origin::text;
use crate::extension::{Key, Result, Value, guarded};
use crate::ffi;
use crate::wrap::WrappedCall;

pub struct PersistentSource {
    source: Vec<u8>,
    /// The script's own, given as `ATTR_PERSISTENT`.
    pub name: Option<Vec<u8>>,
}

impl PersistentSource {
    /// `None` if it asks for an ordinary connection, or is about to fail.
    ///
    /// # Safety
    /// `call` must be the running function, and take the constructor's parameters.
    pub unsafe fn of(call: &WrappedCall) -> Result<Option<Self>> {
        let options =
            (call.argument(3).and_then(Value::as_array)).filter(|_| call.argument_count() == 4);
        let attribute = Key::Index(ffi::PDO_ATTR_PERSISTENT.into());
        let persistent = options.and_then(|options| options.get(attribute));
        let Some(persistent) = persistent.filter(|value| value.object().is_none()) else {
            return Ok(None);
        };
        let is_name = |name: &&[u8]| {
            // SAFETY: it only reads the string.
            !name.is_empty() && !unsafe { ffi::ox_is_numeric(name.as_ptr().cast(), name.len()) }
        };
        let name = (persistent.as_bytes().filter(is_name)).map(|name| until_nul(name).to_vec());
        let value = persistent.as_ptr();
        // SAFETY: the options keep the value alive, and the caller vouches for the call.
        let is_wanted = unsafe {
            (name.is_some() || guarded(|| ffi::ox_is_nonzero(value))?) && convert_arguments()?
        };
        if !is_wanted {
            return Ok(None);
        }
        let argument = |index| until_nul(call.text_argument(index).unwrap_or_default());
        let (user, password) = (argument(1), argument(2));
        Ok(resolve(argument(0), call)?.map(|source| Self {
            source: [b"PDO:DBH:DSN=", &source[..], b":", user, b":", password].concat(),
            name,
        }))
    }

    /// What the process keeps the connection under, when `ATTR_PERSISTENT` gives it this name.
    pub fn key(&self, name: Option<&[u8]>) -> Vec<u8> {
        match name {
            Some(name) => [&self.source[..], b":", name].concat(),
            None => self.source.clone(),
        }
    }
}

fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Converts them in place, so that `__toString()` runs once. Returns false after an exception.
///
/// # Safety
/// The running function must be a built-in one with four arguments.
unsafe fn convert_arguments() -> Result<bool> {
    // SAFETY: as the caller guarantees. Each letter gets a place of its type.
    unsafe {
        guarded(|| {
            let (mut text, mut array) = (null_mut::<ffi::zend_string>(), null_mut::<ffi::zval>());
            let text = &raw mut text;
            ffi::zend_parse_parameters(4, c"SS!S!a".as_ptr(), text, text, text, &raw mut array) == 0
        })
    }
}

/// Follows an alias of php.ini's, and a URI. What is read from a URI replaces the argument.
fn resolve(given: &[u8], call: &WrappedCall) -> Result<Option<Vec<u8>>> {
    let c_string = |parts: &[&[u8]]| CString::new(parts.concat()).expect("it ends at a NUL");
    let mut source = given.to_vec();
    if !source.contains(&b':') {
        let mut value: *mut c_char = null_mut();
        // SAFETY: a look-up, which leaves null or a C string that lives for ever.
        unsafe {
            if ffi::cfg_get_string(c_string(&[b"pdo.dsn.", given]).as_ptr(), &mut value) != 0 {
                return Ok(None);
            }
            source = text(value).to_vec();
        }
    }
    let Some(uri) = source.strip_prefix(b"uri:") else {
        return Ok(Some(source));
    };
    let uri = c_string(&[uri]);
    let uri = uri.as_ptr();
    // SAFETY: it reads the C string, and leaves null or a string of our own.
    let line = unsafe { Value::made_by(|out| ffi::ox_read_first_line(out, uri)) }?;
    let source =
        (line.as_bytes()).filter(|line| line.contains(&b':') && !line.starts_with(b"uri:"));
    if source.is_some() {
        call.set_argument(0, &line)?;
    }
    Ok(source.map(Vec::from))
}
