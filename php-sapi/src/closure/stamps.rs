//! Gives each function a number that is the same in every process that compiles the same text.
//!
//! The number comes from the file's source and the function's place in it. It is set beneath
//! OPcache, which stores it with the code, so the optimizer has no bearing on it.

use std::cell::Cell;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::engine::global;
use crate::ffi::{ClassPtr, CodePtr};
use crate::{ffi, table};

pub(crate) type Compiler = unsafe extern "C" fn(*mut ffi::zend_file_handle, c_int) -> CodePtr;

thread_local! {
    /// Which of a function's reserved pointers holds the stamp.
    static SLOT: Cell<usize> = const { Cell::new(0) };
    static NEXT: Cell<Option<Compiler>> = const { Cell::new(None) };
}

/// # Safety
/// Call it once, during the engine's start-up, before OPcache installs its compiler.
pub(crate) unsafe fn install() {
    // SAFETY: as the caller guarantees.
    unsafe {
        let slot = ffi::zend_get_resource_handle(c"oxphp stamps".as_ptr());
        SLOT.set((slot.try_into()).expect("too many Zend extensions are loaded"));
        NEXT.set((&raw mut ffi::zend_compile_file).replace(Some(compile_whole)));
    }
}

/// Never 0, which marks code that came from no file.
pub(super) fn mix(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish() | 1
}

/// The stamp of the top-level code of a file with this source.
pub(super) fn of_source(source: &[u8]) -> u64 {
    mix(source)
}

/// # Safety
/// `code` must be valid.
pub(super) unsafe fn of(code: CodePtr) -> u64 {
    // SAFETY: as the caller guarantees.
    unsafe { (*code).reserved[SLOT.get()].addr() as u64 }
}

/// The closures and conditional functions written directly in `code`.
///
/// # Safety
/// `code` must stay valid during the iteration.
pub(super) unsafe fn nested(code: CodePtr) -> impl Iterator<Item = CodePtr> {
    // SAFETY: as the caller guarantees; the list has that many entries.
    unsafe {
        (0..(*code).num_dynamic_func_defs as usize)
            .map(move |index| *(*code).dynamic_func_defs.add(index))
    }
}

/// # Safety
/// As for `nested`.
pub(super) unsafe fn search(code: CodePtr, stamp: u64) -> Option<CodePtr> {
    // SAFETY: as the caller guarantees.
    unsafe {
        (of(code) == stamp)
            .then_some(code)
            .or_else(|| nested(code).find_map(|inner| search(inner, stamp)))
    }
}

/// How many functions and classes there were at some moment.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize, usize);

impl Mark {
    pub(super) const START: Self = Self(0, 0);

    /// # Safety
    /// Call it on the engine's thread.
    pub(super) unsafe fn now() -> Self {
        // SAFETY: as the caller guarantees.
        unsafe {
            Self(
                (*global!(compiler_globals.function_table)).nNumOfElements as usize,
                (*global!(compiler_globals.class_table)).nNumOfElements as usize,
            )
        }
    }

    /// The functions of `file` that have been declared since.
    ///
    /// # Safety
    /// Call it on the engine's thread, and declare nothing during the iteration.
    pub(super) unsafe fn functions(self, file: &[u8]) -> impl Iterator<Item = CodePtr> {
        // SAFETY: as the caller guarantees.
        unsafe {
            table::added_since(global!(compiler_globals.function_table), self.0)
                .filter(move |&function| is_from(function, file))
        }
    }

    /// The same for classes, with those that still wait for their declaration to run.
    ///
    /// # Safety
    /// As for `functions`.
    pub(super) unsafe fn classes(self, file: &[u8]) -> impl Iterator<Item = ClassPtr> {
        // SAFETY: as the caller guarantees.
        unsafe {
            table::added_since(global!(compiler_globals.class_table), self.1)
                .filter(move |&class| class_is_from(class, file))
        }
    }

    /// The names of those that are declared unconditionally.
    ///
    /// # Safety
    /// As for `functions`.
    pub(super) unsafe fn top_level_classes(self, file: &[u8]) -> impl Iterator<Item = &[u8]> {
        // SAFETY: as the caller guarantees.
        unsafe {
            (self.classes(file).filter(|&class| is_top_level(class)))
                .map(|class| table::bytes((*class).name))
        }
    }
}

/// # Safety
/// `function` must be a valid function of either kind.
pub(super) unsafe fn is_from(function: CodePtr, file: &[u8]) -> bool {
    // SAFETY: as the caller guarantees; both kinds start with their type.
    unsafe {
        u32::from((*function).type_) == ffi::ZEND_USER_FUNCTION
            && table::bytes((*function).filename) == file
    }
}

/// # Safety
/// `class` must be valid.
pub(super) unsafe fn class_is_from(class: ClassPtr, file: &[u8]) -> bool {
    // SAFETY: as the caller guarantees.
    unsafe {
        (*class).type_ as u32 == ffi::ZEND_USER_CLASS
            && table::bytes((*class).info.user.filename) == file
    }
}

/// # Safety
/// `class` must be valid.
pub(super) unsafe fn is_top_level(class: ClassPtr) -> bool {
    // SAFETY: as the caller guarantees.
    unsafe { (*class).ce_flags & ffi::ZEND_ACC_TOP_LEVEL != 0 }
}

/// With its property hooks, and less the inherited ones.
///
/// # Safety
/// `class` must be written in PHP, and stay unchanged during the iteration.
pub(crate) unsafe fn methods(class: ClassPtr) -> impl Iterator<Item = CodePtr> {
    // SAFETY: as the caller guarantees.
    unsafe {
        let methods = table::pointers(&raw const (*class).function_table);
        let methods = methods.chain(crate::compat::property_hooks(class));
        methods.filter(move |&method: &CodePtr| {
            u32::from((*method).type_) == ffi::ZEND_USER_FUNCTION && (*method).scope == class
        })
    }
}

/// # Safety
/// `code` must have just been compiled.
unsafe fn set(code: CodePtr, stamp: u64) {
    // SAFETY: as the caller guarantees. The slot is ours alone.
    unsafe {
        (*code).reserved[SLOT.get()] = std::ptr::without_provenance_mut(stamp as usize);
        (nested(code).enumerate()).for_each(|(index, inner)| set(inner, mix((stamp, index))));
    }
}

unsafe extern "C" fn compile_whole(file: *mut ffi::zend_file_handle, kind: c_int) -> CodePtr {
    // SAFETY: the engine passes its own arguments.
    unsafe { compile(file, kind, true) }
}

/// Compiles a file less its top-level functions and classes, and without OPcache.
pub(super) unsafe extern "C" fn compile_statements(
    file: *mut ffi::zend_file_handle,
    kind: c_int,
) -> CodePtr {
    // SAFETY: the caller passes what the engine would.
    unsafe { compile(file, kind, false) }
}

/// A compile error may jump across this frame, which owns nothing.
unsafe fn compile(file: *mut ffi::zend_file_handle, kind: c_int, whole: bool) -> CodePtr {
    // SAFETY: a handle keeps its source until the caller destroys it, and all that is new from
    // that file is still private to this process.
    unsafe {
        let (mark, next) = (Mark::now(), NEXT.get().expect("installed"));
        let main = match whole {
            true => next(file, kind),
            false => ffi::ox_compile_statements(Some(next), file, kind),
        };
        if main.is_null() || (*file).buf.is_null() {
            return main;
        }
        let version = of_source(std::slice::from_raw_parts((*file).buf.cast(), (*file).len));
        let path = table::bytes((*main).filename);
        let name = |code: CodePtr| table::bytes((*code).function_name);
        set(main, version);
        (mark.functions(path)).for_each(|function| set(function, mix((version, name(function)))));
        // Names do not tell conditional and anonymous classes apart, so their order does.
        for (index, class) in mark.classes(path).enumerate() {
            let owner = mix((version, whole, index));
            methods(class).for_each(|method| set(method, mix((owner, name(method)))));
        }
        main
    }
}
