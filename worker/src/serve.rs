//! A worker's loop: take a request, run it with fresh engine state, answer.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use php_sapi::{Engine, Outcome, RequestInfo};
use shm_proto::frame::open_failure_status;
use shm_proto::notice::{Level, Notice, log_text};
use shm_proto::request::Request;

use crate::host::{self, Role, with_exchange};
use crate::opcache;
use crate::request::{Exchange, visible_cookies};

pub(crate) fn run(mut engine: Engine, exchange: Exchange, check_locks: bool) -> Result<()> {
    let boot = exchange.boot.clone();
    host::assume(Role::Worker(Box::new(exchange)));

    host::notice_forks();
    if check_locks {
        engine.pass_through_shared_locks();
    }
    with_exchange(|exchange| {
        exchange.notify(&Notice::Ready {
            pid: std::process::id(),
        })
    });

    let mut opcache = opcache::Watch::default();
    while let Some(encoded) = with_exchange(Exchange::begin_next).flatten() {
        let request = Request::decode(&encoded)?;
        let header = |name| request.headers.get(name).unwrap_or_default();
        let if_superglobals = |value| if boot.superglobals { value } else { &[][..] };
        let info = RequestInfo {
            method: request.head.method,
            query: if_superglobals(request.query()),
            script_name: request.head.script_name,
            script_filename: request.head.script_filename,
            script_real_path: request.head.script_real_path,
            document_root: boot.document_root.as_bytes(),
            server_name: request.head.server_name,
            content_type: header(b"content-type"),
            content_length: request.head.body_len,
            cookies: &visible_cookies(header(b"cookie")),
            authorization: if_superglobals(header(b"authorization")),
        };
        let outcome = engine.run(&info, |engine| opcache.sample(engine));
        let refusal = match outcome {
            Outcome::Ran => None,
            Outcome::StartupFailed => Some(500),
            Outcome::ScriptUnavailable(error) => {
                let script = log_text(info.script_real_path);
                host::log(Level::Warn, format!("Cannot open script {script}: {error}"));
                Some(open_failure_status(error))
            }
        };
        with_exchange(|exchange| exchange.end(refusal));
        if outcome == Outcome::StartupFailed || host::is_forked_by_script() {
            let code = if host::is_forked_by_script() {
                engine.exit_status()
            } else {
                0
            };
            // SAFETY: it ends the process. Exit handlers would act on a half-started request, or
            // on state that belongs to the parent.
            unsafe { libc::_exit(code) }
        }
    }
    Ok(())
}
