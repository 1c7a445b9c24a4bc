//! Transactions on the connection types that need no help from the pool's subclass.

use php_sapi::extension::{RUNTIME_EXCEPTION, Result, Value, caught};

use crate::features::connections;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Begin,
    Commit,
    RollBack,
}

/// Does nothing for anything but PDO and mysqli.
pub(super) fn perform(step: Step, connection: &Value) -> Result<()> {
    let is_pdo = connection.is_instance_of_named("pdo");
    let method = match step {
        _ if !is_pdo && !connection.is_instance_of_named("mysqli") => return Ok(()),
        Step::Begin if is_pdo => "beginTransaction",
        Step::Begin => "begin_transaction",
        Step::Commit => "commit",
        // The server may have ended it already, as MySQL does for a change of schema.
        Step::RollBack if is_pdo && !is_in_pdo_transaction(connection)? => return Ok(()),
        Step::RollBack => "rollBack",
    };
    // In a silent error mode, a failure shows only in the result.
    match connection.call_method(method, &[])?.as_bool() {
        Some(false) => Err(RUNTIME_EXCEPTION.throw(format!("The connection's {method}() failed"))),
        _ => Ok(()),
    }
}

fn is_in_pdo_transaction(connection: &Value) -> Result<bool> {
    Ok(connection.call_method("inTransaction", &[])?.as_bool() == Some(true))
}

/// Takes the connection from its borrower. Returns false if a transaction may still be open.
pub(super) fn end_open_transaction(connection: &Value) -> Result<bool> {
    connections::lend(connection);
    // mysqli has no way to ask, and a rollback is a round trip.
    if connection.is_instance_of_named("mysqli") && connections::is_idle(connection) {
        return Ok(true);
    }
    Ok(caught(perform(Step::RollBack, connection))?.is_ok())
}
