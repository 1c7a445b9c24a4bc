//! Functions that stream the response, or finish it early.

use std::cell::Cell;

use php_sapi::extension::{Array, Call, Declarations, Result, VALUE_ERROR};
use php_sapi::output;
use shm_proto::notice::Level;

use crate::channel::{Exchange, is_event_stream, is_script, log, split_line, with_exchange};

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

fn header_lines() -> Vec<Vec<u8>> {
    let mut lines = Vec::new();
    output::any_header_line(|line| {
        lines.push(line.to_vec());
        false
    });
    lines
}

/// The results are FrankenPHP's: 1 for an interim status, and 0 for a final one.
fn headers_send(call: &Call) -> Result<i64> {
    match call.arg::<i64>(0) {
        103 => {
            let lines = header_lines();
            if let Some(Err(problem)) = with_exchange(|exchange| exchange.hint(&lines)) {
                log(Level::Warn, problem);
            }
            Ok(1)
        }
        100..200 => Ok(1),
        status @ 200..1000 => Ok(output::send_head(status as u16).map(|()| 0)?),
        _ => {
            Err(VALUE_ERROR
                .throw("headers_send(): Argument #1 ($status) must be between 100 and 999"))
        }
    }
}

fn response_headers(_: &Call) -> Result<Array> {
    let lines = header_lines();
    let headers = lines.iter().filter_map(|line| split_line(line));
    Array::named(headers.map(|(name, value)| (name.trim_ascii(), value)))
}

pub(super) fn declare(api: &Declarations) {
    api.function("oxphp_finish_request(): bool", finish_request);
    api.function("fastcgi_finish_request(): bool", finish_request);
    api.function("frankenphp_finish_request(): bool", finish_request);
    api.function("apache_response_headers(): array", response_headers);
    api.function("frankenphp_response_headers(): array", response_headers);
    api.function("headers_send(int $status = 200): int", headers_send);
    api.function("oxphp_stream_flush(): bool", stream_flush);
    api.function("oxphp_is_streaming(): bool", |_| {
        let has_flushed = with_exchange(|exchange| exchange.has_flushed()) == Some(true);
        Ok(has_flushed || output::any_header_line(is_event_stream))
    });
}
