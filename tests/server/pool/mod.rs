//! The worker processes, and the way that requests take to them and back.

mod back_to_back;
mod crashes;
mod deadlines;
mod recovery;
mod scaling;
mod start_up;
mod transport;
