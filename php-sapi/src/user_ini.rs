//! Settings per directory and host: those that come with the request, `.user.ini` files, and
//! php.ini's `[PATH=]` and `[HOST=]`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};

use crate::engine::{catch_bailout, global};
use crate::request::{CURRENT, directory_of};
use crate::{Bailout, ffi};

/// The merged `.user.ini` files of one directory.
#[derive(Clone, Copy)]
struct CachedIni {
    settings: *mut ffi::HashTable,
    expires: f64,
}

const MODE: c_int = ffi::ZEND_INI_PERDIR as c_int;
const STAGE: c_int = ffi::ZEND_INI_STAGE_HTACCESS as c_int;

thread_local! {
    static CACHE: RefCell<BTreeMap<Vec<u8>, CachedIni>> = const { RefCell::new(BTreeMap::new()) };
}

/// The path of a directory's `.user.ini`, unless such files are turned off.
pub fn file_in(directory: &[u8]) -> Option<Vec<u8>> {
    crate::engine::host();
    // SAFETY: `host` has checked the thread, and the setting is copied at once.
    let name = unsafe { crate::table::setting("user_ini.filename") };
    (!name.is_empty()).then(|| [directory, b"/", name].concat())
}

/// Has the next request read the files again.
pub(crate) fn forget() {
    CACHE.with_borrow_mut(|cache| cache.values_mut().for_each(|cached| cached.expires = 0.0));
}

/// Applies [`crate::RequestInfo::settings`]. As under Apache, that comes before the request's
/// start-up, which reads a form with the limits that it finds.
///
/// # Safety
/// This must be the engine's thread, and the start-up must follow.
pub(crate) unsafe fn apply_early(settings: &[u8]) -> Result<(), Bailout> {
    let mut texts = settings.split(|&byte| byte == 0);
    while let (Some(name), Some(value)) = (texts.next(), texts.next()) {
        if let Some(entry) = str::from_utf8(name).ok().and_then(crate::table::ini_entry) {
            let (text, len) = (value.as_ptr().cast(), value.len());
            // SAFETY: as the caller guarantees. The engine copies the text, and the closure owns nothing.
            unsafe {
                catch_bailout(|| {
                    _ = ffi::zend_alter_ini_entry_chars(entry.name, text, len, MODE, STAGE)
                })?
            };
        }
    }
    Ok(())
}

pub(crate) fn apply() -> Result<(), Bailout> {
    let current = CURRENT.get();
    // A resident worker's requests keep the settings of its bootstrap.
    if !current.fresh_engine {
        return Ok(());
    }
    // SAFETY: the engine calls `activate` on its thread inside a request, whose C strings `run`
    // keeps alive. The closures own nothing.
    unsafe {
        let script = CStr::from_ptr(global!(sapi_globals.request_info.path_translated));
        let directory = directory_of(script.to_bytes());
        if crate::compat::is_set(ffi::php_ini_has_per_host_config()) {
            let host = CStr::from_ptr(current.server_name).to_bytes();
            let host = &host.to_ascii_lowercase();
            catch_bailout(|| {
                ffi::php_ini_activate_per_host_config(host.as_ptr().cast(), host.len())
            })?;
        }
        if crate::compat::is_set(ffi::php_ini_has_per_dir_config()) {
            let mut scratch = [directory, b"\0"].concat();
            let path = scratch.as_mut_ptr().cast();
            catch_bailout(|| ffi::php_ini_activate_per_dir_config(path, directory.len()))?;
        }
        let file_name = global!(core_globals.user_ini_filename);
        if file_name.is_null() || *file_name == 0 {
            return Ok(());
        }

        let now = ffi::sapi_get_request_time();
        let cached = CACHE.with_borrow(|cache| cache.get(directory).copied());
        let settings = cached.map_or_else(|| ffi::ox_new_ini_table(), |cached| cached.settings);
        if cached.is_none_or(|cached| now >= cached.expires) {
            let expires = now + global!(core_globals.user_ini_cache_ttl) as f64;
            let fresh = CachedIni { settings, expires };
            CACHE.with_borrow_mut(|cache| cache.insert(directory.to_vec(), fresh));
            ffi::zend_hash_clean(settings);
            let root = CStr::from_ptr(current.document_root).to_bytes();
            for directory in &directories_down_to(directory, root) {
                let directory = directory.as_ptr();
                catch_bailout(|| _ = ffi::php_parse_user_ini_file(directory, file_name, settings))?;
            }
        }
        catch_bailout(|| ffi::php_ini_activate_config(settings, MODE, STAGE))
    }
}

/// From `root` down to `directory`, which ends in a slash. Outside the root, only `directory`.
fn directories_down_to(directory: &[u8], root: &[u8]) -> Vec<CString> {
    let root = root.strip_suffix(b"/").unwrap_or(root);
    let first_end = match directory.strip_prefix(root) {
        Some([b'/', ..]) => root.len(),
        _ => directory.len().saturating_sub(1),
    };
    (first_end..directory.len())
        .filter(|&end| directory[end] == b'/')
        .filter_map(|end| CString::new(&directory[..end]).ok())
        .collect()
}
