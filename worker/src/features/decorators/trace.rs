//! `#[OxPHP\Apm\Trace]`: a span for each call, around the hooks of its decorators.

use php_sapi::extension::{Class, Declarations, Result, Stop};
use php_sapi::intercept::{ClassId, UserCall};
use shm_proto::spans::SpanKind;

use super::depth::Nesting;
use crate::features::telemetry::apm::{self, errors};
use crate::features::telemetry::spans::text;

static TRACE: Class = Class::named(r"OxPHP\Apm\Trace");

pub(super) fn is_enabled() -> bool {
    apm::settings().is_some()
}

/// Calls that are nested too deeply just run.
pub(super) fn applies(call: &UserCall) -> bool {
    let mut annotated = false;
    if is_enabled() {
        let trace = ClassId::of(&TRACE);
        call.visit_attributes(|class| class == trace, |_| annotated = true);
    }
    annotated && Nesting::Traced.has_room()
}

pub(super) fn around(call: &UserCall, inner: impl FnOnce() -> Result<()>) -> Result<()> {
    if !applies(call) {
        return inner();
    }
    let _level = Nesting::Traced.enter();
    let span = apm::open(SpanKind::Internal, text(&call.target()).into());
    let result = inner();
    // After a fatal error the span stays open, as all around it do.
    if let Some(span) = span.filter(|_| result != Err(Stop::Bailout)) {
        errors::note_pending(span, errors::Detail::StackTrace);
        apm::close(span);
    }
    result
}

pub(super) fn declare(api: &Declarations) {
    api.class(&TRACE).is_final().is_attribute().declare();
}
