//! Reading the engine's hash tables, and the values and strings in them.

use std::ffi::{c_int, c_void};

use crate::engine::{global, host};
use crate::ffi::{self, ClassPtr, StringPtr};

/// An ini setting, and what the engine calls when that changes.
pub(crate) type Entry = *mut ffi::zend_ini_entry;
pub(crate) type OnModify =
    unsafe extern "C" fn(Entry, StringPtr, *mut c_void, *mut c_void, *mut c_void, c_int) -> c_int;

impl ffi::zval {
    /// Such as `IS_LONG`.
    #[inline]
    pub(crate) fn kind(&self) -> u32 {
        // SAFETY: every view of this union is plain bytes.
        unsafe { self.u1.v.type_.into() }
    }
}

/// `key` is a name in lower case, or the key under which a class waits for its declaration.
pub(crate) fn find_class(key: &[u8]) -> Option<ClassPtr> {
    host();
    // SAFETY: `host` checked the thread, and that table holds classes.
    unsafe { find(global!(compiler_globals.class_table), key) }
}

/// The entry of an ini setting, which lives for ever.
pub(crate) fn find_ini(name: &str) -> Option<Entry> {
    host();
    // SAFETY: `host` checked the thread, and that table holds ini entries.
    unsafe { find(global!(executor_globals.ini_directives), name) }
}

/// A copy of that entry.
pub(crate) fn ini_entry(name: &str) -> Option<ffi::zend_ini_entry> {
    // SAFETY: the entry is valid.
    find_ini(name).map(|entry| unsafe { *entry })
}

/// The value of an ini setting, which is empty if there is none.
///
/// # Safety
/// This must be the engine's thread, and the setting must stay unchanged for `'a`.
pub(crate) unsafe fn setting<'a>(name: &str) -> &'a [u8] {
    // SAFETY: as the caller guarantees, and the entry is valid.
    unsafe {
        find_ini(name)
            .filter(|&entry| !(*entry).value.is_null())
            .map_or(&[], |entry| bytes((*entry).value))
    }
}

/// # Safety
/// `table` must be valid, and hold pointers.
pub(crate) unsafe fn find<T>(
    table: *const ffi::HashTable,
    key: impl AsRef<[u8]>,
) -> Option<*mut T> {
    let key = key.as_ref();
    // SAFETY: as the caller guarantees.
    unsafe {
        let value = ffi::zend_hash_str_find(table, key.as_ptr().cast(), key.len());
        value.as_ref().map(|value| value.value.ptr.cast())
    }
}

/// # Safety
/// `table` must be valid and not packed, and stay unchanged during the iteration.
pub(crate) unsafe fn buckets(
    table: *const ffi::HashTable,
) -> impl DoubleEndedIterator<Item = ffi::Bucket> {
    // SAFETY: as the caller guarantees; the first `nNumUsed` buckets are initialised.
    unsafe {
        (0..(*table).nNumUsed as usize)
            .map(move |index| *(*table).__bindgen_anon_1.arData.add(index))
            .filter(|bucket| bucket.val.kind() != ffi::IS_UNDEF)
    }
}

/// A string, or else an index.
pub(crate) type RawKey = (StringPtr, ffi::zend_ulong);

/// The keys and values of a table of any kind.
///
/// # Safety
/// `table` must be valid, and stay unchanged during the iteration.
pub(crate) unsafe fn entries(
    table: *const ffi::HashTable,
) -> impl Iterator<Item = (RawKey, *mut ffi::zval)> {
    // SAFETY: as the caller guarantees. A packed table has values in place of buckets.
    unsafe {
        let is_packed = (*table).u.flags & ffi::HASH_FLAG_PACKED != 0;
        let data = (*table).__bindgen_anon_1;
        (0..(*table).nNumUsed as usize)
            .map(move |index| match is_packed {
                true => ((std::ptr::null_mut(), index as _), data.arPacked.add(index)),
                false => {
                    let bucket = data.arData.add(index);
                    (((*bucket).key, (*bucket).h), &raw mut (*bucket).val)
                }
            })
            .filter(|&(_, value)| (*value).kind() != ffi::IS_UNDEF)
    }
}

/// # Safety
/// As for `buckets` and `find`.
pub(crate) unsafe fn pointers<T>(table: *const ffi::HashTable) -> impl Iterator<Item = *mut T> {
    // SAFETY: as the caller guarantees.
    unsafe { buckets(table).map(|bucket| bucket.val.value.ptr.cast()) }
}

/// The entries beyond the first `count`, newest first.
///
/// # Safety
/// As for `pointers`.
pub(crate) unsafe fn added_since<T>(
    table: *const ffi::HashTable,
    count: usize,
) -> impl Iterator<Item = *mut T> {
    // SAFETY: as the caller guarantees.
    unsafe {
        let added = ((*table).nNumOfElements as usize).saturating_sub(count);
        (buckets(table).rev().take(added)).map(|bucket| bucket.val.value.ptr.cast())
    }
}

/// # Safety
/// `string` must stay valid for `'a`.
pub(crate) unsafe fn bytes<'a>(string: *const ffi::zend_string) -> &'a [u8] {
    // SAFETY: a string holds `len` bytes from `val` on.
    unsafe { std::slice::from_raw_parts((&raw const (*string).val).cast(), (*string).len) }
}

/// A name as PHP's messages show it. That of an anonymous class goes on with a NUL and its place.
///
/// # Safety
/// As for `bytes`.
pub(crate) unsafe fn shown<'a>(name: *const ffi::zend_string) -> &'a [u8] {
    // SAFETY: the engine ends every string with a NUL.
    unsafe { std::ffi::CStr::from_ptr((&raw const (*name).val).cast()) }.to_bytes()
}
