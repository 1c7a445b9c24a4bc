//! Table-driven checks that report every wrong row, not only the first.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Checks that `observe` gives each row's input the value beside it.
#[track_caller]
pub fn assert_table<Input: Debug, Expected: Debug, Actual: Debug + PartialEq<Expected>>(
    rows: impl IntoIterator<Item = (Input, Expected)>,
    mut observe: impl FnMut(Input) -> Actual,
) {
    let mut rows = rows.into_iter().peekable();
    assert!(rows.peek().is_some(), "the table is empty");
    let mut faults = Vec::new();
    for (input, expected) in rows {
        let label = format!("{input:?}");
        match catch_unwind(AssertUnwindSafe(|| observe(input))) {
            Ok(actual) if actual == expected => {}
            Ok(actual) => faults.push(format!("{label:.300}: {actual:?}, not {expected:?}")),
            Err(_) => faults.push(format!("{label:.300}: failed as shown above")),
        }
    }
    assert!(faults.is_empty(), "wrong rows:\n{}", faults.join("\n"));
}

/// Checks that `observe` gives the same `expected` value for every input.
#[track_caller]
pub fn assert_all<Input: Debug, Expected: Debug + Copy, Actual: Debug + PartialEq<Expected>>(
    inputs: impl IntoIterator<Item = Input>,
    expected: Expected,
    observe: impl FnMut(Input) -> Actual,
) {
    assert_table(inputs.into_iter().map(|input| (input, expected)), observe);
}
