//! Requests and coroutines that share a connection.

mod caches;
mod coroutines;
mod curl;
mod databases;
mod endings;
mod frameworks;
mod leftovers;
mod persistent;
mod pg_connect;
#[cfg(php84)]
mod php84;
mod pools;
mod shuffle;
mod stage;
mod streams;
