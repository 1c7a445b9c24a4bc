//! Watches what scripts send through mysqli and PDO, and purges after each write.
//!
//! A write purges at once, since its process may be killed later, and a table without transactions
//! shows it at once. Whatever may commit it purges again.

use php_sapi::Bailout;
use php_sapi::extension::{Value, contain};
use php_sapi::throwable::Throwable;
use php_sapi::wrap::{WrappedCall, Wrapping};

use super::hooks;
use super::journal::Stale;
use super::state::{caches_pages, purge, with_journal};
use super::statement::{self, Action, Statement};
use crate::channel::is_script;

#[derive(Clone, Copy)]
enum Use {
    Query,
    Prepare,
    Execute,
    /// It commits, or waits for a statement that was sent earlier.
    Complete,
}

#[rustfmt::skip]
const CONNECTING: [&str; 6] = [
    "mysqli_connect", "mysqli_real_connect", "mysqli::__construct", "mysqli::real_connect",
    "pdo::__construct", "pdo::connect",
];

/// Each `mysqli…::method` is a function as well.
#[rustfmt::skip]
const USES: [(Use, &[&str]); 7] = [
    (Use::Query, &["mysqli::query", "mysqli::real_query", "mysqli::multi_query", "mysqli::execute_query"]),
    (Use::Query, &["pdo::query", "pdo::exec"]),
    (Use::Prepare, &["mysqli::prepare", "mysqli_stmt::prepare", "mysqli_stmt::__construct", "pdo::prepare"]),
    (Use::Execute, &["mysqli_stmt::execute", "mysqli_execute", "pdostatement::execute"]),
    (Use::Complete, &["mysqli::commit", "mysqli::autocommit", "mysqli::begin_transaction"]),
    (Use::Complete, &["mysqli::next_result", "mysqli::reap_async_query"]),
    (Use::Complete, &["pdo::commit", "pdostatement::nextrowset"]),
];

pub(super) fn install(functions: &Wrapping) {
    for name in CONNECTING {
        functions.wrap(name, |call| match contain(hooks::attach_if_wordpress)? {
            Ok(()) => call.proceed(),
            Err(_) => Ok(()),
        });
    }
    for (kind, names) in USES {
        for &name in names {
            // The index is that of the statement among the arguments.
            let wrap = |name: &str, index| {
                functions.wrap_when(name, is_watching, move |call| watch(call, kind, index))
            };
            wrap(name, usize::from(name.ends_with("__construct")));
            if name.contains("::") {
                wrap(&name.replace("::", "_"), 1);
            }
        }
    }
}

/// Any script of a site may write to its tables. On the command line, only WordPress is known to.
fn is_watching() -> bool {
    caches_pages() || (is_script() && hooks::are_attached())
}

fn watch(call: &WrappedCall, kind: Use, index: usize) -> Result<(), Bailout> {
    let (mut stale, may_commit) = match kind {
        Use::Query | Use::Prepare => note(call.argument(index))?,
        Use::Execute => (with_journal(|it| it.prepared.clone()), false),
        Use::Complete => (Stale::default(), true),
    };
    with_journal(|journal| {
        if matches!(kind, Use::Prepare) {
            return journal.prepared.add(&std::mem::take(&mut stale));
        }
        journal.written.add(&stale);
        if may_commit {
            stale.add(&journal.written);
        }
    });
    let outcome = call.proceed();
    // Also after an error, which may have come when some rows had changed.
    purge(&stale);
    outcome?;
    let has_failed =
        call.result().as_bool() == Some(false) || Throwable::with_pending(|_| ()).is_some();
    if has_failed && !matches!(kind, Use::Complete) {
        with_journal(|journal| journal.is_unrepeatable = true);
    }
    Ok(())
}

/// Returns what the text makes stale, and whether it may commit.
fn note(text: Option<&Value>) -> Result<(Stale, bool), Bailout> {
    let statements = match text.filter(|it| !it.is_null()).map(Value::as_bytes) {
        None => Vec::new(),
        Some(Some(text)) => statement::parse(text),
        Some(None) => vec![Statement::UNKNOWN],
    };
    // WordPress deletes metadata by its ids, so the statement does not show the key.
    let deleted_key = match &statements[..] {
        [only] if only.action == Action::Delete && only.key.is_none() => {
            contain(|| hooks::ask("metaKeyBeingDeleted").ok().flatten())?
        }
        _ => None,
    };
    let (mut stale, mut may_commit) = (Stale::default(), false);
    for mut statement in statements {
        statement.key = (statement.key).or(deleted_key.as_ref().and_then(Value::as_bytes));
        may_commit |= statement.action == Action::Control;
        stale.add(&with_journal(|journal| journal.note(&statement)));
    }
    Ok((stale, may_commit))
}
