//! What the kernel holds for the process, apart from its memory.

pub(super) mod attributes;
mod connections;
pub(super) mod descriptors;
pub(super) mod semaphores;
