//! Exceptions and fatal errors as events.

use php_sapi::FatalError;
use php_sapi::throwable::Throwable;
use shm_proto::spans::{
    Attribute, AttributeValue, EventKind, RequestError, SpanEvent, SpanId, SpanStatus, shorten,
};

use super::{is_wanted, settings};
use crate::features::telemetry::spans::{self, text};

const EVENT: &str = "exception";

/// The first errors of a request explain the rest.
const MAX_ERRORS: usize = 8;

/// How much of an exception an event shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Message,
    StackTrace,
}

fn capped(bytes: &[u8], limit: usize) -> String {
    match limit {
        0 => text(bytes),
        _ => shorten(bytes, limit),
    }
}

pub(super) fn capped_as_message(bytes: &[u8]) -> String {
    capped(bytes, settings().map_or(0, |apm| apm.message_bytes))
}

fn describe(kind: &[u8], message: &[u8]) -> Vec<Attribute> {
    vec![
        ("exception.type".into(), text(kind).into()),
        (
            "exception.message".into(),
            capped_as_message(message).into(),
        ),
    ]
}

fn describe_exception(exception: Throwable, detail: Detail) -> Vec<Attribute> {
    let mut attributes = describe(exception.class(), exception.message());
    if detail == Detail::StackTrace {
        let limit = settings().map_or(0, |apm| apm.stacktrace_bytes);
        attributes.push((
            "exception.stacktrace".into(),
            capped(&exception.trace(), limit).into(),
        ));
    }
    attributes
}

/// Gives the span the status Error, and an event if there are attributes for one.
fn fail(id: SpanId, attributes: Option<Vec<Attribute>>) {
    spans::with(|tree| {
        tree.set_status(id, SpanStatus::Error(String::new()));
        if let Some(attributes) = attributes {
            tree.add_event(id, EventKind::Exception, EVENT, attributes);
        }
    });
}

/// Fails the span with the exception that is being thrown, if one is. `exit` is none.
pub(crate) fn note_pending(id: SpanId, detail: Detail) {
    Throwable::with_pending(|exception| fail(id, Some(describe_exception(exception, detail))));
}

/// Fails the span with whatever a script passes as the reason.
pub(super) fn note_given(id: SpanId, reason: &php_sapi::extension::Value) {
    let exception = Throwable::of(reason).map(|it| describe_exception(it, Detail::StackTrace));
    let text = || Some(describe(b"Error", reason.as_bytes()?));
    fail(id, exception.or_else(text));
}

/// The supervisor, which knows what status the client got, decides where it is shown.
fn add_to_request(mut attributes: Vec<Attribute>, file: &[u8], line: i64, handled: bool) {
    attributes.push(("exception.file".into(), text(file).into()));
    attributes.push(("exception.line".into(), AttributeValue::Int(line)));
    spans::with(|tree| {
        let event = SpanEvent {
            kind: EventKind::Exception,
            name: EVENT.into(),
            time: tree.now(),
            attributes,
        };
        if tree.errors().len() < MAX_ERRORS {
            tree.errors().push(RequestError { event, handled });
        }
    });
}

/// It counts as handled unless PHP goes on to report it.
pub(crate) fn note_escaped(exception: Throwable) {
    if is_wanted() {
        let attributes = describe_exception(exception, Detail::StackTrace);
        add_to_request(attributes, exception.file(), exception.line(), true);
    }
}

pub(crate) fn note_fatal(error: &FatalError) {
    if !is_wanted() {
        return;
    }
    let is_known = error.uncaught
        && spans::with(|tree| {
            let escaped = tree.errors().last_mut();
            escaped.is_some_and(|escaped| std::mem::take(&mut escaped.handled))
        }) == Some(true);
    if !is_known {
        // PHP's report of an exception goes on with a stack trace, which may show arguments.
        const TRACE: &[u8] = b"\nStack trace:";
        let trace = (error.message.windows(TRACE.len())).position(|text| text == TRACE);
        let message = &error.message[..trace.unwrap_or(error.message.len())];
        let attributes = describe(error.kind.as_bytes(), message);
        add_to_request(attributes, error.file, error.line.into(), false);
    }
}
