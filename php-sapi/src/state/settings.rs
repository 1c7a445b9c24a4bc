//! Process-wide settings that a function changes. They are read and written back only for a
//! request that has called that function.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString};
use std::path::PathBuf;
use std::ptr::null_mut;

use super::{Part, call, ini, release};
use crate::engine::global;
use crate::ffi::{self, StringPtr};
use crate::table;
use crate::wrap::Wrapping;

enum Setting {
    /// One PHP function returns the value, and also takes it.
    Accessor(&'static CStr),
    /// The same, with the ini entry behind it. It follows `default_charset` for as long as neither
    /// has been given a value.
    Encoding(&'static CStr, &'static str),
    Directory,
    Locale,
    /// Its baseline is to be unseeded: a request's seed must not make another's numbers predictable.
    MtRand,
    /// It follows an ini value as well.
    TimeZone,
}

const SETTINGS: &[Setting] = &[
    Setting::Directory,
    Setting::Locale,
    Setting::MtRand,
    Setting::TimeZone,
    Setting::Accessor(c"umask"),
    Setting::Encoding(c"mb_internal_encoding", "mbstring.internal_encoding"),
    Setting::Accessor(c"mb_regex_encoding"),
    Setting::Encoding(c"mb_http_output", "mbstring.http_output"),
    Setting::Accessor(c"mb_regex_set_options"),
    Setting::Accessor(c"mb_detect_order"),
    Setting::Accessor(c"mb_substitute_character"),
    Setting::Accessor(c"libxml_use_internal_errors"),
];

/// It holds references, which `discard` releases.
enum SavedValue {
    Php(ffi::zval),
    /// No value of its own, as this entry says.
    Unset(*mut ffi::zend_ini_entry),
    Directory(PathBuf),
    /// libc's, and PHP's copy of `LC_CTYPE`.
    Locale(CString, StringPtr),
    MtRand(Option<Vec<u8>>),
}

thread_local! {
    static BASELINE: RefCell<Vec<SavedValue>> = const { RefCell::new(Vec::new()) };
    /// A bit for each of `SETTINGS` that may differ from the baseline.
    static CHANGED: Cell<u32> = const { Cell::new(0) };
}

fn mt_rand<'a>() -> (&'a mut [u8], &'a mut bool) {
    let (mut size, mut seeded) = (0, null_mut());
    // SAFETY: both are globals of the engine, which the callers use at once, on its thread.
    unsafe {
        let state = ffi::ox_mt_rand_state(&mut size, &mut seeded);
        let state = std::slice::from_raw_parts_mut(state.cast(), size);
        (state, &mut *seeded)
    }
}

impl Setting {
    /// The PHP functions that change it.
    fn setters(&self) -> &[&CStr] {
        match self {
            Self::Accessor(name) | Self::Encoding(name, _) => std::slice::from_ref(name),
            Self::Directory => &[c"chdir"],
            Self::Locale => &[c"setlocale"],
            Self::MtRand => &[c"mt_srand", c"srand"],
            Self::TimeZone => &[c"date_default_timezone_set"],
        }
    }

    unsafe fn read(&self) -> SavedValue {
        // SAFETY: the callers keep the rule of `Part`.
        unsafe {
            match self {
                Self::Accessor(name) | Self::Encoding(name, _) => SavedValue::Php(call(name, &[])),
                Self::TimeZone => SavedValue::Php(call(c"date_default_timezone_get", &[])),
                Self::Directory => {
                    SavedValue::Directory(std::env::current_dir().unwrap_or_default())
                }
                Self::Locale => SavedValue::Locale(
                    CStr::from_ptr(libc::setlocale(libc::LC_ALL, std::ptr::null())).into(),
                    ffi::ox_copy_string(global!(basic_globals.ctype_string)),
                ),
                Self::MtRand => SavedValue::MtRand(Some(mt_rand().0.to_vec())),
            }
        }
    }

    unsafe fn write(&self, value: &SavedValue) {
        // SAFETY: the callers keep the rule of `Part`.
        unsafe {
            match value {
                SavedValue::Php(value) if value.kind() == ffi::IS_NULL => {}
                SavedValue::Php(value) => release(&mut call(self.setters()[0], &[*value])),
                SavedValue::Unset(entry) => ffi::ox_apply_setting(*entry),
                SavedValue::Directory(path) => _ = std::env::set_current_dir(path),
                SavedValue::Locale(name, ctype) => {
                    libc::setlocale(libc::LC_ALL, name.as_ptr());
                    ffi::zend_update_current_locale();
                    ffi::ox_release_string(global!(basic_globals.ctype_string));
                    global!(basic_globals.ctype_string) = ffi::ox_copy_string(*ctype);
                }
                SavedValue::MtRand(saved) => {
                    let (state, seeded) = mt_rand();
                    *seeded = saved.is_some();
                    saved.iter().for_each(|saved| state.copy_from_slice(saved));
                }
            }
        }
    }
}

unsafe fn discard(value: SavedValue) {
    // SAFETY: the callers keep the rule of `Part`. None of these values holds an object.
    unsafe {
        match value {
            SavedValue::Php(mut value) => release(&mut value),
            SavedValue::Locale(_, ctype) => ffi::ox_release_string(ctype),
            SavedValue::Unset(_) | SavedValue::Directory(_) | SavedValue::MtRand(_) => {}
        }
    }
}

fn changed() -> impl Iterator<Item = (usize, &'static Setting)> {
    let mask = CHANGED.get();
    (SETTINGS.iter().enumerate())
        .take_while(move |(index, _)| mask >> index != 0)
        .filter(move |(index, _)| mask & 1 << index != 0)
}

/// Call it while the request's ini values are still in place.
unsafe fn notice_ini_changes() {
    // SAFETY: the callers keep the rule of `Part`.
    if unsafe { ini::any_changed() } {
        let zone = (SETTINGS.iter()).position(|setting| matches!(setting, Setting::TimeZone));
        CHANGED.set(CHANGED.get() | 1 << zone.expect("it is listed"));
    }
}

/// The request's own values. [`Baseline`] finishes what `take` and `reset` begin here.
#[derive(Default)]
pub(super) struct OwnSettings(Vec<(usize, SavedValue)>);

impl Part for OwnSettings {
    fn watch(functions: &Wrapping) {
        for (index, setting) in SETTINGS.iter().enumerate() {
            for setter in setting.setters() {
                functions.wrap(&setter.to_string_lossy(), move |call| {
                    CHANGED.set(CHANGED.get() | u32::from(call.argument_count() > 0) << index);
                    call.proceed()
                });
            }
        }
    }

    unsafe fn commit() {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            notice_ini_changes();
            let called = CHANGED.get();
            let first = BASELINE.with_borrow(Vec::is_empty);
            if first {
                CHANGED.set((1 << SETTINGS.len()) - 1);
            }
            for (index, setting) in changed() {
                let value = match setting {
                    Setting::MtRand => SavedValue::MtRand(None),
                    Setting::Encoding(_, name) if called & 1 << index == 0 => {
                        let unset = table::find_ini(name).filter(|&entry| (*entry).value.is_null());
                        unset.map_or_else(|| setting.read(), SavedValue::Unset)
                    }
                    _ => setting.read(),
                };
                BASELINE.with_borrow_mut(|baseline| match first {
                    true => baseline.push(value),
                    false => discard(std::mem::replace(&mut baseline[index], value)),
                });
            }
            CHANGED.set(0);
        }
    }

    unsafe fn take(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            notice_ini_changes();
            (self.0).extend(changed().map(|(index, setting)| (index, setting.read())));
        }
    }

    unsafe fn put(&mut self) {
        while let Some((index, value)) = self.0.pop() {
            // SAFETY: the caller keeps the rule of `Part`.
            unsafe {
                SETTINGS[index].write(&value);
                discard(value);
            }
            CHANGED.set(CHANGED.get() | 1 << index);
        }
    }

    unsafe fn reset() {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { notice_ini_changes() }
    }
}

/// Writes the baseline back, once the ini values have been rolled back.
#[derive(Default)]
pub(super) struct Baseline;

impl Part for Baseline {
    unsafe fn reset() {
        for (index, setting) in changed() {
            // SAFETY: the caller keeps the rule of `Part`. Only `commit` changes the baseline.
            unsafe { setting.write(&(&*BASELINE.with(RefCell::as_ptr))[index]) };
        }
        CHANGED.set(0);
    }
}
