//! What the server adds to PHP, in layers from the top down. Each feature owns its globals, and is
//! called from `lifecycle`.

pub(crate) mod coroutines;
pub(crate) mod tasks;

pub(crate) mod connections;
pub(crate) mod decorators;

pub(crate) mod hooks;
pub(crate) mod opcache;
pub(crate) mod page_cache;
pub(crate) mod realtime;
pub(crate) mod recycling;
pub(crate) mod shared;
pub(crate) mod telemetry;
