//! All that the server knows about particular frameworks.

pub(crate) mod octane;
pub(crate) mod presets;
pub(crate) mod wordpress;
