//! The `oxphp_apm_*` functions.

use php_sapi::extension::{Array, Call, Declarations, IntoValue, Result, Stop, Value};
use shm_proto::spans::{
    Attribute, EventKind, SAMPLED, SPAN_ID_VARIABLE, SpanId, SpanKind, SpanStatus,
};

use super::errors::{self, Detail};
use super::settings;
use crate::channel::with_exchange;
use crate::features::telemetry::spans::{self, text};

/// `None` for an array, an object or a resource.
pub(crate) fn scalar_text(value: &Value) -> Option<String> {
    (value.as_bytes().map(text))
        .or_else(|| value.as_int().map(|int| int.to_string()))
        .or_else(|| value.as_float().map(|float| float.to_string()))
        .or_else(|| value.as_bool().map(|truth| truth.to_string()))
        .or_else(|| value.is_null().then(|| "null".into()))
}

pub(crate) fn attributes(given: Option<&Array>) -> Vec<Attribute> {
    let attribute = |(key, value)| Some((scalar_text(&key)?.into(), scalar_text(value)?.into()));
    given
        .into_iter()
        .flat_map(Array::iter)
        .filter_map(attribute)
        .collect()
}

/// The span that an argument names: null is the innermost. `None` while APM is off, and for an id
/// that `start` has not given out.
fn named(call: &Call, argument: usize) -> Option<SpanId> {
    settings()?;
    let given: Option<i64> = call.arg(argument);
    spans::with(|tree| match given {
        None => Some(tree.innermost_apm()),
        Some(id) => {
            let id = SpanId(id.try_into().ok().filter(|&id| id != 0)?);
            tree.span_mut(id)?.kind.is_apm().then_some(id)
        }
    })
    .flatten()
}

fn start(name: &[u8], given: Option<&Array>) -> Option<SpanId> {
    settings()?;
    let id = super::open(SpanKind::Internal, text(name).into())?;
    for (key, value) in attributes(given) {
        spans::with(|tree| tree.set_attribute(id, key, value));
    }
    Some(id)
}

fn number(id: Option<SpanId>) -> i64 {
    id.map_or(0, |id| id.0.into())
}

fn trace(call: &Call) -> Result<Value> {
    let id = start(call.arg(0), call.arg(2));
    let result = call.arg::<&Value>(1).call(&[number(id).into_value()?]);
    // After a fatal error the span stays open, as all around it do.
    if let Some(id) = id.filter(|_| !matches!(result, Err(Stop::Bailout))) {
        errors::note_pending(id, Detail::Message);
        super::close(id);
    }
    result
}

fn set_status(call: &Call) -> Option<()> {
    let id = named(call, 2)?;
    let status = match call.arg::<i64>(0) {
        0 => SpanStatus::Unset,
        1 => SpanStatus::Ok,
        2 => SpanStatus::Error(errors::capped_as_message(
            call.arg::<Option<_>>(1).unwrap_or_default(),
        )),
        _ => return None,
    };
    spans::with(|tree| tree.set_status(id, status))
}

/// The running request's place in its trace.
struct TraceContext {
    trace_id: String,
    innermost: SpanId,
    span_id: u64,
    sampled: bool,
}

fn context() -> Option<TraceContext> {
    settings()?;
    let innermost = spans::with(|tree| tree.innermost_apm())?;
    with_exchange(|exchange| {
        let request = exchange.request();
        let root = str::from_utf8(request.variables.get(SPAN_ID_VARIABLE.as_bytes())?).ok()?;
        Some(TraceContext {
            trace_id: exchange.trace_id()?,
            innermost,
            span_id: innermost.in_trace(u64::from_str_radix(root, 16).ok()?),
            sampled: request.head.recording & SAMPLED != 0,
        })
    })
    .flatten()
}

pub(crate) fn declare(api: &Declarations) {
    let command = |signature, body: fn(&Call) -> Option<()>| {
        api.function(signature, move |call| {
            body(call);
            Ok(())
        });
    };
    let query = |signature, body: fn(TraceContext) -> Option<String>| {
        api.function(signature, move |_| {
            Ok(context().and_then(body).unwrap_or_default())
        });
    };
    api.function(
        "oxphp_apm_trace(string $name, callable $callback, ?array $attributes = null): mixed",
        trace,
    );
    api.function(
        "oxphp_apm_start(string $name, ?array $attributes = null): int",
        |call| Ok(number(start(call.arg(0), call.arg(1)))),
    );
    command("oxphp_apm_end(int $span_id): void", |call| {
        named(call, 0).map(super::close)
    });
    command(
        "oxphp_apm_attribute(string $key, mixed $value, ?int $span_id = null): void",
        |call| {
            let (id, value) = (named(call, 2)?, scalar_text(call.arg(1))?);
            spans::with(|tree| tree.set_attribute(id, text(call.arg(0)), value))
        },
    );
    command(
        "oxphp_apm_event(string $name, ?array $attributes = null, ?int $span_id = null): void",
        |call| {
            let (id, attributes) = (named(call, 2)?, attributes(call.arg(1)));
            spans::with(|tree| tree.add_event(id, EventKind::Custom, text(call.arg(0)), attributes))
        },
    );
    command(
        "oxphp_apm_error(mixed $exception, ?int $span_id = null): void",
        |call| named(call, 1).map(|id| errors::note_given(id, call.arg(0))),
    );
    command(
        "oxphp_apm_status(int $code, ?string $description = null, ?int $span_id = null): void",
        set_status,
    );
    query("oxphp_apm_trace_id(): string", |context| {
        Some(context.trace_id)
    });
    query("oxphp_apm_span_id(): string", |context| {
        (context.innermost != SpanId::ROOT).then(|| format!("{:016x}", context.span_id))
    });
    query("oxphp_apm_header(): string", |context| {
        let flags = u8::from(context.sampled);
        Some(format!(
            "00-{}-{:016x}-{flags:02x}",
            context.trace_id, context.span_id
        ))
    });
}
