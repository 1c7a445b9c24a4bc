//! The functions of `OxPHP\Profile`.

use php_sapi::extension::{Call, Declarations};
use php_sapi::intercept::hooked_frame;
use shm_proto::spans::{EventKind, SpanId, text};

use super::{settings, with_run};
use crate::features::telemetry::apm::attributes;
use crate::features::telemetry::spans;

fn set_paused(is_paused: bool) -> Option<()> {
    with_run(|run, _| run.is_paused = is_paused)
}

/// The innermost open span. In a decorator's hook it is that of the decorated call.
fn target() -> Option<SpanId> {
    settings()?;
    let innermost = spans::if_begun(|tree| tree.innermost())?;
    let decorated = hooked_frame().and_then(|frame| with_run(|run, _| run.span_of(frame))?);
    Some(decorated.unwrap_or(innermost)).filter(|&id| id != SpanId::ROOT)
}

pub(super) fn declare(api: &Declarations) {
    let command = |signature: &str, body: fn(&Call) -> Option<()>| {
        let signature = format!(r"OxPHP\Profile\{signature}: void");
        api.function(&signature, move |call| {
            body(call);
            Ok(())
        });
    };
    api.function(r"OxPHP\Profile\is_active(): bool", |_| {
        Ok(with_run(|run, _| run.is_paused) == Some(false))
    });
    command("start()", |_| {
        super::start();
        set_paused(false)
    });
    command("stop()", |_| set_paused(true));
    command("pause()", |_| set_paused(true));
    command("resume()", |_| set_paused(false));
    command("mark(string $label, ?array $attrs = null)", |call| {
        let (id, attributes) = (target()?, attributes(call.arg(1)));
        spans::with(|tree| tree.add_event(id, EventKind::Mark, text(call.arg(0)), attributes))
    });
    command("metric(string $name, float $value)", |call| {
        let (id, key) = (target()?, format!("metric.{}", text(call.arg(0))));
        spans::with(|tree| tree.set_attribute(id, key, call.arg::<f64>(1).to_string()))
    });
}
