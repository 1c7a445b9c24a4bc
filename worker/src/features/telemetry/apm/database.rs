//! What the span of a database call shows.

use php_sapi::Bailout;
use php_sapi::connection::origin;
use php_sapi::extension::{Array, Value};
use php_sapi::throwable::Throwable;
use php_sapi::wrap::WrappedCall;
use shm_proto::spans::{self as span, Attribute, SpanId, SpanStatus};

use super::errors::capped_as_message;
use super::functions::scalar_text;
use super::source::Source;
use super::{mysqli_databases, settings, sql};
use crate::features::telemetry::spans::{self, text};

/// A parameter's value is hidden if its name or its statement has one of these in it.
const SECRET_WORDS: [&str; 5] = ["password", "passwd", "pwd", "secret", "token"];

/// Reads a call before it runs. PHP has not checked its arguments yet.
pub(super) type Describe = fn(&WrappedCall) -> Vec<Attribute>;

pub(super) fn run(id: SpanId, describe: Describe, call: &WrappedCall) -> Result<(), Bailout> {
    let mut attributes = describe(call);
    spans::with(|tree| {
        (attributes.drain(..)).for_each(|(key, value)| tree.set_attribute(id, key, value))
    });
    call.proceed()?;
    // The message of a database's error quotes values, so only its class is shown.
    let error = Throwable::with_pending(|exception| text(exception.class()));
    let failed = error.is_some() || call.result().as_bool() == Some(false);
    let threshold = settings().map_or(u128::MAX, |apm| apm.slow_query.as_nanos());
    spans::with(|tree| {
        if (tree.close(id)).is_some_and(|span| u128::from(span.end - span.start) >= threshold) {
            tree.set_attribute(id, "oxphp.db.slow", span::AttributeValue::Bool(true));
        }
        if failed {
            tree.set_status(id, SpanStatus::Error(String::new()));
        }
        if let Some(class) = error {
            tree.set_attribute(id, "error.type", class);
        }
    });
    Ok(())
}

fn describe(source: Source, statement: Option<&[u8]>) -> Vec<Attribute> {
    let masked = statement.map(|statement| sql::mask(statement, source.dialect()));
    let operation = masked.as_deref().and_then(sql::operation);
    let mut attributes = source.attributes();
    attributes.extend(operation.map(|word| ("db.operation".into(), word.into())));
    attributes.extend(masked.map(|masked| ("db.statement".into(), masked.into())));
    attributes
}

fn pdo_source(call: &WrappedCall) -> Source {
    let origin = call.this().and_then(origin::of_pdo);
    origin.map_or_else(Source::default, |(driver, rest)| {
        Source::of_pdo(driver, rest)
    })
}

fn mysqli_source(call: &WrappedCall) -> Source {
    let (link, host, port) = call.this().and_then(origin::of_mysqli).unwrap_or_default();
    Source::of_mysql(host, Some(port.into()), &mysqli_databases::of(link))
}

pub(super) fn new_pdo(call: &WrappedCall) -> Vec<Attribute> {
    let mut parts = (call.text_argument(0).unwrap_or_default()).splitn(2, |&byte| byte == b':');
    match (parts.next(), parts.next()) {
        (Some(driver), Some(rest)) => Source::of_pdo(driver, rest).attributes(),
        _ => Vec::new(),
    }
}

pub(super) fn pdo_query(call: &WrappedCall) -> Vec<Attribute> {
    describe(pdo_source(call), call.text_argument(0))
}

pub(super) fn pdo_execution(call: &WrappedCall) -> Vec<Attribute> {
    let statement = call.this().and_then(origin::pdo_statement_text);
    let mut attributes = describe(pdo_source(call), statement);
    if settings().is_some_and(|apm| apm.captures_parameters) {
        let parameters = match call.argument(0).and_then(Value::as_array) {
            Some(given) => Array::iter(given)
                .map(|(name, value)| show(name.as_bytes(), value))
                .collect(),
            None => (call.this().into_iter().flat_map(origin::pdo_bound_values))
                .map(|(name, value)| show(name, value))
                .collect(),
        };
        attributes
            .extend(list(parameters, statement).map(|list| ("db.params".into(), list.into())));
    }
    attributes
}

fn mentions_secret(text: Option<&[u8]>) -> bool {
    SECRET_WORDS.iter().any(|word| {
        (text.unwrap_or_default().windows(word.len()))
            .any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    })
}

/// `None` if it must be hidden.
fn show(name: Option<&[u8]>, value: &Value) -> Option<String> {
    (!mentions_secret(name)).then(|| scalar_text(value).unwrap_or_else(|| "?".into()))
}

fn list(parameters: Vec<Option<String>>, statement: Option<&[u8]>) -> Option<String> {
    let hides_all = mentions_secret(statement);
    let shown = parameters
        .iter()
        .map(|value| value.as_deref().filter(|_| !hides_all));
    let shown: Vec<_> = shown.map(|value| value.unwrap_or("***")).collect();
    (!shown.is_empty()).then(|| capped_as_message(format!("[{}]", shown.join(", ")).as_bytes()))
}

pub(super) fn new_mysqli(call: &WrappedCall) -> Vec<Attribute> {
    let [host, database] = [0, 3].map(|index| call.text_argument(index).unwrap_or_default());
    let port = call
        .argument(4)
        .and_then(scalar_text)
        .and_then(|port| port.parse().ok());
    Source::of_mysql(host.strip_prefix(b"p:").unwrap_or(host), port, database).attributes()
}

pub(super) fn mysqli_query(call: &WrappedCall) -> Vec<Attribute> {
    describe(mysqli_source(call), call.text_argument(0))
}

pub(super) fn mysqli_execution(call: &WrappedCall) -> Vec<Attribute> {
    mysqli_source(call).attributes()
}
