//! Lists the included files that declare something, and gives another process those declarations
//! without running the files.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::c_int;

use super::stamps::{self, Code, Compiler, Mark};
use crate::engine::{global, host};
use crate::extension::{Result, guarded};
use crate::{ffi, table};

type Class = *mut ffi::zend_class_entry;
type Autoloader = unsafe extern "C" fn(*mut ffi::zend_string, *mut ffi::zend_string) -> Class;

/// A file as it was when it was compiled.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub path: &'a [u8],
    version: u64,
}

impl<'a> Source<'a> {
    /// Reads what [`included`] has written.
    pub fn list(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (version, rest) = bytes.split_first_chunk()?;
            let path = std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_bytes();
            bytes = &rest[path.len() + 1..];
            let version = u64::from_ne_bytes(*version);
            Some(Self { path, version })
        })
    }

    fn write(self, out: &mut Vec<u8>) {
        out.extend(self.version.to_ne_bytes());
        out.extend(self.path);
        out.push(0);
    }

    pub fn has_text(self, text: &[u8]) -> bool {
        stamps::of_source(text) == self.version
    }
}

#[derive(Clone, Copy)]
struct Loaded {
    version: u64,
    /// The top-level code of a file that has only been declared, or null.
    main: Code,
    has_run: bool,
}

/// What a process that takes on the declarations of others has.
#[derive(Default)]
struct Adopted {
    files: HashMap<Box<[u8]>, Loaded>,
    /// Classes that are linked at their first use, by their name in lower case.
    waiting: HashMap<Box<[u8]>, *const ffi::zend_op>,
}

thread_local! {
    static INCLUDED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static ADOPTED: RefCell<Option<Adopted>> = const { RefCell::new(None) };
    static NEXT_COMPILER: Cell<Option<Compiler>> = const { Cell::new(None) };
    static NEXT_AUTOLOADER: Cell<Option<Autoloader>> = const { Cell::new(None) };
}

fn with_adopted<T>(action: impl FnOnce(&mut Adopted) -> T) -> Option<T> {
    ADOPTED.with_borrow_mut(|adopted| adopted.as_mut().map(action))
}

fn loaded(path: &[u8]) -> Option<Loaded> {
    with_adopted(|adopted| adopted.files.get(path).copied()).flatten()
}

/// Starts the list. Call it once the engine has started, so that it sees OPcache's hits too.
pub fn track() {
    host();
    // SAFETY: `host` checked the thread.
    let next = unsafe { (&raw mut ffi::zend_compile_file).replace(Some(compile)) };
    assert!(NEXT_COMPILER.replace(next).is_none(), "tracked twice");
}

/// Allows [`declare`]. Call it after [`track`], before the process's only PHP request.
pub fn adopt() {
    assert!(NEXT_COMPILER.get().is_some(), "nothing is tracked");
    ADOPTED.set(Some(Adopted::default()));
    // SAFETY: only the engine's thread has a next compiler.
    NEXT_AUTOLOADER.set(unsafe { (&raw mut ffi::zend_autoload).replace(Some(autoload)) });
}

/// Appends the files with top-level functions or classes that this PHP request has included.
pub fn included(out: &mut Vec<u8>) {
    INCLUDED.with_borrow(|list| out.extend_from_slice(list));
}

pub(super) fn forget() {
    INCLUDED.with_borrow_mut(Vec::clear);
}

/// A compile error may jump across this frame, which owns nothing then.
unsafe extern "C" fn compile(file: *mut ffi::zend_file_handle, kind: c_int) -> Code {
    // SAFETY: the engine passes its own arguments, and a compiled file has a name.
    unsafe {
        let (known, mark) = (already_loaded(file), Mark::now());
        let main = match known {
            // Its declarations exist, and must not clash with themselves.
            Some(_) => stamps::compile_statements(file, kind),
            None => NEXT_COMPILER.get().expect("tracked")(file, kind),
        };
        if main.is_null() || known.is_some_and(|known| known.has_run) {
            return main;
        }
        let path = table::bytes((*main).filename);
        let is_top_level = |class: Class| (*class).ce_flags & ffi::ZEND_ACC_TOP_LEVEL != 0;
        if known.is_some()
            || mark.functions(path).next().is_some()
            || mark.classes(path).any(is_top_level)
        {
            let version = known.map_or(stamps::of(main), |known| known.version);
            INCLUDED.with_borrow_mut(|list| Source { path, version }.write(list));
            let loaded = Loaded {
                version,
                main: known.map_or(std::ptr::null_mut(), |known| known.main),
                has_run: true,
            };
            with_adopted(|adopted| adopted.files.insert(path.into(), loaded));
        }
        main
    }
}

/// # Safety
/// `file` must be valid. It may bail out.
unsafe fn already_loaded(file: *mut ffi::zend_file_handle) -> Option<Loaded> {
    with_adopted(|_| ())?;
    // SAFETY: as the caller guarantees. The resolved path is ours to release.
    unsafe {
        let path = match (*file).opened_path {
            path if path.is_null() => ffi::zend_resolve_path?((*file).filename),
            path => ffi::ox_copy_string(path),
        };
        let known = loaded(table::bytes(
            Some(path)
                .filter(|path| !path.is_null())
                .unwrap_or((*file).filename),
        ));
        ffi::ox_release_string(path);
        known
    }
}

unsafe extern "C" fn autoload(name: *mut ffi::zend_string, key: *mut ffi::zend_string) -> Class {
    // SAFETY: the engine passes its own arguments, and a declared file's code is never freed.
    // A linking error may jump across this frame, which owns nothing.
    unsafe {
        let lower = table::bytes(key);
        let Some(declaration) = with_adopted(|adopted| adopted.waiting.get(lower).copied())
            .flatten()
            .filter(|&declaration| waiting_class(declaration).is_some())
        else {
            return (NEXT_AUTOLOADER.get()).map_or(std::ptr::null_mut(), |next| next(name, key));
        };
        let names = ffi::ox_declared_names(declaration);
        ffi::do_bind_class(names, ffi::ox_declared_parent(declaration));
        table::find(global!(executor_globals.class_table), lower).unwrap_or_default()
    }
}

/// # Safety
/// `declaration` must be a valid opcode that declares a class.
unsafe fn waiting_class(declaration: *const ffi::zend_op) -> Option<Class> {
    // SAFETY: as the caller guarantees.
    unsafe {
        let key = (*ffi::ox_declared_names(declaration).add(1)).value.str_;
        table::find(global!(executor_globals.class_table), table::bytes(key))
    }
}

/// Null if the file cannot be read or parsed.
fn compile_quietly(compiler: Compiler, path: &[u8]) -> Result<Code> {
    // SAFETY: the shim copies the path, and the closure owns nothing.
    unsafe { guarded(|| ffi::ox_compile_quietly(Some(compiler), path.as_ptr().cast(), path.len())) }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    Yes,
    /// The file is gone, and so are its declarations.
    Missing,
    /// This process has the declarations of another text of that file.
    OtherVersion,
    /// Another file has declared one of its classes.
    NameTaken,
}

/// Makes the file's top-level functions and classes exist. A function whose name is taken is a
/// fatal error. If the file is included later, the rest of it runs.
pub fn declare(source: Source) -> Result<Declared> {
    let mut declared = Declared::Yes;
    let version = match loaded(source.path) {
        Some(loaded) => loaded.version,
        None => {
            host();
            // SAFETY: `host` checked the thread.
            let mark = unsafe { Mark::now() };
            let main = compile_quietly(NEXT_COMPILER.get().expect("tracked"), source.path)?;
            if main.is_null() {
                return Ok(Declared::Missing);
            }
            // SAFETY: the code is ours, and stays until the PHP request ends.
            let version = unsafe { stamps::of(main) };
            with_adopted(|adopted| {
                let loaded = Loaded {
                    version,
                    main,
                    has_run: false,
                };
                adopted.files.insert(source.path.into(), loaded);
                // SAFETY: as above.
                if !unsafe { adopted.list_classes(main, mark) } {
                    declared = Declared::NameTaken;
                }
            });
            version
        }
    };
    Ok(match version == source.version {
        true => declared,
        false => Declared::OtherVersion,
    })
}

impl Adopted {
    /// Notes the classes that only running `main` would declare. Returns false if a name is taken.
    ///
    /// # Safety
    /// `main` must stay valid until the PHP request ends.
    unsafe fn list_classes(&mut self, main: Code, before: Mark) -> bool {
        // SAFETY: as the caller guarantees.
        unsafe {
            let (path, classes) = (
                table::bytes((*main).filename),
                global!(executor_globals.class_table),
            );
            let mut all_free = !before.classes(path).any(|class| {
                let name = table::bytes((*class).name).to_ascii_lowercase();
                (*class).ce_flags & ffi::ZEND_ACC_TOP_LEVEL != 0
                    && self.waiting.contains_key(&*name)
            });
            for opcode in super::opcodes(main) {
                if [ffi::ZEND_DECLARE_CLASS, ffi::ZEND_DECLARE_CLASS_DELAYED]
                    .contains(&opcode.opcode.into())
                    && waiting_class(opcode)
                        .is_some_and(|class| (*class).ce_flags & ffi::ZEND_ACC_TOP_LEVEL != 0)
                {
                    let name = table::bytes((*ffi::ox_declared_names(opcode)).value.str_);
                    all_free &= match table::find(classes, name) {
                        Some(class) => stamps::class_is_from(class, path),
                        None => {
                            std::ptr::eq(*self.waiting.entry(name.into()).or_insert(opcode), opcode)
                        }
                    };
                }
            }
            all_free
        }
    }
}

/// The top-level code of a file that has been declared.
pub(super) fn declared_code(path: &[u8]) -> Option<Code> {
    Some(loaded(path)?.main).filter(|main| !main.is_null())
}

/// Compiles the file for the closures outside its functions and classes. Null if that fails.
pub(super) fn top_level_code(path: &[u8]) -> Result<Code> {
    // Where declarations are adopted, a file that has any is known by now, so OPcache can serve.
    match with_adopted(|adopted| adopted.files.contains_key(path)) {
        Some(false) => compile_quietly(compile, path),
        _ => compile_quietly(stamps::compile_statements, path),
    }
}
