//! Worker mode as scripts and clients see it.

mod deadlines;
mod endings;
mod engine_callbacks;
mod fibers;
mod footprint;
mod garbage;
mod isolation;
mod last_values;
mod lifecycle;
mod overlap;
#[cfg(php84)]
mod php84;
#[cfg(php85)]
mod php85;
#[cfg(php86)]
mod php86;
mod process_state;
mod recycling;
mod request_loop;
mod request_state;
mod sessions;
mod stage;
mod streams;
