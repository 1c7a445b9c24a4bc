//! APM: spans for PHP's clients and files, the `oxphp_apm_*` functions, and uncaught errors.

mod database;
pub(crate) mod errors;
mod functions;
mod hooks;
mod mysqli_databases;
mod source;
mod sql;

use std::borrow::Cow;

use shm_proto::control::Apm;
use shm_proto::spans::{SpanId, SpanKind};

pub(crate) use functions::{attributes, declare};
pub(crate) use hooks::{hook_count, install};

use crate::config;
use crate::features::telemetry::spans;

/// `None` while APM is off, as it is on the command line.
pub(crate) fn settings() -> Option<&'static Apm> {
    config::boot()?.apm.as_ref()
}

/// `None` while APM is off, outside a request, and past the request's limit.
pub(crate) fn open(kind: SpanKind, name: Cow<'static, str>) -> Option<SpanId> {
    settings()?;
    spans::with(|tree| tree.open_apm(kind, name)).flatten()
}

pub(crate) fn close(id: SpanId) {
    spans::if_begun(|tree| _ = tree.close(id));
}

/// Whether anybody will see the running request's spans.
fn is_wanted() -> bool {
    settings().is_some() && spans::with(|tree| tree.wanted) == Some(true)
}
