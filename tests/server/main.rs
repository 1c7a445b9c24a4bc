//! Black-box tests of the real executables.

mod claims;
mod command_line;
mod configuration;
mod coroutines;
mod decorators;
mod deployment;
mod differential;
mod edge;
mod field_cases;
mod fixture_checks;
mod frameworks;
mod hooks;
mod operations;
mod php_api;
mod pool;
mod privileges;
mod profiler;
mod scenes;
mod shared;
mod snapshot;
mod tasks;
mod tracing;
mod unruly_scripts;
mod wordpress;
mod worker;
mod worker_pool;
