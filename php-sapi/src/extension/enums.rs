//! PHP enums whose cases Rust knows by position.

use std::ffi::CString;

use super::{Class, Declarations, Result, Value};
use crate::ffi;

/// Belongs in a `static`. A backed one has the positions as its values.
pub struct Enum {
    class: Class,
    cases: &'static [&'static str],
    backed: bool,
}

impl Enum {
    pub const fn unit(name: &'static str, cases: &'static [&'static str]) -> Self {
        Self {
            class: Class::named(name),
            cases,
            backed: false,
        }
    }

    pub const fn backed(name: &'static str, cases: &'static [&'static str]) -> Self {
        Self {
            backed: true,
            ..Self::unit(name, cases)
        }
    }

    pub fn case(&self, position: usize) -> Result<Value> {
        assert!(position < self.cases.len());
        let entry = self.class.entry();
        // SAFETY: the enum has that case.
        unsafe { Value::made_by(|out| ffi::ox_enum_case(out, entry, position as u32)) }
    }

    pub fn case_name(&self, position: usize) -> &'static str {
        self.cases[position]
    }

    /// Panics unless `case` is one of this enum, and that is backed.
    pub fn position(&self, case: &Value) -> usize {
        assert!(self.backed && case.is_instance_of(&self.class));
        // SAFETY: as just checked.
        unsafe { ffi::ox_enum_number(case.as_ptr()) as usize }
    }
}

impl Declarations {
    pub fn enumeration(&self, declared: &'static Enum) {
        let text = |name| CString::new(name).expect("a name holds no NUL");
        // SAFETY: `self` proves the time, and the engine copies names.
        unsafe {
            let entry = ffi::ox_declare_enum(text(declared.class.name).as_ptr(), declared.backed);
            for (number, &case) in (0..).zip(declared.cases) {
                ffi::ox_declare_case(entry, text(case).as_ptr(), number);
            }
        }
    }
}
