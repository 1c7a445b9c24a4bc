//! A task's captures, arguments and result on their way between processes.

use php_sapi::extension::{Array, Result, Stop, Value};
use shm_proto::shared::{Identity, Parcel};
use shm_proto::tasks::MAX_BYTES;

use super::exceptions::ASYNC_EXCEPTION;
use crate::features::shared::transit::{self, Keeper, Unshareable};

const MAX_VALUE_BYTES: usize = MAX_BYTES - Parcel::BYTES;

/// The references to shared objects that packed bytes hold until they are unpacked.
#[derive(Clone, Copy)]
pub(super) struct SharedRefs([u8; Parcel::BYTES]);

impl SharedRefs {
    pub(super) fn of(packed: &[u8]) -> Self {
        Self(packed.last_chunk().copied().unwrap_or_default())
    }

    /// Does nothing once they have been unpacked. It may wake fibers.
    pub(super) fn discard(self) {
        transit::discard(&self.0);
    }
}

/// Names this process as the one that a result's shared objects are kept for.
pub(super) fn recipient() -> Result<Vec<u8>> {
    Ok(transit::identity()?.map_or(Vec::new(), |identity| identity.0.to_ne_bytes().into()))
}

fn refuse(cause: Unshareable, what: &str) -> Stop {
    match cause {
        Unshareable::Stopped(stop) => stop,
        cause => ASYNC_EXCEPTION.throw(format!("Cannot pass {cause} {what}")),
    }
}

/// A task outlives its dispatcher, so the generation keeps what it was given.
pub(super) fn pack_input(captures: &Array, arguments: &[Value]) -> Result<Vec<u8>> {
    let pack = |list: &Array| transit::pack(list.as_value(), MAX_VALUE_BYTES, Keeper::Generation);
    let mut input = Array::new();
    input.push(captures.clone())?;
    (arguments.iter()).try_for_each(|argument| input.push(argument))?;
    pack(&input).map_err(|cause| match pack(captures) {
        Ok(packed) => {
            transit::discard(&packed);
            refuse(cause, "as an argument to an async closure")
        }
        Err(Unshareable::Object(_)) => {
            ASYNC_EXCEPTION.throw("Cannot pass object values in use-vars to async closure")
        }
        Err(cause) => refuse(cause, "in use-vars to an async closure"),
    })
}

pub(super) fn unpack_input(packed: &[u8]) -> Result<(Array, Vec<Value>)> {
    let input = transit::unpack(packed)?.into_array().unwrap_or_default();
    let mut values = input.iter().map(|(_, value)| value.clone());
    let captures = values.next().and_then(Value::into_array);
    Ok((captures.unwrap_or_default(), values.collect()))
}

pub(super) fn pack_result(result: &Value, recipient: &[u8]) -> Result<Vec<u8>> {
    let keeper = recipient.try_into().map_or(Keeper::Generation, |identity| {
        Keeper::Process(Identity(u64::from_ne_bytes(identity)))
    });
    transit::pack(result, MAX_VALUE_BYTES, keeper)
        .map_err(|cause| refuse(cause, "as the result of an async task"))
}
