//! `oxphp_async()`.

use php_sapi::closure::{self, sources};
use php_sapi::extension::{Call, Result};
use shm_proto::tasks::{Dispatch, MAX_BYTES};

use super::exceptions::ASYNC_EXCEPTION;
use super::values::{self, SharedRefs};
use super::{promises, run, socket};
use crate::channel;
use crate::features::decorators;

pub(super) fn dispatch(call: &Call) -> Result<i64> {
    let socket = socket::require()?;
    let parts = closure::take_apart(call.arg(0), &ASYNC_EXCEPTION)?;
    let recipient = values::recipient()?;
    let values = values::pack_input(&parts.captures, call.rest())?;
    let request_id = channel::request_id();
    let mut sources = run::inherited_sources();
    sources::included(&mut sources);
    let task = Dispatch {
        request_id: request_id.as_bytes(),
        file: closure::file_of(&parts.code),
        code: &parts.code,
        sources: &sources,
        decorators: &decorators::registered_names(),
        recipient: &recipient,
        values: &values,
    };
    let (task, refs) = (task.encode(), SharedRefs::of(&values));
    if task.len() > MAX_BYTES {
        refs.discard();
        return Err(
            ASYNC_EXCEPTION.throw(format!("An async task can take at most {MAX_BYTES} bytes"))
        );
    }
    promises::make(socket, &task, refs).map(|id| id as i64)
}
