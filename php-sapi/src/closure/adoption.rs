//! Gives a long-lived process the top-level functions and classes of files that another has
//! included, without running those files.
//!
//! A file with functions is compiled at once. One with only classes waits until a class is needed,
//! and the autoloaders then come first: libraries put code around a class, and count on its running.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::sources::{self, Source};
use super::stamps::{self, Compiler, Mark};
use crate::engine::{bail_out, host};
use crate::extension::{self, ERROR, Result, Stop, contain, guarded};
use crate::ffi::{self, ClassPtr, CodePtr, StringPtr};
use crate::table::{self, find_class};

type Autoloader = unsafe extern "C" fn(StringPtr, StringPtr) -> ClassPtr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileStage {
    /// It has not been compiled here.
    Promised,
    /// With its top-level code, which stays until the PHP request ends.
    Declared(CodePtr),
    Included,
}

#[derive(Clone, Copy)]
struct Known {
    version: u64,
    stage: FileStage,
}

#[derive(Default)]
struct Adopted {
    /// By path.
    files: HashMap<Box<[u8]>, Known>,
    /// The files of classes that need not exist yet, by their name in lower case.
    owners: HashMap<Box<[u8]>, Box<[u8]>>,
    /// The declarations of compiled classes that are linked at their first use.
    waiting: HashMap<Box<[u8]>, *const ffi::zend_op>,
}

thread_local! {
    static ADOPTED: RefCell<Option<Adopted>> = const { RefCell::new(None) };
    static NEXT_AUTOLOADER: Cell<Option<Autoloader>> = const { Cell::new(None) };
}

fn with_adopted<T>(action: impl FnOnce(&mut Adopted) -> T) -> Option<T> {
    ADOPTED.with_borrow_mut(|adopted| adopted.as_mut().map(action))
}

fn known(path: &[u8]) -> Option<Known> {
    with_adopted(|adopted| adopted.files.get(path).copied()).flatten()
}

pub(super) fn note(path: &[u8], version: u64, stage: FileStage) {
    with_adopted(|adopted| adopted.files.insert(path.into(), Known { version, stage }));
}

/// Allows [`adopt`]. Call it after [`sources::track`], before the process's only PHP request.
pub fn enable() {
    host();
    ADOPTED.set(Some(Adopted::default()));
    // SAFETY: `host` checked the thread.
    NEXT_AUTOLOADER.set(unsafe { (&raw mut ffi::zend_autoload).replace(Some(autoload)) });
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Adoption {
    /// Also for a file that is gone, whose declarations are then missing.
    Done,
    /// This process has the declarations of another text of that file.
    OtherVersion,
    /// Another file has one of its classes.
    NameTaken,
}

/// The error for [`Adoption::OtherVersion`].
pub fn changed(path: &[u8], error: &extension::Class) -> Stop {
    let problem = b" has changed since the task's dispatcher compiled it";
    error.throw([path, problem].concat())
}

/// A function whose name is taken is a fatal error. If the file is included later, the rest of it
/// runs.
pub fn adopt(source: Source) -> Result<Adoption> {
    host();
    let mut all_free = true;
    if known(source.path).is_none() {
        if source.has_only_classes() {
            note(source.path, source.version, FileStage::Promised);
            (source.classes()).for_each(|name| all_free &= reserve(name, source.path));
        } else {
            all_free = declare(source.path)?;
        }
    }
    Ok(match known(source.path) {
        Some(known) if known.version != source.version => Adoption::OtherVersion,
        _ if all_free => Adoption::Done,
        _ => Adoption::NameTaken,
    })
}

/// Returns false if another file has a class of that name.
fn reserve(name: &[u8], path: &[u8]) -> bool {
    // SAFETY: the class is in the engine's table.
    find_class(name).is_none_or(|class| unsafe { stamps::class_is_from(class, path) })
        && with_adopted(|adopted| {
            **adopted.owners.entry(name.into()).or_insert(path.into()) == *path
        }) == Some(true)
}

/// Compiles a file without running it. Returns false if one of its class names is taken.
fn declare(path: &[u8]) -> Result<bool> {
    host();
    // SAFETY: `host` checked the thread. The code is ours, and is never freed.
    unsafe {
        let mark = Mark::now();
        let main = compile_quietly(sources::untracked_compiler(), path)?;
        if main.is_null() {
            return Ok(true);
        }
        note(path, stamps::of(main), FileStage::Declared(main));
        let taken = (mark.top_level_classes(path))
            .filter(|name| !reserve(&name.to_ascii_lowercase(), path))
            .count();
        for opcode in super::opcodes(main) {
            if [ffi::ZEND_DECLARE_CLASS, ffi::ZEND_DECLARE_CLASS_DELAYED]
                .contains(&opcode.opcode.into())
                && waiting_class(opcode).is_some_and(|class| stamps::is_top_level(class))
            {
                let name = table::bytes((*ffi::ox_declared_names(opcode)).value.str_);
                with_adopted(|adopted| _ = adopted.waiting.entry(name.into()).or_insert(opcode));
            }
        }
        Ok(taken == 0)
    }
}

/// # Safety
/// `file` must be valid. It may bail out.
pub(super) unsafe fn has_declarations_of(file: *mut ffi::zend_file_handle) -> bool {
    if with_adopted(|_| ()).is_none() {
        return false;
    }
    // SAFETY: as the caller guarantees. The resolved path is ours to release.
    unsafe {
        let path = match (*file).opened_path {
            path if path.is_null() => {
                (ffi::zend_resolve_path).map_or(path, |resolve| resolve((*file).filename))
            }
            path => ffi::ox_copy_string(path),
        };
        let name = Some(path).filter(|path| !path.is_null());
        let known = known(table::bytes(name.unwrap_or((*file).filename)));
        ffi::ox_release_string(path);
        known.is_some_and(|known| known.stage != FileStage::Promised)
    }
}

unsafe extern "C" fn autoload(name: StringPtr, key: StringPtr) -> ClassPtr {
    // SAFETY: the engine passes its own arguments. Each call into it is guarded, and a fatal error
    // is raised again when nothing is owned any more.
    unsafe {
        let ask_autoloaders = || guarded(|| _ = NEXT_AUTOLOADER.get().map(|next| next(name, key)));
        if contain(|| load(table::bytes(key), ask_autoloaders)).is_err() {
            bail_out();
        }
        find_class(table::bytes(key)).unwrap_or_default()
    }
}

fn load(name: &[u8], ask_autoloaders: impl FnOnce() -> Result<()>) -> Result<()> {
    let owner = with_adopted(|adopted| adopted.owners.get(name).cloned()).flatten();
    let Some((before, path)) = owner.and_then(|path| known(&path).zip(Some(path))) else {
        return ask_autoloaders();
    };
    if before.stage == FileStage::Promised {
        ask_autoloaders()?;
        if crate::builtin::is_throwing() {
            return Ok(());
        } else if find_class(name).is_none() {
            keep_promise(&path)?;
        }
        if known(&path).is_some_and(|now| now.version != before.version) {
            return Err(changed(&path, &ERROR));
        }
    }
    match with_adopted(|adopted| adopted.waiting.get(name).copied()).flatten() {
        // SAFETY: a declared file's code is never freed, and the closure owns nothing.
        Some(opcode) if find_class(name).is_none() => unsafe {
            guarded(|| {
                if waiting_class(opcode).is_some() {
                    let names = ffi::ox_declared_names(opcode);
                    ffi::do_bind_class(names, ffi::ox_declared_parent(opcode));
                }
            })
        },
        _ => Ok(()),
    }
}

fn keep_promise(path: &[u8]) -> Result<()> {
    match known(path) {
        Some(known) if known.stage == FileStage::Promised => declare(path).map(drop),
        _ => Ok(()),
    }
}

/// # Safety
/// `declaration` must be a valid opcode that declares a class.
unsafe fn waiting_class(declaration: *const ffi::zend_op) -> Option<ClassPtr> {
    // SAFETY: as the caller guarantees.
    unsafe {
        let key = (*ffi::ox_declared_names(declaration).add(1)).value.str_;
        find_class(table::bytes(key))
    }
}

/// Null if the file cannot be read or parsed.
fn compile_quietly(compiler: Compiler, path: &[u8]) -> Result<CodePtr> {
    // SAFETY: the shim copies the path, and the closure owns nothing.
    unsafe { guarded(|| ffi::ox_compile_quietly(Some(compiler), path.as_ptr().cast(), path.len())) }
}

/// Sees to it that an adopted file has been compiled. Returns its top-level code unless that has run.
pub(super) fn declared_code(path: &[u8]) -> Result<Option<CodePtr>> {
    keep_promise(path)?;
    Ok(known(path).and_then(|known| match known.stage {
        FileStage::Declared(main) => Some(main),
        FileStage::Promised | FileStage::Included => None,
    }))
}

/// Compiles the file for the closures outside its functions and classes. Null if that fails.
pub(super) fn top_level_code(path: &[u8]) -> Result<CodePtr> {
    // Where declarations are adopted, a file that has any is known by now, so OPcache can serve.
    match with_adopted(|adopted| adopted.files.contains_key(path)) {
        Some(false) => compile_quietly(sources::compile, path),
        _ => compile_quietly(stamps::compile_statements, path),
    }
}
