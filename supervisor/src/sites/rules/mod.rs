//! The rules that refuse, redirect and rewrite requests and shape responses, and what each does to
//! one request. Apache 2.4 defines their meaning. Nothing here knows in which file they are written.

pub mod scope;

pub mod access;
pub mod environment;
pub mod expires;

pub mod headers;
pub mod redirects;
pub mod rewrite;
pub mod types;

pub mod expression;
mod passwords;

pub mod template;

mod variables;

pub mod context;

pub mod addresses;
mod location;
pub mod pattern;
mod text;

pub mod effort;

pub mod stop;

pub use location::{DiskPath, FileTest};
pub use text::{escape_path, header_value};
