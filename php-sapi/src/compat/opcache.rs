//! OPcache exports neither its globals nor their layout, but its ini entries point to them.

use super::Module;
use super::checks::Check;
use crate::{ffi, table};

/// A setting whose own variable OPcache reads in place of the ini entry.
pub(crate) struct Variable<T>(&'static str, std::marker::PhantomData<fn() -> T>);

macro_rules! variables {
    ($($constant:ident: $type:ty = $name:literal;)*) => {
        $(pub(crate) const $constant: Variable<$type> = Variable($name, std::marker::PhantomData);)*
        const NAMES: &[&str] = &[$($name),*];
    };
}

variables! {
    ENABLE: bool = "opcache.enable";
    FILE_UPDATE_PROTECTION: ffi::zend_long = "opcache.file_update_protection";
    REVALIDATE_FREQ: ffi::zend_long = "opcache.revalidate_freq";
    VALIDATE_TIMESTAMPS: bool = "opcache.validate_timestamps";
}

impl<T> Variable<T> {
    /// `None` without OPcache, and after a mismatch.
    pub(crate) fn find(&self) -> Option<*mut T> {
        // The engine's handlers find a variable in this way.
        let offset = table::ini_entry(self.0)?.mh_arg1.addr();
        Some(globals()?.wrapping_byte_add(offset).cast())
    }
}

/// `None` unless all those settings agree on it.
fn globals() -> Option<*mut std::ffi::c_void> {
    let mut all = (NAMES.iter()).map(|name| table::ini_entry(name).map(|entry| entry.mh_arg2));
    let first = all.next()?.filter(|first| !first.is_null())?;
    all.all(|other| other == Some(first)).then_some(first)
}

pub(super) struct SettingsCheck;

impl Check for SettingsCheck {
    fn mismatch(&self) -> Option<String> {
        (Module::find("zend opcache").is_some() && globals().is_none())
            .then(|| "OPcache (its settings have moved)".into())
    }
}

/// The field in which OPcache has just noted `now`, the time of the request. It is the only one that
/// can have this value. `None` if OPcache is off.
pub(crate) fn find_clock(now: libc::time_t) -> Result<Option<*mut libc::time_t>, String> {
    const WORDS_TO_SEARCH: usize = 256;
    // SAFETY: finding them has checked the thread. The globals end in a buffer of 32 KiB, so the
    // search stays inside them.
    unsafe {
        let Some(words) = globals().filter(|_| ENABLE.find().is_some_and(|flag| *flag)) else {
            return Ok(None);
        };
        (0..WORDS_TO_SEARCH)
            .map(|index| words.cast::<libc::time_t>().add(index))
            .find(|&word| *word == now)
            .map(Some)
            .ok_or_else(|| super::table::differs_in("OPcache (its clock has moved)"))
    }
}
