//! What the engine looks up when an instruction first runs: a method, a function or a property.
//!
//! It keeps each answer in the function's run-time cache, which a restore empties. So the answers
//! that a request has found are copied into the next snapshot, as far as no script can tell. Each
//! points only to code that is built in or in OPcache's memory, which stays while the snapshot does.
//! The engine uses it only for the class that it was found for, so it neither declares nor loads
//! anything.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use super::classes::is_cached;
use crate::engine::{global, host};
use crate::extension::{contain, guarded};
use crate::ffi::{ClassPtr, CodePtr, StringPtr};
use crate::{ffi, table};

/// An instruction, and what it has cached.
#[derive(Clone, Copy)]
pub struct Site {
    code: CodePtr,
    position: u32,
    words: [usize; 3],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cached {
    /// A function that is called by name.
    Function,
    /// That the namespace has no function in place of a built-in one.
    NoOverride,
    /// A class, and its method.
    Method,
    /// A class, the offset of its property, and that property's type.
    Property,
}

thread_local! {
    /// The sites that the snapshot has been offered.
    static TRIED: RefCell<HashSet<(CodePtr, u32)>> = RefCell::default();
    /// The words which say that a namespace has no function of some name.
    static GLOBAL_CALLS: RefCell<Vec<*mut usize>> = const { RefCell::new(Vec::new()) };
    static IS_OBSERVING: Cell<bool> = const { Cell::new(false) };
}

/// With the offset in bytes of its first word.
unsafe fn cached_by(op: *const ffi::zend_op) -> Option<(Cached, u32)> {
    // SAFETY: the callers pass an instruction.
    unsafe {
        let has_name = u32::from((*op).op2_type) == ffi::IS_CONST;
        let (cached, offset) = match u32::from((*op).opcode) {
            ffi::ZEND_INIT_FCALL
            | ffi::ZEND_INIT_FCALL_BY_NAME
            | ffi::ZEND_INIT_NS_FCALL_BY_NAME => (Cached::Function, (*op).result.num),
            ffi::ZEND_JMP_FRAMELESS => (Cached::NoOverride, (*op).extended_value),
            ffi::ZEND_INIT_METHOD_CALL | ffi::ZEND_INIT_STATIC_METHOD_CALL if has_name => {
                (Cached::Method, (*op).result.num)
            }
            ffi::ZEND_FETCH_OBJ_R
            | ffi::ZEND_FETCH_OBJ_W
            | ffi::ZEND_FETCH_OBJ_RW
            | ffi::ZEND_FETCH_OBJ_IS
            | ffi::ZEND_FETCH_OBJ_FUNC_ARG
            | ffi::ZEND_ISSET_ISEMPTY_PROP_OBJ
            | ffi::ZEND_ASSIGN_OBJ
                if has_name =>
            {
                (Cached::Property, (*op).extended_value)
            }
            _ => return None,
        };
        // The lowest bits are flags.
        Some((cached, offset & !(size_of::<usize>() as u32 - 1)))
    }
}

impl Cached {
    fn words(self) -> usize {
        match self {
            Self::Method => 2,
            Self::Property => 3,
            _ => 1,
        }
    }
}

unsafe fn is_lasting(function: *const ffi::zend_function) -> bool {
    // SAFETY: the callers pass a function.
    unsafe {
        u32::from((*function).type_) == ffi::ZEND_INTERNAL_FUNCTION
            || (*function).common.fn_flags & ffi::ZEND_ACC_IMMUTABLE != 0
    }
}

/// A literal operand, which for a name is followed by the keys that the engine tries for it.
unsafe fn literal<'a>(op: *const ffi::zend_op, second: bool, index: usize) -> &'a [u8] {
    // SAFETY: the callers know that the operand has this many literals, all strings.
    unsafe {
        let first = ffi::ox_operand(std::ptr::null_mut(), op, second);
        table::bytes((*first.add(index)).value.str_)
    }
}

/// The function that this instruction would find now.
unsafe fn named_function(op: *const ffi::zend_op) -> Option<*mut ffi::zend_function> {
    // SAFETY: the callers pass an instruction that caches a function, on the engine's thread.
    unsafe {
        let functions = global!(executor_globals.function_table);
        let find = |index| table::find(functions, literal(op, true, index));
        match u32::from((*op).opcode) {
            ffi::ZEND_INIT_FCALL => find(0),
            ffi::ZEND_INIT_FCALL_BY_NAME => find(1),
            _ => find(1).or_else(|| find(2)),
        }
    }
}

/// Lists the sites that are new. Call it after a request, before the restore.
pub fn call_sites(mut found: impl FnMut(Site)) {
    host();
    // SAFETY: `host` checked the thread. The request has ended without freeing any class or
    // function, and a word is followed as a pointer only once it has been found in a table.
    unsafe {
        let is_builtin = |&class: &ClassPtr| (*class).type_ as u32 == ffi::ZEND_INTERNAL_CLASS;
        let mut classes: Vec<ClassPtr> = table::pointers(global!(executor_globals.class_table))
            .filter(|class| is_cached(*class) || is_builtin(class))
            .collect();
        classes.sort_unstable();
        classes.dedup();
        let class = |word| Some(word as ClassPtr).filter(|it| classes.binary_search(it).is_ok());
        let is = |function: Option<*mut ffi::zend_function>, word| {
            function.is_some_and(|function| function.addr() == word && is_lasting(function))
        };

        let own_methods = |class: ClassPtr| {
            table::pointers(&raw const (*class).function_table)
                .filter(move |&code: &CodePtr| (*code).scope == class)
        };
        let cached_classes = classes.iter().copied().filter(|&class| is_cached(class));
        let functions = table::pointers(global!(executor_globals.function_table))
            .filter(|&code: &CodePtr| u32::from((*code).type_) == ffi::ZEND_USER_FUNCTION);
        let all = cached_classes.flat_map(own_methods).chain(functions);
        for code in all.filter(|code| is_lasting(code.cast())) {
            let cache = ffi::ox_run_time_cache(code);
            for position in (0..(*code).last).take_while(|_| !cache.is_null()) {
                let op = (*code).opcodes.add(position as usize);
                let Some((cached, offset)) = cached_by(op) else {
                    continue;
                };
                let mut words = [0; 3];
                let source = cache.byte_add(offset as usize).cast::<usize>();
                (words.as_mut_ptr()).copy_from_nonoverlapping(source, cached.words());
                if words[0] == 0 || TRIED.with_borrow(|tried| tried.contains(&(code, position))) {
                    continue;
                }
                let method_of = |class: ClassPtr| {
                    table::find(&raw const (*class).function_table, literal(op, true, 1))
                };
                let lasts = match cached {
                    Cached::Function => is(named_function(op), words[0]),
                    Cached::NoOverride => words[0] == ffi::ZEND_JMP_FL_HIT as usize,
                    Cached::Method => is(class(words[0]).and_then(method_of), words[1]),
                    Cached::Property => {
                        class(words[0]).is_some() && ffi::ox_is_plain_property(words[1])
                    }
                };
                if lasts {
                    found(Site {
                        code,
                        position,
                        words,
                    });
                }
            }
        }
    }
}

pub(super) fn forget() {
    TRIED.take();
    GLOBAL_CALLS.take();
}

/// A namespace's function takes the place of the global one of the same name.
unsafe extern "C" fn note_function(_: CodePtr, name: StringPtr) {
    // SAFETY: the engine calls this on its thread, with the name in lower case. Each listed word
    // lies in a cache of the running request's.
    unsafe {
        let name = table::bytes(name);
        let functions = global!(executor_globals.function_table);
        if let Some(separator) = name.iter().rposition(|&byte| byte == b'\\')
            && table::find::<()>(functions, &name[separator + 1..]).is_some()
        {
            GLOBAL_CALLS.take().into_iter().for_each(|word| *word = 0);
        }
    }
}

impl Site {
    /// Gives the instruction its answer, if the same look-up would find that now. Returns false
    /// after a fatal error.
    ///
    /// # Safety
    /// This process must have found the site, and have kept its engine's request open since.
    pub unsafe fn fill(self) -> bool {
        host();
        TRIED.with_borrow_mut(|tried| tried.insert((self.code, self.position)));
        // SAFETY: `host` checked the thread. While a request is open, OPcache's memory stays.
        let fill = || unsafe {
            let op = (*self.code).opcodes.add(self.position as usize);
            let (cached, offset) = cached_by(op)?;
            let opcode = u32::from((*op).opcode);
            let is_right = match cached {
                Cached::Function => named_function(op).is_some_and(|it| it.addr() == self.words[0]),
                Cached::NoOverride => {
                    let functions = global!(executor_globals.function_table);
                    table::find::<()>(functions, literal(op, false, 0)).is_none()
                }
                // With a class that is named, the engine would not check that it is declared.
                _ if opcode == ffi::ZEND_INIT_STATIC_METHOD_CALL
                    && u32::from((*op).op1_type) == ffi::IS_CONST =>
                {
                    table::find_class(literal(op, false, 1))
                        .is_some_and(|it| it.addr() == self.words[0])
                }
                _ => true,
            };
            let callee = match cached {
                Cached::Function => self.words[0],
                Cached::Method => self.words[1],
                _ => 0,
            } as *mut ffi::zend_function;
            // The engine expects a function that it finds in a cache to have a cache of its own.
            let prepare = || {
                if !callee.is_null() && u32::from((*callee).type_) == ffi::ZEND_USER_FUNCTION {
                    ffi::zend_init_func_run_time_cache(callee.cast());
                }
                ffi::zend_init_func_run_time_cache(self.code);
            };
            guarded(prepare).ok()?;
            let target = ffi::ox_run_time_cache(self.code)
                .byte_add(offset as usize)
                .cast::<usize>();
            if is_right && *target == 0 {
                target.copy_from_nonoverlapping(self.words.as_ptr(), cached.words());
                // A function in the namespace may yet take the global one's place.
                if cached == Cached::NoOverride || opcode == ffi::ZEND_INIT_NS_FCALL_BY_NAME {
                    GLOBAL_CALLS.with_borrow_mut(|words| words.push(target));
                    if !IS_OBSERVING.replace(true) {
                        ffi::zend_observer_function_declared_register(Some(note_function));
                    }
                }
            }
            Some(())
        };
        contain(fill).is_ok()
    }
}
