//! The structures of PHP's whose layout this build relies on, and the check that they still have it.
//!
//! PHP keeps them private, so even a patch release may add a field.

mod extension;
mod layouts;

use std::ffi::c_void;
use std::marker::PhantomData;

use crate::ffi;
pub(crate) use extension::Extension;
pub(crate) use layouts::*;

/// An extension's globals, as we know them.
pub(crate) struct Globals<T> {
    extension: &'static str,
    /// Otherwise `T` has only the first of their fields.
    is_whole: bool,
    layout: PhantomData<T>,
}

impl<T> Globals<T> {
    pub(crate) fn extension(&self) -> Option<Extension> {
        Extension::find(self.extension)
    }

    /// `None` without the extension, and after a mismatch that [`check`] reports.
    pub(crate) fn find(&self) -> Option<*mut T> {
        let extension = self.extension().filter(|_| self.mismatch().is_none())?;
        Some(extension.0.globals_ptr.cast())
    }

    fn mismatch(&self) -> Option<String> {
        let (loaded, known) = (self.extension()?.0.globals_size, size_of::<T>());
        (loaded < known || (loaded > known && self.is_whole))
            .then(|| describe(&format!("the {} extension", self.extension), loaded, known))
    }
}

fn describe(what: &str, loaded: usize, known: usize) -> String {
    format!("{what} ({loaded} bytes, not {known})")
}

macro_rules! layouts {
    (
        extensions { $($name:ident: $extension:literal, $layout:ty, whole: $is_whole:literal;)* }
        exported { $($symbol:ident)* }
    ) => {
        $(pub(crate) const $name: Globals<$layout> = Globals {
            extension: $extension,
            is_whole: $is_whole,
            layout: PhantomData,
        };)*

        fn mismatches() -> impl Iterator<Item = String> {
            [$($name.mismatch(),)* $(symbol_mismatch(stringify!($symbol), &raw const ffi::$symbol),)*]
                .into_iter()
                .flatten()
        }
    };
}

layouts! {
    extensions {
        DATE: "date", ffi::zend_date_globals, whole: true;
        INTL: "intl", IntlGlobals, whole: true;
        // The context of libxml_set_streams_context().
        LIBXML: "libxml", ffi::zval, whole: false;
        // Its header lacks the last fields if PHP itself was built without the extension.
        MBSTRING: "mbstring", ffi::zend_mbstring_globals, whole: false;
        MYSQLI: "mysqli", ffi::zend_mysqli_globals, whole: true;
        OPENSSL: "openssl", OpensslGlobals, whole: false;
        PCNTL: "pcntl", PcntlGlobals, whole: true;
        PGSQL: "pgsql", PgsqlGlobals, whole: true;
        POSIX: "posix", ErrnoGlobals, whole: false;
        SESSION: "session", ffi::php_ps_globals, whole: true;
        SOCKETS: "sockets", ErrnoGlobals, whole: false;
        ZLIB: "zlib", ZlibGlobals, whole: true;
    }
    exported {
        basic_globals compiler_globals core_globals executor_globals file_globals json_globals
        output_globals pcre_globals random_globals sapi_globals
    }
}

/// The library's table of symbols has the size of each variable that it exports.
fn symbol_mismatch<T>(name: &str, variable: *const T) -> Option<String> {
    const RTLD_DL_SYMENT: i32 = 1;
    let mut symbol: *mut c_void = std::ptr::null_mut();
    // SAFETY: both results are writable, and with this flag the second is null or an entry of a
    // library that is never unloaded.
    let loaded = unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr1(variable.cast(), &mut info, &mut symbol, RTLD_DL_SYMENT);
        symbol.cast::<libc::Elf64_Sym>().as_ref()?.st_size as usize
    };
    (loaded != size_of::<T>()).then(|| describe(name, loaded, size_of::<T>()))
}

/// Call it once the engine has started.
pub fn check() -> Result<(), String> {
    match Vec::from_iter(mismatches()).join(", ") {
        none if none.is_empty() => Ok(()),
        all => Err(format!(
            "The loaded PHP differs from the one that oxphp was built for, in {all}"
        )),
    }
}
