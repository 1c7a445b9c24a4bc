//! `Once`. A poisoned cell keeps the message and the code of its failure as its value.

use php_sapi::extension::{Array, Call, Declarations, Enum, Key, Result, Stop, Value};
use shm_proto::shared::{self, Entry, Hold, Kind, Line, Loaded, OnceState, Stored, Transaction};

use super::exceptions::{DEADLOCK, POISONED, UNINITIALIZED};
use super::handle::{class, construct, operand};
use super::lock::{HeldLock, would_deadlock};
use super::process::{change, heap};
use super::value::{decode, encode, encode_within};
use super::waiting::{WaitLimit, Waiter};
use crate::scheduler;

static FAILURE_MODE: Enum = Enum::backed(r"OxPHP\Shared\Once\FailureMode", &["Reset", "Poison"]);
/// In the order of [`OnceState`].
static STATUS: Enum = Enum::unit(
    r"OxPHP\Shared\Once\Status",
    &["Uninitialized", "Pending", "Ready", "Poisoned"],
);

/// Of a failure's message.
const KEPT_BYTES: usize = 16 << 10;

/// What a cell holds for good.
struct Settled {
    value: Loaded,
    is_poisoned: bool,
}

impl Settled {
    fn read(change: &mut Transaction, once: Entry) -> shared::Result<Option<Self>> {
        let is_poisoned = change.is_spoiled(once);
        Ok(change.value(once)?.map(|value| Self { value, is_poisoned }))
    }

    fn into_value(self) -> Result<Value> {
        let value = decode(self.value)?;
        if !self.is_poisoned {
            return Ok(value);
        }
        let part = |index| (value.as_array()?.get(Key::Index(index))).cloned();
        let [message, code] = [0, 1].map(|index| part(index).unwrap_or_default());
        Err(POISONED.throw_with(message.as_bytes().unwrap_or_default(), &[("code", code)]))
    }
}

fn describe_failure(exception: &Value) -> Result<Stored> {
    let message = exception.call_method("getMessage", &[])?;
    let message = message.as_bytes().unwrap_or_default();
    let mut failure = Array::new();
    let parts = [
        b"Once poisoned by failed factory: ",
        exception.class_name().unwrap_or_default(),
        b": ",
        &message[..message.len().min(KEPT_BYTES)],
    ];
    failure.push(parts.concat())?;
    let code = exception.call_method("getCode", &[])?;
    match code.as_bytes() {
        Some(text) => failure.push(&text[..text.len().min(KEPT_BYTES)]),
        None => failure.push(code.as_int().unwrap_or(0)),
    }?;
    Ok(encode_within(failure.as_value(), usize::MAX).expect("strings and an integer"))
}

fn poison(once: Entry, claim: HeldLock, stop: Stop) -> Result<Value> {
    let exception = stop.catch()?;
    let failure = describe_failure(&exception)?;
    let thrown = exception.throw();
    claim.commit(|change| {
        change
            .set_value(once, &failure)
            .map(|()| change.spoil(once))
    })?;
    Err(thrown)
}

fn initialize(once: Entry, claim: HeldLock, factory: &Value) -> Result<Value> {
    let value = match factory.call(&[]) {
        Err(stop) if heap().poisons(once) => return poison(once, claim, stop),
        made => made?,
    };
    let stored = encode(&value)?;
    claim.commit(|change| change.set_value(once, &stored))?;
    Ok(value)
}

enum InitAttempt {
    Settled(Settled),
    Ours(Hold),
    Deadlock,
}

fn get_or_init(call: &Call) -> Result<Value> {
    let (once, fiber) = (operand(call)?, scheduler::current().0);
    let attempt = Waiter::new(once, Line::Takers, WaitLimit::Endless).until(|change| {
        if let Some(settled) = Settled::read(change, once)? {
            return Ok(Some(InitAttempt::Settled(settled)));
        }
        Ok(match change.claim(once, fiber)? {
            Ok(hold) => Some(InitAttempt::Ours(hold)),
            Err(owner) => would_deadlock(owner).then_some(InitAttempt::Deadlock),
        })
    })?;
    match attempt {
        Some(InitAttempt::Settled(settled)) => settled.into_value(),
        Some(InitAttempt::Ours(hold)) => initialize(once, HeldLock::new(hold), call.arg(0)),
        _ => Err(DEADLOCK.throw("getOrInit() was called again while its factory runs")),
    }
}

fn get(once: Entry) -> Result<Value> {
    change(|change| Settled::read(change, once))?
        .ok_or_else(|| UNINITIALIZED.throw("The Once has no value yet"))?
        .into_value()
}

fn try_set(call: &Call) -> Result<bool> {
    let (once, value) = (operand(call)?, encode(call.arg(0))?);
    let before = change(|change| match change.once_state(once) {
        OnceState::Uninitialized => change
            .settle(once, &value)
            .map(|()| OnceState::Uninitialized),
        state => Ok(state),
    })?;
    match before {
        OnceState::Poisoned => get(once).map(|_| false),
        state => Ok(state == OnceState::Uninitialized),
    }
}

pub(super) fn declare(api: &Declarations) {
    api.enumeration(&FAILURE_MODE);
    api.enumeration(&STATUS);
    class(api, Kind::Once)
        .method(
            r"__construct(Once\FailureMode $onFactoryError = Once\FailureMode::Reset)",
            |call| {
                let poisons = FAILURE_MODE.position(call.arg(0)) == 1;
                construct(call, |change| change.create_once(poisons))
            },
        )
        .method(r"status(): Once\Status", |call| {
            let once = operand(call)?;
            STATUS.case(change(|change| Ok(change.once_state(once)))? as usize)
        })
        .method("get(): mixed", |call| get(operand(call)?))
        .method("trySet(mixed $value): bool", try_set)
        .method("getOrInit(callable $factory): mixed", get_or_init)
        .declare();
}
