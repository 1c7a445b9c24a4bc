//! Black-box tests of the real executables.

mod command_line;
mod configuration;
mod differential;
mod edge;
mod field_cases;
mod fixture_checks;
mod frameworks;
mod privileges;
mod unruly_scripts;
mod wordpress;
