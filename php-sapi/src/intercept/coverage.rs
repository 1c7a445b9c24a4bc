//! Finds the methods that an attribute is meant for, but whose calls cannot be intercepted.

use super::ClassId;
use super::attributes::select;
use crate::{ffi, table};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GapKind {
    Abstract,
    /// The trait was compiled without a prologue.
    FromTrait,
    /// So was the parent. Only public methods count.
    Inherited,
}

pub struct Gap {
    pub kind: GapKind,
    pub attribute: ClassId,
    pub method: Vec<u8>,
}

impl ClassId {
    /// Nothing for a class that is not linked yet.
    pub fn gaps(self, wanted: impl Fn(ClassId) -> bool) -> Vec<Gap> {
        let flags = self.entry().ce_flags;
        let first = |list| {
            // SAFETY: a class keeps its lists alive, and those of its methods.
            unsafe { select(list, &wanted) }
                .next()
                .map(|(_, class)| class)
        };
        let on_class = first(self.attributes());
        let is_interface = flags & ffi::ZEND_ACC_INTERFACE != 0;
        let has_abstract = is_interface || flags & ffi::ZEND_ACC_IMPLICIT_ABSTRACT_CLASS != 0;
        if flags & ffi::ZEND_ACC_LINKED == 0 || (on_class.is_none() && !has_abstract) {
            return Vec::new();
        }
        let gap = |method: &ffi::zend_op_array| {
            let is_own = ClassId::new(method.scope) == Some(self);
            let (kind, attribute) = if method.fn_flags & ffi::ZEND_ACC_ABSTRACT != 0 {
                let attribute = first(method.attributes).or(on_class.filter(|_| is_interface));
                (GapKind::Abstract, attribute)
            // SAFETY: it only reads the method.
            } else if !unsafe { ffi::ox_prologue_of(method) }.is_null() {
                return None;
            } else if is_own {
                (GapKind::FromTrait, on_class)
            } else {
                let is_public = method.fn_flags & ffi::ZEND_ACC_PUBLIC != 0;
                (GapKind::Inherited, on_class.filter(|_| is_public))
            };
            Some(Gap {
                kind,
                attribute: attribute?,
                // SAFETY: a method has a name.
                method: unsafe { table::bytes(method.function_name) }.to_vec(),
            })
        };
        self.methods().filter_map(gap).collect()
    }
}
