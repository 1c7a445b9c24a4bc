//! Black-box tests of the real executables.

mod differential;
mod field_cases;
mod fixture_checks;
mod frameworks;
mod wordpress;
