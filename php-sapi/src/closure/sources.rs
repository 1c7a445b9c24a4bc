//! Lists the included files that declare something, for [`super::adoption`] in another process.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int};

use super::adoption;
use super::stamps::{self, Compiler, Mark};
use crate::engine::host;
use crate::ffi::CodePtr;
use crate::{ffi, table};

/// A file as it was when it was compiled.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub path: &'a [u8],
    pub(super) version: u64,
    /// Its top-level classes in lower case, each followed by a space. Empty if it has functions.
    classes: &'a [u8],
}

impl<'a> Source<'a> {
    /// Reads what [`included`] has written.
    pub fn list(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let version = u64::from_ne_bytes(bytes.split_off(..8)?.try_into().ok()?);
            let mut text = || {
                let text = CStr::from_bytes_until_nul(bytes).ok()?.to_bytes();
                bytes = &bytes[text.len() + 1..];
                Some(text)
            };
            let (path, classes) = (text()?, text()?);
            Some(Self {
                path,
                version,
                classes,
            })
        })
    }

    pub fn has_text(self, text: &[u8]) -> bool {
        stamps::of_source(text) == self.version
    }

    pub(super) fn has_only_classes(self) -> bool {
        !self.classes.is_empty()
    }

    pub(super) fn classes(self) -> impl Iterator<Item = &'a [u8]> {
        (self.classes.split(|&byte| byte == b' ')).filter(|name| !name.is_empty())
    }
}

thread_local! {
    static INCLUDED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static NEXT: Cell<Option<Compiler>> = const { Cell::new(None) };
}

/// Starts the list. Call it once the engine has started, so that it sees OPcache's hits too.
pub fn track() {
    host();
    // SAFETY: `host` checked the thread.
    let next = unsafe { (&raw mut ffi::zend_compile_file).replace(Some(compile)) };
    assert!(NEXT.replace(next).is_none(), "tracked twice");
}

/// The engine's compiler, with OPcache and without the list.
pub(super) fn untracked_compiler() -> Compiler {
    NEXT.get().expect("tracked")
}

/// Appends the files with top-level functions or classes that this PHP request has included.
pub fn included(out: &mut Vec<u8>) {
    INCLUDED.with_borrow(|list| out.extend_from_slice(list));
}

pub(super) fn forget() {
    INCLUDED.with_borrow_mut(Vec::clear);
}

/// A compile error may jump across this frame, which owns nothing then.
pub(super) unsafe extern "C" fn compile(file: *mut ffi::zend_file_handle, kind: c_int) -> CodePtr {
    // SAFETY: the engine passes its own arguments, and a compiled file has a name.
    unsafe {
        // Declarations that exist already must not clash with themselves.
        if adoption::has_declarations_of(file) {
            return stamps::compile_statements(file, kind);
        }
        let mark = Mark::now();
        let main = untracked_compiler()(file, kind);
        if main.is_null() {
            return main;
        }
        let (path, version) = (table::bytes((*main).filename), stamps::of(main));
        let has_functions = mark.functions(path).next().is_some();
        let mut classes = mark.top_level_classes(path).peekable();
        if has_functions || classes.peek().is_some() {
            INCLUDED.with_borrow_mut(|list| {
                list.extend(version.to_ne_bytes());
                list.extend_from_slice(path);
                list.push(0);
                for name in classes.filter(|_| !has_functions) {
                    list.extend(name.iter().map(u8::to_ascii_lowercase).chain([b' ']));
                }
                list.push(0);
            });
            adoption::note(path, version, adoption::FileStage::Included);
        }
        main
    }
}
