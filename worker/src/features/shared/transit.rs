//! A PHP value as bytes that another process can turn back into it, once.
//!
//! The shared objects in it stay alive until the bytes are unpacked or discarded, or their keeper
//! has died. A value without any never touches the heap, so this works with shared state off.

use php_sapi::extension::{Result, Value};
use shm_proto::shared::{Identity, Parcel};

use super::exceptions::ASYNC;
use super::process::{self, change};
pub(crate) use super::value::Unshareable;
use super::value::{encode_within, try_decode};

/// Stands in for a parcel, at the end of the bytes, if there is none.
const NO_PARCEL: Parcel = Parcel([0; Parcel::BYTES]);

/// Whose death drops the references of bytes that nobody has unpacked.
#[derive(Clone, Copy)]
pub(crate) enum Keeper {
    /// As it said with [`identity`].
    Process(Identity),
    /// The prototype.
    Generation,
}

/// `None` with shared state off. It makes this process a member of the heap.
pub(crate) fn identity() -> Result<Option<Identity>> {
    (process::settings().enabled.then(process::member))
        .map(|member| Ok(member?.identity()))
        .transpose()
}

/// Refuses a value whose encoding is longer than `limit`. Runs no PHP code.
pub(crate) fn pack(
    value: &Value,
    limit: usize,
    keeper: Keeper,
) -> std::result::Result<Vec<u8>, Unshareable> {
    let mut stored = encode_within(value, limit)?;
    let mut parcel = NO_PARCEL;
    if !stored.references.is_empty() {
        let keeper = match keeper {
            Keeper::Process(identity) => identity,
            Keeper::Generation => process::generation(),
        };
        parcel = change(|change| change.wrap(stored.references, keeper))?;
    }
    stored.bytes.extend(parcel.0);
    Ok(stored.bytes)
}

fn split(packed: &[u8]) -> (&[u8], Option<Parcel>) {
    let (bytes, parcel) = packed.split_last_chunk().unwrap_or((&[], &NO_PARCEL.0));
    (bytes, Some(Parcel(*parcel)).filter(|&it| it != NO_PARCEL))
}

/// Throws `StaleHandleException` if its shared objects have been let go.
pub(crate) fn unpack(packed: &[u8]) -> Result<Value> {
    let (bytes, parcel) = split(packed);
    let holds = parcel.map(|parcel| change(|change| change.unwrap(parcel)));
    try_decode(bytes, holds.transpose()?.unwrap_or_default())?
        .ok_or_else(|| ASYNC.throw("A value from another process is damaged"))
}

/// Lets go of the shared objects, unless that has happened. It needs no PHP request, and does
/// nothing in a process that has neither packed a shared object nor asked for its identity.
pub(crate) fn discard(packed: &[u8]) {
    if let (_, Some(parcel)) = split(packed) {
        process::try_quietly(|change| change.discard(parcel));
    }
}
