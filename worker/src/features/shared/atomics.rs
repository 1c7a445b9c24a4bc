//! `Counter`, `Atomic` and `Flag`: one word each, and no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use php_sapi::extension::{Call, ClassDraft, Declarations, Enum, FromValue, IntoValue, Result};
use shm_proto::shared::Kind;

use super::exceptions::INVALID_ORDERING;
use super::handle::{class, construct, operand};
use super::process::heap;

static ORDERING: Enum = Enum::backed(
    r"OxPHP\Shared\Ordering",
    &["Relaxed", "Acquire", "Release", "AcqRel", "SeqCst"],
);
const ORDERINGS: [Ordering; 5] = [Relaxed, Acquire, Release, AcqRel, SeqCst];
const NOT_FOR_READING: &[Ordering] = &[Release, AcqRel];
const NOT_FOR_WRITING: &[Ordering] = &[Acquire, AcqRel];

/// What a word stands for in PHP.
trait Content: for<'a> FromValue<'a> + IntoValue + 'static {
    const TYPE: &str;
    fn from_word(word: u64) -> Self;
    fn word(call: &Call, index: usize) -> u64;
}

impl Content for i64 {
    const TYPE: &str = "int";

    fn from_word(word: u64) -> Self {
        word as i64
    }

    fn word(call: &Call, index: usize) -> u64 {
        call.arg::<Self>(index) as u64
    }
}

impl Content for bool {
    const TYPE: &str = "bool";

    fn from_word(word: u64) -> Self {
        word != 0
    }

    fn word(call: &Call, index: usize) -> u64 {
        call.arg::<Self>(index).into()
    }
}

#[inline]
fn this(call: &Call) -> Result<&'static AtomicU64> {
    operand(call).map(|entry| heap().atomic(entry))
}

fn order(call: &Call, index: usize, refused: &[Ordering], purpose: &str) -> Result<Ordering> {
    let position = ORDERING.position(call.arg(index));
    if refused.contains(&ORDERINGS[position]) {
        let name = ORDERING.case_name(position);
        return Err(INVALID_ORDERING.throw(format!("Ordering::{name} is not valid for {purpose}")));
    }
    Ok(ORDERINGS[position])
}

type Update = fn(&AtomicU64, u64, Ordering) -> u64;

/// A method that returns the previous value.
fn with_update<'a, T: Content>(
    class: ClassDraft<'a>,
    (name, parameter, update): (&str, &str, Update),
) -> ClassDraft<'a> {
    let type_ = T::TYPE;
    let signature =
        format!("{name}({type_} ${parameter}, Ordering $order = Ordering::SeqCst): {type_}");
    class.method(&signature, move |call| {
        let (word, order) = (this(call)?, order(call, 1, &[], "")?);
        Ok(T::from_word(update(word, T::word(call, 0), order)))
    })
}

fn with_constructor<'a, T: Content>(
    api: &'a Declarations,
    kind: Kind,
    zero: &str,
) -> ClassDraft<'a> {
    let signature = format!("__construct({} $initial = {zero})", T::TYPE);
    class(api, kind).method(&signature, move |call| {
        construct(call, |change| change.create_atomic(kind, T::word(call, 0)))
    })
}

/// What `Atomic` and `Flag` have in common.
fn ordered<'a, T: Content>(api: &'a Declarations, kind: Kind, zero: &str) -> ClassDraft<'a> {
    let signature =
        |text: &str| (text.replace('T', T::TYPE)).replace(" = _", " = Ordering::SeqCst");
    let class = with_constructor::<T>(api, kind, zero)
        .method(&signature("load(Ordering $order = _): T"), |call| {
            let word = this(call)?;
            Ok(T::from_word(word.load(order(call, 0, NOT_FOR_READING, "load()")?)))
        })
        .method(&signature("store(T $value, Ordering $order = _): void"), |call| {
            this(call)?.store(T::word(call, 0), order(call, 1, NOT_FOR_WRITING, "store()")?);
            Ok(())
        })
        .method(
            &signature(
                "compareAndSet(T $expect, T $new, Ordering $success = _, Ordering $failure = _): bool",
            ),
            |call| {
                let (word, success) = (this(call)?, order(call, 2, &[], "")?);
                let failure = order(call, 3, NOT_FOR_READING, "$failure")?;
                let (expected, new) = (T::word(call, 0), T::word(call, 1));
                Ok(word.compare_exchange(expected, new, success, failure).is_ok())
            },
        );
    with_update::<T>(class, ("swap", "value", AtomicU64::swap))
}

pub(super) fn declare(api: &Declarations) {
    api.enumeration(&ORDERING);
    with_constructor::<i64>(api, Kind::Counter, "0")
        .method("get(): int", |call| Ok(this(call)?.load(Relaxed) as i64))
        .method("add(int $delta = 1): int", |call| {
            let delta = i64::word(call, 0);
            Ok(this(call)?.fetch_add(delta, Relaxed).wrapping_add(delta) as i64)
        })
        .method("set(int $value): int", |call| {
            Ok(this(call)?.swap(i64::word(call, 0), Relaxed) as i64)
        })
        .method("compareAndSet(int $expect, int $new): bool", |call| {
            let (expected, new) = (i64::word(call, 0), i64::word(call, 1));
            Ok((this(call)?.compare_exchange(expected, new, Relaxed, Relaxed)).is_ok())
        })
        .declare();
    ordered::<bool>(api, Kind::Flag, "false").declare();
    let updates: [(_, _, Update); 5] = [
        ("fetchAdd", "delta", AtomicU64::fetch_add),
        ("fetchSub", "delta", AtomicU64::fetch_sub),
        ("fetchAnd", "mask", AtomicU64::fetch_and),
        ("fetchOr", "mask", AtomicU64::fetch_or),
        ("fetchXor", "mask", AtomicU64::fetch_xor),
    ];
    (updates.into_iter())
        .fold(ordered::<i64>(api, Kind::Atomic, "0"), with_update::<i64>)
        .declare();
}
