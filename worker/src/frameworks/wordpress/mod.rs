//! The WordPress preset: tags each page with the tables that it has read, and purges a table's
//! pages when a script writes to it.

mod database;
mod page;

mod hooks;

mod state;

mod journal;

mod statement;

use php_sapi::extension::{Value, contain};
use php_sapi::guard;
use php_sapi::wrap::Wrapping;

use crate::channel::{Exchange, is_script, with_exchange};
use crate::config;
use state::{caches_pages, purge, with_journal};

const FINISHING: [&str; 3] = [
    "oxphp_finish_request",
    "fastcgi_finish_request",
    "frankenphp_finish_request",
];

pub(crate) fn install(functions: &Wrapping) {
    if !config::is_wordpress() && !is_script() {
        return;
    }
    database::install(functions);
    if !caches_pages() {
        return;
    }
    for name in FINISHING {
        functions.wrap(name, |call| {
            purge_again();
            call.proceed()
        });
    }
    functions.wrap("headers_sent", |call| {
        call.proceed()?;
        match call.result().as_bool() {
            Some(true) => contain(|| drop(hooks::ask("noteLateHeaders"))),
            _ => Ok(()),
        }
    });
}

/// A page's tags are known only at its end.
pub(crate) fn begin_request() {
    if caches_pages() {
        with_exchange(Exchange::hold_response);
    }
}

/// The script has written all its output, and PHP code can still run.
pub(crate) fn end_script() {
    if !hooks::are_attached() {
        return;
    }
    guard::run(|| {
        let Some(report) = hooks::ask("report")
            .ok()
            .flatten()
            .and_then(Value::into_array)
        else {
            return;
        };
        if report.get("hasChangedCode").and_then(Value::as_bool) == Some(true) {
            with_journal(|journal| journal.note_changed_code());
        }
        if caches_pages() {
            let headers = with_journal(|journal| page::headers(&report, journal));
            with_exchange(|exchange| exchange.add_headers(&headers));
        }
    });
}

/// PHP's heap has been emptied, and the response's last frame is not yet sent.
pub(crate) fn after_request() {
    hooks::forget();
    purge_again();
    with_journal(std::mem::take);
}

/// WordPress updates its object cache, its transients and its schedule after a write. A page that
/// was made in between has the old ones.
fn purge_again() {
    purge(&with_journal(|journal| journal.all_stale()));
}
