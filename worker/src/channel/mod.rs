//! The link to the supervisor: requests in, and responses, notices and log lines out.

mod exchange;
mod head;
mod role;
mod variables;

pub(crate) use exchange::{Blocked, Exchange, InFlight, Recording};
pub(crate) use head::{is_event_stream, split_line, title_case};
pub(crate) use role::*;
pub(crate) use variables::*;
