//! The kinds of entries in the table, and how each is compared with the loaded library.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::Module;
use crate::engine::{catch_bailout, global};
use crate::{ffi, table};

pub(crate) trait Check {
    /// What differs. `None` also if the extension is not loaded.
    fn mismatch(&self) -> Option<String>;
}

fn sizes(what: &str, loaded: usize, known: usize) -> String {
    format!("{what} ({loaded} bytes, not {known})")
}

/// An extension's globals, as we know them.
pub(crate) struct Globals<T> {
    extension: &'static str,
    /// Otherwise `T` has only the first of their fields.
    is_whole: bool,
    /// An ini entry has the offset of its variable, which shows fields that have moved.
    settings: &'static [(&'static str, usize)],
    layout: PhantomData<fn() -> T>,
}

impl<T> Globals<T> {
    pub(super) const fn new(
        extension: &'static str,
        is_whole: bool,
        settings: &'static [(&'static str, usize)],
    ) -> Self {
        Self {
            extension,
            is_whole,
            settings,
            layout: PhantomData,
        }
    }

    pub(crate) fn extension(&self) -> Option<Module> {
        Module::find(self.extension)
    }

    /// `None` without the extension, and after a mismatch.
    pub(crate) fn find(&self) -> Option<*mut T> {
        let extension = self.extension().filter(|_| self.mismatch().is_none())?;
        let globals = match extension.0.globals_ptr {
            // It has not registered them, but its settings point to them.
            unknown if unknown.is_null() => table::ini_entry(self.settings.first()?.0)?.mh_arg2,
            globals => globals,
        };
        Some(globals.cast())
    }
}

impl<T> Check for Globals<T> {
    fn mismatch(&self) -> Option<String> {
        let (module, known) = (self.extension()?.0, size_of::<T>());
        let what = format_args!("the {} extension", self.extension);
        let loaded = module.globals_size;
        let has_size = !module.globals_ptr.is_null() || self.settings.is_empty();
        if has_size && (loaded < known || (loaded > known && self.is_whole)) {
            return Some(sizes(&what.to_string(), loaded, known));
        }
        let (moved, _) = self.settings.iter().find(|&&(name, offset)| {
            table::ini_entry(name).is_none_or(|entry| entry.mh_arg1.addr() != offset)
        })?;
        Some(format!("{what} ({moved} has moved)"))
    }
}

/// The offset of a pointer that the extension clears when a request starts, which it does harmlessly.
pub(super) struct ClearedAtStart<T: 'static>(pub(super) &'static Globals<T>, pub(super) usize);

impl<T> Check for ClearedAtStart<T> {
    fn mismatch(&self) -> Option<String> {
        let field = self.0.find()?.wrapping_byte_add(self.1).cast::<usize>();
        // SAFETY: the field lies in the globals, which `find` has checked, and gets its value back.
        let left = unsafe {
            let saved = field.replace(usize::MAX);
            self.0.extension()?.begin_request();
            field.replace(saved)
        };
        (left != 0).then(|| format!("the {} extension (a pointer has moved)", self.0.extension))
    }
}

/// OpenSSL's queues of errors, which are empty until a request runs, unlike the fields after them.
pub(super) struct OpensslErrors;

impl Check for OpensslErrors {
    fn mismatch(&self) -> Option<String> {
        // SAFETY: the fields lie in the extension's globals.
        (super::openssl_errors().any(|queue| unsafe { !queue.read().is_null() }))
            .then(|| "the openssl extension (a pointer has moved)".into())
    }
}

/// The number among an extension's globals that one of its functions returns.
pub(crate) struct ErrorNumber {
    extension: &'static str,
    getter: &'static CStr,
    /// Where a layout of ours has it. Otherwise it may be anywhere.
    expected: Option<usize>,
    offset: OnceLock<Option<usize>>,
}

impl ErrorNumber {
    pub(super) const fn new(extension: &'static str, getter: &'static CStr) -> Self {
        Self {
            extension,
            getter,
            expected: None,
            offset: OnceLock::new(),
        }
    }

    pub(super) const fn at(mut self, offset: usize) -> Self {
        self.expected = Some(offset);
        self
    }

    /// `None` without the extension, and after a mismatch.
    pub(crate) fn find(&self) -> Option<*mut c_int> {
        let extension = Module::find(self.extension)?;
        let offset = (*self.offset.get_or_init(|| self.locate(extension)))
            .filter(|&found| self.expected.is_none_or(|expected| expected == found))?;
        Some(extension.0.globals_ptr.wrapping_byte_add(offset).cast())
    }

    /// Numbers the words of the globals for a moment, and asks the function.
    fn locate(&self, extension: Module) -> Option<usize> {
        const FIRST: c_int = 0x0c0f_fee0;
        let getter = extension.handler(self.getter)?;
        let start = std::ptr::NonNull::new(extension.0.globals_ptr.cast::<c_int>())?;
        let count = extension.0.globals_size / size_of::<c_int>();
        let (mut function, mut result) = (ffi::zend_function::default(), ffi::zval::default());
        function.type_ = ffi::ZEND_INTERNAL_FUNCTION as _;
        let mut frame = ffi::zend_execute_data {
            func: &raw mut function,
            ..Default::default()
        };
        // SAFETY: the extension has that many bytes, and nothing else runs before the first request.
        // Called without arguments, each of these functions only reads one number.
        let number = unsafe {
            let saved = std::slice::from_raw_parts(start.as_ptr(), count).to_vec();
            (0..count).for_each(|index| start.add(index).write(FIRST + index as c_int));
            let current = &raw mut global!(executor_globals.current_execute_data);
            let outer = current.replace(&raw mut frame);
            getter(&raw mut frame, &raw mut result);
            current.write(outer);
            start
                .as_ptr()
                .copy_from_nonoverlapping(saved.as_ptr(), count);
            result.value.lval
        };
        let index = usize::try_from(number - i64::from(FIRST)).ok()?;
        (index < count).then(|| index * size_of::<c_int>())
    }
}

impl Check for ErrorNumber {
    fn mismatch(&self) -> Option<String> {
        (Module::find(self.extension).is_some() && self.find().is_none()).then(|| {
            let name = self.extension;
            format!("the {name} extension (its last error has moved)")
        })
    }
}

/// What the objects of a built-in class keep before their `zend_object`.
pub(crate) struct Native<T>(&'static str, PhantomData<fn() -> T>);

impl<T> Native<T> {
    pub(super) const fn of(class: &'static str) -> Self {
        Self(class, PhantomData)
    }

    /// `None` after a mismatch.
    ///
    /// # Safety
    /// `object` must be a live one of this class.
    pub(crate) unsafe fn find(&self, object: *mut ffi::zend_object) -> Option<*mut T> {
        // SAFETY: as the caller guarantees.
        let native = unsafe { super::native_part::<T>(object) };
        (native.wrapping_add(1).cast() == object).then_some(native)
    }
}

impl<T> Check for Native<T> {
    fn mismatch(&self) -> Option<String> {
        let class = table::find_class(self.0.to_ascii_lowercase().as_bytes())?;
        let (mut loaded, known) = (0, size_of::<T>());
        let target = &raw mut loaded;
        // SAFETY: `find_class` has checked the thread, no request runs, and the closure owns nothing.
        unsafe {
            let is_disabled = (table::setting("disable_classes")
                .split(|byte| b", ".contains(byte)))
            .any(|name| name.eq_ignore_ascii_case(self.0.as_bytes()));
            if is_disabled || (*class).type_ as u32 != ffi::ZEND_INTERNAL_CLASS {
                return None;
            }
            let _ = catch_bailout(|| *target = ffi::ox_native_size(class));
        }
        (loaded != known).then(|| sizes(&format!("the class {}", self.0), loaded, known))
    }
}

/// An extension that is released apart from PHP.
pub(super) struct Release {
    pub(super) extension: &'static str,
    pub(super) newest_major: u32,
}

impl Check for Release {
    fn mismatch(&self) -> Option<String> {
        let version = Module::find(self.extension)?.version();
        let major = version.split('.').next().and_then(|it| it.parse().ok());
        let (name, newest) = (self.extension, self.newest_major);
        (major.is_none_or(|major: u32| major > newest))
            .then(|| format!("the {name} extension (version {version}, newer than {newest}.x)"))
    }
}

/// A variable of the library's, whose table of symbols has its size.
pub(super) struct Exported<T>(pub(super) &'static str, pub(super) fn() -> *const T);

impl<T> Check for Exported<T> {
    fn mismatch(&self) -> Option<String> {
        const RTLD_DL_SYMENT: i32 = 1;
        let mut symbol: *mut c_void = std::ptr::null_mut();
        // SAFETY: both results are writable, and with this flag the second is null or an entry of a
        // library that is never unloaded.
        let loaded = unsafe {
            let mut info = std::mem::zeroed();
            libc::dladdr1(self.1().cast(), &mut info, &mut symbol, RTLD_DL_SYMENT);
            (symbol.cast::<libc::Elf64_Sym>().as_ref()).map_or(0, |it| it.st_size as usize)
        };
        (loaded != size_of::<T>()).then(|| sizes(self.0, loaded, size_of::<T>()))
    }
}
