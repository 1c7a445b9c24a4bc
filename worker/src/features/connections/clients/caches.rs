//! phpredis and Memcached, whose state shows only in the calls that the script makes.

use std::cell::RefCell;

use php_sapi::builtin;
use php_sapi::connection::{self, ObjectId};
use php_sapi::extension::{Result, Value};
use php_sapi::wrap::{WrappedCall, Wrapping};
use rustc_hash::FxHashSet;

use super::{identified, plain_method, short_name, with_access};
use crate::features::connections::access::{forget, holds};
use crate::features::connections::link::{Client, Link, class_of, number_for, with_aliases};
use crate::features::connections::table::{self, Activity};
use crate::features::connections::waiting::{Want, acquire};
use crate::features::connections::{contained, guard, is_needed, settle};

/// `Activity::open` is these flags, plus a step for each `multi()` or `pipeline()`.
const WATCHING: u8 = 1;
/// One of `RAW_OPENERS` was sent through `rawCommand()`, so phpredis knows nothing of it.
const RAW_BLOCK: u8 = 2;
const BLOCK: u8 = 4;

/// After these, a command no longer gets its own reply.
const RAW_OPENERS: [&str; 5] = ["multi", "monitor", "psubscribe", "ssubscribe", "subscribe"];

thread_local! {
    /// Redis objects that have lost their socket through no fault of the next user's.
    static DISCONNECTED: RefCell<FxHashSet<ObjectId>> = RefCell::default();
}

pub(super) fn install(functions: &Wrapping) {
    for class in ["redis::", "rediscluster::", "redissentinel::"] {
        for name in functions.names_starting_with(class) {
            let effect: fn(u8) -> u8 = match short_name(&name, class) {
                "__construct" => continue,
                "__destruct" => {
                    guard(functions, &name, destruct);
                    continue;
                }
                "rawcommand" => {
                    // A cluster's first argument is the node.
                    let index = usize::from(class == "rediscluster::");
                    guard(functions, &name, move |call| raw_command(call, index));
                    continue;
                }
                "multi" | "pipeline" => |open| open.saturating_add(BLOCK),
                "exec" => |open| open.saturating_sub(BLOCK) & !WATCHING,
                "watch" => |open| open | WATCHING,
                "unwatch" => |open| open & !WATCHING,
                "discard" => |open| open & RAW_BLOCK,
                "close" | "reset" | "connect" | "open" | "pconnect" | "popen" => |_| 0,
                _ => |open| open,
            };
            let connects = name.ends_with("connect") || name.ends_with("open");
            guard(functions, &name, move |call| redis(call, effect, connects));
        }
    }
    for (method, persistent) in [
        ("connect", false),
        ("open", false),
        ("pconnect", true),
        ("popen", true),
    ] {
        let around = move |call: &WrappedCall| contained(|| connect(call, persistent));
        functions.wrap(&format!("redis::{method}"), around);
    }
    for name in functions.names_starting_with("memcached::") {
        if name != "memcached::__construct" {
            guard(functions, &name, plain_method);
        }
    }
}

pub(super) fn note_freed(object: ObjectId) {
    DISCONNECTED.with_borrow_mut(|all| all.remove(&object));
}

pub(super) fn forget_all() {
    DISCONNECTED.with_borrow_mut(FxHashSet::clear);
}

/// A persistent stream outlives the object, which is the only means of closing it.
fn destruct(call: &WrappedCall) -> Result<()> {
    if let Some(this) = call.this()
        && let Some(link) = Link::of(this).filter(|&link| holds(link))
        && let Some(activity) = table::with_claim(link, |claim| claim.activity)
        && activity.open & RAW_BLOCK != 0
        && activity.handle == ObjectId::of(this)
    {
        this.call_method("close", &[])?;
    }
    Ok(call.proceed()?)
}

fn raw_command(call: &WrappedCall, index: usize) -> Result<()> {
    let command = call.text_argument(index);
    let is = |name: &str| command.is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()));
    let effect: fn(u8) -> u8 = match () {
        _ if RAW_OPENERS.into_iter().any(is) => |open| open | RAW_BLOCK,
        _ if is("exec") || is("discard") => |open| open & !(RAW_BLOCK | WATCHING),
        _ if is("watch") => |open| open | WATCHING,
        _ if is("unwatch") => |open| open & !WATCHING,
        _ => |open| open,
    };
    redis(call, effect, false)
}

fn redis(call: &WrappedCall, effect: fn(u8) -> u8, connects: bool) -> Result<()> {
    let Some((this, id)) = identified(call.this()) else {
        return Ok(call.proceed()?);
    };
    let has_stream = class_of(this).is_some_and(|class| class.name == "redis");
    let own_stream = || has_stream.then(|| stream(id)).flatten();
    with_access(call, Some(this), Want::default(), |access| {
        access.run(Some(this), || {
            if DISCONNECTED.with_borrow_mut(|all| !all.is_empty() && all.remove(&id)) && !connects {
                reconnect(this).inspect_err(|_| note_disconnected(id))?;
            }
            let before = own_stream();
            call.proceed()?;
            if let Some(before) = before.filter(|&before| Some(before) != own_stream()) {
                disconnect_siblings(access.link, before);
                if !connects && own_stream().is_none() {
                    note_disconnected(id);
                }
            }
            // A failed call that would have closed a block is taken to have left it open.
            let kept = |open| if builtin::is_throwing() { open } else { 0 };
            access.note(|activity| activity.open = effect(activity.open).max(kept(activity.open)));
            Ok(())
        })
    })
}

fn note_disconnected(redis: ObjectId) {
    DISCONNECTED.with_borrow_mut(|all| all.insert(redis));
}

/// phpredis reconnects by itself, but to database 0. One whose stream was taken must be closed first.
fn reconnect(redis: &Value) -> Result<()> {
    let database = redis.call_method("getDbNum", &[])?;
    if ObjectId::of(redis).and_then(stream).is_none() {
        redis.call_method("close", &[])?;
    }
    match database.as_int() {
        Some(1..) => redis.call_method("select", &[database]).map(drop),
        _ => Ok(()),
    }
}

/// Without its pool, phpredis gives every object that asks for the same name one stream.
fn connect(call: &WrappedCall, persistent: bool) -> Result<()> {
    let Some((this, id)) = identified(call.this()) else {
        return Ok(call.proceed()?);
    };
    let shares = persistent && connection::setting(c"redis.pconnect.pooling_enabled", false) == 0;
    let alias = shares.then(|| Link::Redis(number_for(&stream_name(call))));
    if with_aliases(|aliases| aliases.get(&id).copied()) == alias {
        return Ok(call.proceed()?);
    }
    // The inner guard claims the new link. This claim is on the old one.
    let _access = match acquire(|| Link::of(this).filter(|_| is_needed()), Want::CALL) {
        Ok(access) => access,
        Err(refusal) => return refusal.fail(Client::Redis, call),
    };
    forget(Link::Redis(id.address()));
    with_aliases(|aliases| match alias {
        Some(alias) => aliases.insert(id, alias),
        None => aliases.remove(&id),
    });
    Ok(call.proceed()?)
}

/// Host, port and persistent id. Connections that differ only in their timeout take turns too.
fn stream_name(call: &WrappedCall) -> Vec<u8> {
    let text = |index| call.text_argument(index).unwrap_or_default();
    let host = text(0).strip_prefix(b"tcp://").unwrap_or(text(0));
    let digits = || std::str::from_utf8(text(1)).ok()?.trim().parse().ok();
    let port = call.argument(1).and_then(Value::as_int).or_else(digits);
    let port = port.filter(|&port| port > 0).unwrap_or(6379);
    [host, format!(" {port} ").as_bytes(), text(3)].concat()
}

/// Only for a live `Redis` object.
fn stream(redis: ObjectId) -> Option<usize> {
    // SAFETY: it is the object of a running call or has an alias, and either makes it a live one.
    unsafe { redis.redis_stream().map(|stream| *stream) }.filter(|&stream| stream != 0)
}

/// One object has let go of a stream. If that has closed it, others must not point to it.
fn disconnect_siblings(link: Link, old_stream: usize) {
    let mut siblings: Vec<_> = with_aliases(|aliases| {
        let on_link = aliases.iter().filter(|&(_, &alias)| alias == link);
        on_link.map(|(&id, _)| id).collect()
    });
    siblings.retain(|&id| stream(id) == Some(old_stream) && !connection::is_persistent(old_stream));
    for sibling in siblings {
        // SAFETY: as in `stream`. phpredis takes a null stream for a closed one.
        unsafe { sibling.redis_stream().map(|stream| *stream = 0) };
        note_disconnected(sibling);
    }
}

pub(crate) fn settle(link: Link, activity: Activity) -> Result<()> {
    let must_close = activity.cut_short || activity.open & RAW_BLOCK != 0;
    let Some(id) = activity.handle.filter(|_| must_close || activity.open != 0) else {
        return Ok(());
    };
    // SAFETY: a handle is taken out of its `Activity` when it is freed.
    let client = unsafe { id.value() };
    let call = |method| client.call_method(method, &[]).map(drop);
    match (link, class_of(&client).map(|class| class.name)) {
        (Link::Memcached(_), _) => call("quit"),
        // A failed read has closed it, and any call would connect again.
        (_, Some("redis")) if stream(id).is_none() => Ok(()),
        (_, Some("redis" | "rediscluster")) if must_close => call("close"),
        (_, Some("redis" | "rediscluster")) => {
            if activity.open >= BLOCK {
                settle::note_rollback(link);
                call("discard")?;
            }
            call("unwatch")
        }
        _ => Ok(()),
    }
}
