//! Functions that stream the response, or finish it early.

use std::cell::Cell;

use php_sapi::extension::{Array, Call, Declarations, Result};
use php_sapi::output;

use crate::channel::{Exchange, is_event_stream, is_script, split_line, with_exchange};

thread_local! {
    static STREAM_FLUSH: Cell<bool> = const { Cell::new(false) };
}

/// Whether this flush comes from `oxphp_stream_flush()`, whose wait lets other requests in.
pub(crate) fn take_stream_flush() -> bool {
    STREAM_FLUSH.take()
}

fn is_answered() -> bool {
    with_exchange(|exchange| exchange.is_answered()).unwrap_or_else(|| !is_script())
}

fn finish_request(_: &Call) -> Result<bool> {
    // A command-line script has no response to finish, and keeps its output buffers.
    if is_script() || is_answered() {
        return Ok(false);
    }
    output::end_all()?;
    Ok(with_exchange(Exchange::answer).is_some())
}

fn stream_flush(_: &Call) -> Result<bool> {
    if is_answered() {
        return Ok(false);
    }
    STREAM_FLUSH.set(true);
    let flushed = output::flush_all();
    STREAM_FLUSH.set(false);
    flushed?;
    Ok(true)
}

fn response_headers(_: &Call) -> Result<Array> {
    let mut lines = Vec::new();
    output::any_header_line(|line| {
        lines.push(line.to_vec());
        false
    });
    let headers = lines.iter().filter_map(|line| split_line(line));
    Array::named(headers.map(|(name, value)| (name.trim_ascii(), value)))
}

pub(super) fn declare(api: &Declarations) {
    api.function("oxphp_finish_request(): bool", finish_request);
    api.function("fastcgi_finish_request(): bool", finish_request);
    api.function("frankenphp_finish_request(): bool", finish_request);
    api.function("apache_response_headers(): array", response_headers);
    api.function("frankenphp_response_headers(): array", response_headers);
    api.function("oxphp_stream_flush(): bool", stream_flush);
    api.function("oxphp_is_streaming(): bool", |_| {
        let has_flushed = with_exchange(|exchange| exchange.has_flushed()) == Some(true);
        Ok(has_flushed || output::any_header_line(is_event_stream))
    });
}
