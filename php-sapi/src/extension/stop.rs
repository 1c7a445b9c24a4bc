//! Carries exceptions and fatal errors through Rust frames as ordinary errors.

use std::cell::Cell;

use super::Value;
use crate::engine::{catch_bailout, host};
use crate::{Bailout, builtin, ffi};

/// Why a body cannot go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The engine holds an exception, or is unwinding for `exit`.
    Exception,
    Bailout,
}

pub type Result<T> = std::result::Result<T, Stop>;

impl From<Bailout> for Stop {
    fn from(_: Bailout) -> Self {
        BAILING_OUT.set(true);
        Self::Bailout
    }
}

impl Stop {
    /// As `catch (Throwable)`: takes the exception, and hands on `exit` and fatal errors.
    pub fn catch(self) -> Result<Value> {
        if self == Self::Bailout {
            return Err(self);
        }
        let taken = &Cell::new(false);
        // SAFETY: it writes the zval, which outlives the call.
        let exception = unsafe { Value::made_by(|out| taken.set(ffi::ox_take_exception(out))) }?;
        taken.get().then_some(exception).ok_or(self)
    }
}

/// As `try { … } catch (Throwable)`: the inner error is the exception.
pub fn caught<T>(result: Result<T>) -> Result<std::result::Result<T, Value>> {
    result.map(Ok).or_else(|stop| stop.catch().map(Err))
}

thread_local! {
    /// A bailout has been caught and not yet raised again. Nothing enters the engine meanwhile, so
    /// no other fiber can see it.
    static BAILING_OUT: Cell<bool> = const { Cell::new(false) };
}

/// Fails if a fatal error is on its way, which dropping a value cannot report.
#[inline]
pub fn check() -> Result<()> {
    match BAILING_OUT.get() {
        true => Err(Stop::Bailout),
        false => Ok(()),
    }
}

/// Runs engine calls that may bail out, unless one already has.
///
/// # Safety
/// As for `catch_bailout`, but for the thread, which is checked.
#[inline]
pub(crate) unsafe fn guarded<T: Copy>(body: impl FnOnce() -> T + Copy) -> Result<T> {
    host();
    check()?;
    let mut result = None;
    let result_ptr = &raw mut result;
    // SAFETY: the caller vouches for `body`, and `result` outlives the call.
    let _ = unsafe { catch_bailout(|| *result_ptr = Some(body())) };
    BAILING_OUT.set(result.is_none());
    result.ok_or(Stop::Bailout)
}

/// Passes `value` on unless the engine holds an exception.
pub(crate) fn unless_thrown<T>(value: T) -> Result<T> {
    match builtin::is_throwing() {
        true => Err(Stop::Exception),
        false => Ok(value),
    }
}

/// Runs code that uses values outside any declared function, and reports a fatal error in it.
pub fn contain<T>(body: impl FnOnce() -> T) -> std::result::Result<T, Bailout> {
    let outer = BAILING_OUT.replace(false);
    let result = body();
    match BAILING_OUT.replace(outer) {
        true => Err(Bailout),
        false => Ok(result),
    }
}
