//! The ways to run PHP, each with its own loop, in layers from the top down.

pub(crate) mod script;

pub(crate) mod callbacks;

mod tasks;

pub(crate) mod resident;

pub(crate) mod snapshot;

pub(crate) mod classic;
