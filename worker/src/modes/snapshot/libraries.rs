//! Libraries that load on first use, such as the modules of iconv and of name look-up.
//!
//! A request that loads one costs its process. The process leaves the library's name in memory that
//! the generation shares, and later processes load it before their snapshot.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};

use super::kept::shared_memory;

const MAX_LIBRARIES: usize = 256;
const MAX_PATH: usize = 255;

#[repr(C)]
struct Entry {
    /// 0 until the path is complete, and again once the library has proved unfit.
    len: AtomicU8,
    path: [AtomicU8; MAX_PATH],
}

#[repr(C)]
struct List {
    count: AtomicUsize,
    entries: [Entry; MAX_LIBRARIES],
}

static LIST: OnceLock<&List> = OnceLock::new();

/// Call it in the prototype.
pub(super) fn share_list() -> io::Result<()> {
    let memory = Box::leak(Box::new(shared_memory(size_of::<List>())?));
    // SAFETY: the memory is aligned, zeroed, never unmapped, and used in no other way.
    LIST.get_or_init(|| unsafe { &*memory.as_mut_ptr().cast() });
    Ok(())
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    (LIST.get().into_iter()).flat_map(|list| list.entries.iter().take(list.count.load(Acquire)))
}

impl Entry {
    /// Empty for an entry that is not in use.
    fn path(&self) -> Vec<u8> {
        // Pairs with the release in `remember`.
        let len = self.len.load(Acquire).into();
        self.path[..len]
            .iter()
            .map(|byte| byte.load(Relaxed))
            .collect()
    }

    fn is(&self, path: &[u8]) -> bool {
        let known = self.path.iter().map(|byte| byte.load(Relaxed));
        known.take_while(|&byte| byte != 0).eq(path.iter().copied())
    }
}

pub(super) fn remember(path: &[u8]) {
    let Some(list) = LIST.get() else { return };
    if path.len() > MAX_PATH || entries().any(|entry| entry.is(path)) {
        return;
    }
    if let Some(entry) = list.entries.get(list.count.fetch_add(1, AcqRel)) {
        (entry.path.iter().zip(path)).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
        entry.len.store(path.len() as u8, Release);
    }
}

/// Loads the remembered libraries. Returns false if `unharmed` says no after one of them, as for a
/// library that starts a thread. That one is then left out by later processes.
pub(super) fn load_remembered(unharmed: impl Fn() -> bool) -> bool {
    entries().all(|entry| {
        let mut path = entry.path();
        if path.is_empty() {
            return true;
        }
        path.push(0);
        // SAFETY: the path is a C string, and names a library that a request has loaded before.
        unsafe { libc::dlopen(path.as_ptr().cast(), libc::RTLD_LAZY) };
        let fit = unharmed();
        if !fit {
            entry.len.store(0, Relaxed);
        }
        fit
    })
}

/// Keeps a request from unloading what the snapshot holds, as glibc does with idle iconv modules.
pub(super) fn pin_loaded() {
    let mut names = Vec::new();
    // SAFETY: the loader's entry has a name.
    each_loaded(&mut |info| names.push(unsafe { CStr::from_ptr(info.dlpi_name) }.to_owned()));
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    for name in names {
        // SAFETY: with RTLD_NOLOAD nothing is loaded or run.
        unsafe { libc::dlopen(name.as_ptr(), flags) };
    }
}

type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info);

/// Shows `visit` the loader's entry for the executable, and for each library.
pub(super) fn each_loaded(mut visit: Visitor) {
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, to: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, and the pointer that it was given below.
        unsafe { (*to.cast::<Visitor>())(&*info) };
        0
    }
    // SAFETY: `call` expects this pointer.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// A function of a library that PHP may or may not have loaded.
///
/// # Safety
/// `F` must be its type.
pub(super) unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}
