//! `OxPHP\Coroutine\Channel`: a bounded queue of PHP values between the coroutines of one process.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use php_sapi::extension::{
    Array, Call, Class, Declarations, ERROR, IntoValue, Result, State, Tracer, VALUE_ERROR, Value,
};

use super::limit;
use crate::scheduler::{self, Outcome, Wait, WaitQueue};

static CHANNEL: Class = Class::named(r"OxPHP\Coroutine\Channel");

/// The values of `$errCode`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ErrorCode {
    #[default]
    Ok = 0,
    TimedOut = -1,
    Closed = -2,
}

#[derive(Default)]
struct Channel {
    capacity: usize,
    items: RefCell<VecDeque<Value>>,
    producers: WaitQueue,
    consumers: WaitQueue,
    closed: Cell<bool>,
    last_status: Cell<ErrorCode>,
}

impl State for Channel {
    fn trace(&self, tracer: &mut Tracer) {
        if let Ok(items) = self.items.try_borrow() {
            items.iter().for_each(|item| tracer.visit(item));
        }
    }
}

impl Channel {
    fn len(&self) -> usize {
        self.items.borrow().len()
    }

    /// Returns false on a timeout. Closing ends every wait.
    fn wait(&self, queue: &WaitQueue, timeout: f64, available: impl Fn() -> usize) -> Result<bool> {
        let wait = Wait::admitting(limit(timeout));
        let outcome = queue.wait_turn(wait, || match self.closed.get() {
            true => usize::MAX,
            false => available(),
        });
        scheduler::require(outcome, "a channel")?;
        Ok(outcome == Outcome::Done)
    }

    fn push(&self, item: &Value, timeout: f64) -> Result<bool> {
        let in_time = self.wait(&self.producers, timeout, || self.capacity - self.len())?;
        self.last_status.set(match in_time {
            false => ErrorCode::TimedOut,
            true if self.closed.get() => ErrorCode::Closed,
            true => {
                self.items.borrow_mut().push_back(item.clone());
                self.consumers.advance();
                ErrorCode::Ok
            }
        });
        Ok(self.last_status.get() == ErrorCode::Ok)
    }

    fn pop(&self, timeout: f64) -> Result<Value> {
        let in_time = self.wait(&self.consumers, timeout, || self.len())?;
        let item = in_time.then(|| self.items.borrow_mut().pop_front());
        self.last_status.set(match item {
            None => ErrorCode::TimedOut,
            Some(None) => ErrorCode::Closed,
            Some(Some(_)) => ErrorCode::Ok,
        });
        self.producers.advance();
        item.flatten().map_or_else(|| false.into_value(), Ok)
    }

    fn close(&self) -> bool {
        self.closed.set(true);
        self.producers.advance();
        self.consumers.advance();
        true
    }

    fn property(&self, name: &[u8]) -> Option<i64> {
        match name {
            b"capacity" => Some(self.capacity as i64),
            b"errCode" => Some(self.last_status.get() as i64),
            _ => None,
        }
    }
}

/// The keys that a connection pool's statistics have too.
pub(crate) fn stats(consumers: usize, producers: usize, queued: usize) -> Result<Array> {
    let mut stats = Array::new();
    stats.set("consumer_num", consumers as i64)?;
    stats.set("producer_num", producers as i64)?;
    stats.set("queue_num", queued as i64)?;
    Ok(stats)
}

fn this(call: &Call) -> Result<&Channel> {
    call.state()
}

fn refuse_property(call: &Call, problem: &str) -> php_sapi::extension::Stop {
    let name = String::from_utf8_lossy(call.arg(0));
    ERROR.throw(format!(
        r"{problem} property OxPHP\Coroutine\Channel::${name}"
    ))
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&CHANNEL).is_final().with_state())
        .method("__construct(int $capacity = 1)", |call| {
            let capacity = (usize::try_from(call.arg::<i64>(0)).ok())
                .filter(|&capacity| capacity > 0)
                .ok_or_else(|| VALUE_ERROR.throw("A channel's capacity must be at least 1"))?;
            call.construct(Channel {
                capacity,
                ..Channel::default()
            })
        })
        .method("push(mixed $data, float $timeout = -1.0): bool", |call| {
            this(call)?.push(call.arg(0), call.arg(1))
        })
        .method("pop(float $timeout = -1.0): mixed", |call| {
            this(call)?.pop(call.arg(0))
        })
        .method("close(): bool", |call| Ok(this(call)?.close()))
        .method("length(): int", |call| Ok(this(call)?.len() as i64))
        .method("isEmpty(): bool", |call| Ok(this(call)?.len() == 0))
        .method("isFull(): bool", |call| {
            this(call).map(|channel| channel.len() == channel.capacity)
        })
        .method("stats(): array", |call| {
            let channel = this(call)?;
            stats(
                channel.consumers.len(),
                channel.producers.len(),
                channel.len(),
            )
        })
        .method("__get(string $name): int", |call| {
            (this(call)?.property(call.arg(0))).ok_or_else(|| refuse_property(call, "Undefined"))
        })
        .method("__isset(string $name): bool", |call| {
            Ok(this(call)?.property(call.arg(0)).is_some())
        })
        .method("__set(string $name, mixed $value): void", |call| {
            Err::<(), _>(refuse_property(call, "Cannot modify readonly"))
        })
        .declare();
}
