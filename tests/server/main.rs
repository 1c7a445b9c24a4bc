//! Black-box tests of the real executables.

mod differential;
mod field_cases;
mod frameworks;
mod wordpress;
