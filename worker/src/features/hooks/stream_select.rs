//! `stream_select()` for descriptors that `select` cannot hold. PHP handles every other call.

use php_sapi::extension::{Array, IntoValue, Result, VALUE_ERROR, Value};
use php_sapi::stream::Selectable;
use php_sapi::wrap::{WrappedCall, Wrapping};

use super::polling::{SETS, entry, select_among};
use super::waiting::moment_in;
use crate::scheduler::{self, FiberId};

pub(super) fn install(functions: &Wrapping) {
    functions.wrap("stream_select", |call| match scheduler::current() {
        FiberId::OUTER => call.proceed(),
        _ => call.answer_or_proceed(|| select_beyond_limit(call)),
    });
}

/// `None` for a call that PHP can serve, or must complain about.
fn select_beyond_limit(call: &WrappedCall) -> Result<Option<Value>> {
    let passed = [0, 1, 2, 3, 4].map(|index| call.argument(index).cloned().unwrap_or_default());
    let [sets @ .., seconds, micros] = &passed;
    let (Some(seconds), Some(micros)) = (integer(seconds), integer(micros)) else {
        return Ok(None);
    };
    let is_set = |set: &Value| set.is_null() || set.as_array().is_some();
    if !(4..=5).contains(&call.argument_count()) || !sets.iter().all(is_set) {
        return Ok(None);
    }
    let (mut entries, mut any_buffered) = (Vec::new(), false);
    for (set, (events, _)) in sets.iter().zip(SETS) {
        for (_, element) in set.as_array().into_iter().flat_map(Array::iter) {
            let Some(stream) = Selectable::of(element)? else {
                return Ok(None);
            };
            let buffered = stream.buffered && events == libc::POLLIN;
            any_buffered |= buffered;
            entries.push(libc::pollfd {
                revents: buffered.into(),
                ..entry(stream.descriptor, events)
            });
        }
    }
    if (entries.iter()).all(|entry| (entry.fd as usize) < libc::FD_SETSIZE) {
        return Ok(None);
    }
    let until = time_limit(seconds, micros)?;
    // As in PHP, streams with buffered data are reported alone.
    if !any_buffered && select_among(&mut entries, until).is_err() {
        return false.into_value().map(Some);
    }
    let mut ready = entries.iter().map(|entry| entry.revents != 0);
    for (index, set) in sets.iter().enumerate() {
        let Some(set) = set.as_array() else { continue };
        let mut kept = Array::new();
        for (key, element) in set.iter().filter(|_| ready.next() == Some(true)) {
            kept.set(key.as_key(), element.clone())?;
        }
        call.replace_passed_array(index, kept);
    }
    // PHP counts a descriptor once in each set, and every buffered element.
    let mut counted: Vec<_> = (entries.iter().filter(|entry| entry.revents != 0))
        .map(|entry| (entry.events, entry.fd))
        .collect();
    if !any_buffered {
        counted.sort_unstable();
        counted.dedup();
    }
    (counted.len() as i64).into_value().map(Some)
}

/// A nullable integer, which may be given as a whole float.
fn integer(value: &Value) -> Option<Option<i64>> {
    let whole = value.as_float().filter(|float| float.fract() == 0.0);
    let integer = value.as_int().or(whole.map(|float| float as i64));
    (integer.is_some() || value.is_null()).then_some(integer)
}

fn time_limit(seconds: Option<i64>, micros: Option<i64>) -> Result<Option<u64>> {
    let problem = match (seconds, micros.unwrap_or(0)) {
        (None, 0) => return Ok(None),
        (None, _) => "#5 ($microseconds) must be null when argument #4 ($seconds) is null",
        (Some(..0), _) => "#4 ($seconds) must be greater than or equal to 0",
        (_, ..0) => "#5 ($microseconds) must be greater than or equal to 0",
        (Some(seconds), micros) => return Ok(moment_in(seconds, micros.saturating_mul(1000))),
    };
    Err(VALUE_ERROR.throw(format!("stream_select(): Argument {problem}")))
}
