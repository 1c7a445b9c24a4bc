//! Checks the shape of the source: which module may import which, and that a type's name is unique.
//!
//! A crate's `lib.rs` lists its modules in layers, from the top down, with a blank line between two
//! layers. So does the `mod.rs` of a folder that groups features. A module may import those of lower
//! layers, and those of its own layer as long as that makes no cycle.

#![cfg(test)]

mod imports;
mod source;
mod type_names;
