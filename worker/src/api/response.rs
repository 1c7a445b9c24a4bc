//! Functions that stream the response, or finish it early.

use ext_php_rs::prelude::*;
use php_sapi::{Bailout, output};

use crate::host::{is_script, with_exchange};
use crate::request::{Exchange, is_event_stream};

/// Runs output handlers, unless the response is complete. Returns whether it did.
fn unless_answered(step: fn() -> Result<(), Bailout>) -> bool {
    if with_exchange(|exchange| exchange.is_answered()).unwrap_or_else(|| !is_script()) {
        return false;
    }
    super::or_bail_out(step());
    true
}

fn finish_request() -> bool {
    // A command-line script has no response to finish, and keeps its output buffers.
    !is_script() && unless_answered(output::end_all) && with_exchange(Exchange::answer).is_some()
}

#[php_function]
fn oxphp_finish_request() -> bool {
    finish_request()
}

#[php_function]
fn fastcgi_finish_request() -> bool {
    finish_request()
}

#[php_function]
fn oxphp_stream_flush() -> bool {
    unless_answered(output::flush_all)
}

#[php_function]
fn oxphp_is_streaming() -> bool {
    with_exchange(|exchange| exchange.has_flushed()) == Some(true)
        || output::any_header_line(is_event_stream)
}

pub(super) fn register(module: ModuleBuilder) -> ModuleBuilder {
    module
        .function(wrap_function!(oxphp_finish_request))
        .function(wrap_function!(fastcgi_finish_request))
        .function(wrap_function!(oxphp_stream_flush))
        .function(wrap_function!(oxphp_is_streaming))
}
