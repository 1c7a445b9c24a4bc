//! Which attributes apply to a call.

use std::ptr::NonNull;

use super::UserCall;
use crate::engine::{global, host};
use crate::extension::{Class, Result, Value, guarded, unless_thrown};
use crate::ffi::{ClassPtr, StringPtr};
use crate::{ffi, table};

/// PHP's own, which are common on small methods. They earn a function no prologue.
const INERT: [&[u8]; 4] = [
    b"allowdynamicproperties",
    b"attribute",
    b"override",
    b"returntypewillchange",
];

/// Nor do the profiler's, which only its observer reads.
fn is_inert(lower_case_name: &[u8]) -> bool {
    INERT.contains(&lower_case_name) || lower_case_name.starts_with(br"oxphp\profile\")
}

/// A class, interface or trait. One of the program's must be forgotten when the engine's request
/// ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClassId(NonNull<ffi::zend_class_entry>);

impl ClassId {
    pub(super) fn new(entry: ClassPtr) -> Option<Self> {
        NonNull::new(entry).map(Self)
    }

    pub fn of(class: &Class) -> Self {
        Self::new(class.entry()).expect("it is declared")
    }

    /// Runs the autoloaders if need be.
    pub fn load(name: &Value) -> Result<Option<Self>> {
        assert!(name.as_bytes().is_some(), "a string");
        let name = name.as_ptr();
        // SAFETY: the caller keeps the string alive.
        let entry = unsafe { guarded(|| ffi::zend_lookup_class((*name).value.str_)) }?;
        unless_thrown(Self::new(entry))
    }

    /// The program's classes so far.
    pub fn all() -> Vec<Self> {
        host();
        // SAFETY: `host` checked the thread, and that table holds classes.
        unsafe { table::pointers(global!(executor_globals.class_table)) }
            .filter_map(Self::new)
            .filter(|class| class.entry().type_ as u32 == ffi::ZEND_USER_CLASS)
            .collect()
    }

    /// # Safety
    /// `key` must be a live string.
    unsafe fn loaded(key: StringPtr) -> Option<Self> {
        // SAFETY: as the caller guarantees, and that table holds classes.
        unsafe {
            let found = ffi::zend_hash_find(global!(executor_globals.class_table), key);
            Self::new(found.as_ref()?.value.ce)
        }
    }

    pub(super) fn entry(&self) -> &ffi::zend_class_entry {
        // SAFETY: a class lasts as long as the engine's request, and callers do not keep this.
        unsafe { self.0.as_ref() }
    }

    pub fn name(&self) -> &[u8] {
        // SAFETY: as in `entry`.
        unsafe { table::bytes(self.entry().name) }
    }

    /// As messages show it.
    pub fn shown_name(&self) -> &[u8] {
        // SAFETY: as in `entry`.
        unsafe { table::shown(self.entry().name) }
    }

    pub fn implements(self, interface: &Class) -> bool {
        // SAFETY: it only reads.
        unsafe { ffi::instanceof_function_slow(self.0.as_ptr(), interface.entry()) }
    }

    /// Whether a function with this attribute alone has no prologue.
    pub fn is_inert(self) -> bool {
        is_inert(&self.name().to_ascii_lowercase())
    }

    pub(super) fn attributes(self) -> *const ffi::HashTable {
        self.entry().attributes
    }

    /// Only for a linked class.
    fn parent(self) -> Option<Self> {
        // SAFETY: linking has replaced the parent's name with the parent.
        Self::new(unsafe { self.entry().__bindgen_anon_1.parent })
    }

    fn traits(&self) -> impl Iterator<Item = Self> {
        let class = self.entry();
        // SAFETY: the class has that many names.
        (0..class.num_traits as usize)
            .filter_map(|index| unsafe { Self::loaded((*class.trait_names.add(index)).lc_name) })
    }

    /// Those written in PHP, inherited ones included.
    pub(super) fn methods<'a>(self) -> impl Iterator<Item = &'a ffi::zend_op_array> {
        // SAFETY: that table holds functions, which all begin with their type.
        unsafe {
            table::pointers::<ffi::zend_function>(&self.entry().function_table)
                .filter(|&method| u32::from((*method).type_) == ffi::ZEND_USER_FUNCTION)
                .map(|method| &(*method).op_array)
        }
    }

    /// Inheritance and traits copy a method's header, but share its instructions.
    fn has(self, method: &ffi::zend_op_array) -> bool {
        self.methods().any(|own| own.opcodes == method.opcodes)
    }
}

/// Those of the declaration itself, and not of its parameters.
///
/// # Safety
/// `list` must be null, or a list of attributes that outlives the iteration.
unsafe fn own(list: *const ffi::HashTable) -> impl Iterator<Item = *mut ffi::zend_attribute> {
    // SAFETY: as the caller guarantees. Such a list is packed.
    unsafe {
        (0..list.as_ref().map_or(0, |list| list.nNumUsed as usize))
            .map(move |index| (*list).__bindgen_anon_1.arPacked.add(index))
            .map(|entry| (*entry).value.ptr.cast::<ffi::zend_attribute>())
            .filter(|&attribute| (*attribute).offset == 0)
    }
}

/// # Safety
/// As for `own`.
pub(super) unsafe fn has_candidate(list: *const ffi::HashTable) -> bool {
    // SAFETY: as the caller guarantees.
    unsafe { own(list).any(|attribute| !is_inert(table::bytes((*attribute).lcname))) }
}

/// The attributes whose class is loaded and `wanted`.
///
/// # Safety
/// As for `own`.
pub(super) unsafe fn select(
    list: *const ffi::HashTable,
    wanted: &impl Fn(ClassId) -> bool,
) -> impl Iterator<Item = (*mut ffi::zend_attribute, ClassId)> {
    // SAFETY: as the caller guarantees.
    unsafe {
        own(list)
            .filter_map(|attribute| Some((attribute, ClassId::loaded((*attribute).lcname)?)))
            .filter(move |&(_, class)| wanted(class))
    }
}

/// One attribute as it applies to one function. It is unique while [`Attribute::pin`] is held.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence([usize; 4]);

pub struct Attribute<'a> {
    pub class: ClassId,
    call: &'a UserCall,
    raw: *mut ffi::zend_attribute,
    list: *const ffi::HashTable,
    /// What `self` means in its arguments.
    scope: ClassPtr,
}

impl Attribute<'_> {
    pub fn occurrence(&self) -> Occurrence {
        let code = self.call.code();
        let (body, name) = (code.opcodes.addr(), code.function_name.addr());
        Occurrence([self.raw.addr(), body, name, code.scope.addr()])
    }

    /// A closure's code may be freed, and another's then be compiled to the same addresses.
    pub fn pin(&self) -> Result<Value> {
        let list = self.list.cast_mut();
        // SAFETY: the running function keeps the list alive, and the zval gets a count of its own.
        unsafe { Value::made_by(|out| ffi::ox_share_table(out, list)) }
    }

    /// Evaluates the arguments, and runs the constructor.
    pub fn instantiate(&self) -> Result<Value> {
        let (class, raw, scope) = (self.class.0.as_ptr(), self.raw, self.scope);
        // SAFETY: the running function keeps all three alive.
        unsafe { Value::made_by(|out| ffi::ox_instantiate_attribute(out, class, raw, scope)) }
            .and_then(unless_thrown)
    }
}

impl UserCall {
    /// Shows `visit` the attributes of the classes that have this method, from the called one
    /// upwards, then those of the traits that it came through, then its own.
    pub fn visit_attributes<'a>(
        &'a self,
        wanted: impl Fn(ClassId) -> bool,
        mut visit: impl FnMut(Attribute<'a>),
    ) {
        let code = self.code();
        let mut offer = |list, scope, holds: &dyn Fn() -> bool| {
            // SAFETY: the running function keeps its list alive, and classes outlive the call.
            for (raw, class) in unsafe { select(list, &wanted) }.filter(|_| holds()) {
                visit(Attribute {
                    class,
                    call: self,
                    raw,
                    list,
                    scope,
                });
            }
        };
        if let Some(owner) = self.class() {
            let mut offer_class = |class: ClassId| {
                let holds = || class == owner || class.has(code);
                offer(class.attributes(), class.0.as_ptr(), &holds);
            };
            std::iter::successors(self.called_class(), |class| class.parent())
                .take_while(|&class| class != owner)
                .for_each(&mut offer_class);
            visit_with_traits(owner, &mut offer_class);
        }
        offer(code.attributes, code.scope, &|| true);
    }
}

fn visit_with_traits(class: ClassId, visit: &mut impl FnMut(ClassId)) {
    visit(class);
    for used in class.traits() {
        visit_with_traits(used, visit);
    }
}
