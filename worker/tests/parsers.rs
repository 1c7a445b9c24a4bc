//! The unit tests of parsers that need no PHP. The crate itself cannot run in a test harness,
//! since it stands in for parts of libc.
#![allow(dead_code)]

#[path = "../src/features/telemetry/apm/source.rs"]
mod source;
#[path = "../src/features/telemetry/apm/sql.rs"]
mod sql;
#[path = "../src/frameworks/wordpress/statement.rs"]
mod statement;
