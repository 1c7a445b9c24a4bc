//! The built-in functions and methods whose calls become spans.

use std::cell::Cell;

use php_sapi::Bailout;
use php_sapi::wrap::{WrappedCall, Wrapping};
use shm_proto::spans::SpanKind;

use super::database::{self, Describe};

#[derive(Clone, Copy)]
enum Hook {
    Timed(SpanKind),
    Database(Describe),
}

const LOCAL: Hook = Hook::Timed(SpanKind::Internal);
const REMOTE: Hook = Hook::Timed(SpanKind::Client);

#[rustfmt::skip]
const HOOKS: &[(Hook, &[&str])] = &[
    (Hook::Database(database::new_pdo), &["PDO::__construct", "PDO::connect"]),
    (Hook::Database(database::pdo_query), &["PDO::query", "PDO::exec", "PDO::prepare"]),
    (Hook::Database(database::pdo_execution), &["PDOStatement::execute"]),
    (Hook::Database(database::new_mysqli), &["mysqli::__construct"]),
    (Hook::Database(database::mysqli_query), &["mysqli::query", "mysqli::prepare", "mysqli_stmt::prepare"]),
    (Hook::Database(database::mysqli_execution), &["mysqli_stmt::execute"]),
    (LOCAL, &["curl_init", "curl_setopt"]),
    (REMOTE, &["curl_exec", "curl_multi_exec"]),
    (REMOTE, &["Redis::connect", "Redis::get", "Redis::set", "Redis::del", "Redis::mget"]),
    (REMOTE, &["Redis::mset", "Redis::hget", "Redis::hset", "Redis::lpush", "Redis::rpush"]),
    (REMOTE, &["Memcached::get", "Memcached::set", "Memcached::delete"]),
    (REMOTE, &["Memcached::getMulti", "Memcached::setMulti"]),
    (LOCAL, &["fopen", "fread", "fwrite", "file_get_contents", "file_put_contents"]),
];

thread_local! {
    static INSTALLED: Cell<usize> = const { Cell::new(0) };
}

/// Call it last, so that a span includes the wait for a shared connection.
pub(crate) fn install(functions: &Wrapping) {
    if super::settings().is_none() {
        return;
    }
    php_sapi::throwable::watch_escapes();
    super::mysqli_databases::watch(functions);
    for &(hook, names) in HOOKS {
        for &name in names {
            let around = move |call: &WrappedCall| run(hook, name, call);
            let exists = functions.wrap_when(&name.to_ascii_lowercase(), super::is_wanted, around);
            INSTALLED.set(INSTALLED.get() + usize::from(exists));
        }
    }
}

/// Those of extensions that are not loaded do not count.
pub(crate) fn hook_count() -> usize {
    INSTALLED.get()
}

fn run(hook: Hook, name: &'static str, call: &WrappedCall) -> Result<(), Bailout> {
    let kind = match hook {
        Hook::Timed(kind) => kind,
        Hook::Database(_) => SpanKind::Client,
    };
    let Some(id) = super::open(kind, name.into()) else {
        return call.proceed();
    };
    match hook {
        Hook::Timed(_) => call.proceed().map(|()| super::close(id)),
        Hook::Database(describe) => database::run(id, describe, call),
    }
}
