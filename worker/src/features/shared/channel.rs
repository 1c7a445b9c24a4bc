//! `Channel`, and the results of its calls.

use php_sapi::extension::{
    Array, Call, Class, ClassDraft, Declarations, Enum, Result, State, Value,
};
use shm_proto::shared::{Entry, Kind, Line, Received, Sent, Stored};

use super::exceptions::{SHARED, TYPE};
use super::handle::{class, construct, entry, operand, positive};
use super::process::{change, heap, try_quietly};
use super::value::{decode, encode, encode_within};
use super::waiting::{WaitLimit, Waiter};
use crate::os;
use crate::scheduler::{self, FiberId};

static COUNTABLE: Class = Class::named("Countable");
static SEND_RESULT: Class = Class::named(r"OxPHP\Shared\Channel\SendResult");
static RECV_RESULT: Class = Class::named(r"OxPHP\Shared\Channel\RecvResult");
static SEND_STATUS: Enum = Enum::unit(
    r"OxPHP\Shared\Channel\SendStatus",
    &["Ok", "Full", "Timeout", "Closed"],
);
static RECV_STATUS: Enum = Enum::unit(
    r"OxPHP\Shared\Channel\RecvStatus",
    &["Ok", "Empty", "Timeout", "Closed"],
);

/// In the order of both enums' cases.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Ok,
    WouldWait,
    Timeout,
    Closed,
}

impl Status {
    const ALL: [Self; 4] = [Self::Ok, Self::WouldWait, Self::Timeout, Self::Closed];

    fn after_giving_up(limit: WaitLimit) -> Self {
        match limit {
            WaitLimit::Until(_) => Self::Timeout,
            _ => Self::WouldWait,
        }
    }
}

/// The value is null but for an item that has been received.
struct Reply(Status, Value);

impl State for Reply {}

fn send(channel: Entry, item: &Stored, limit: WaitLimit) -> Result<Status> {
    let status = Waiter::new(channel, Line::Senders, limit).until(|change| {
        Ok(match change.send(channel, item)? {
            Sent::Queued => Some(Status::Ok),
            Sent::Closed => Some(Status::Closed),
            Sent::Full => None,
        })
    })?;
    Ok(status.unwrap_or(Status::after_giving_up(limit)))
}

fn receive(channel: Entry, limit: WaitLimit) -> Result<Reply> {
    let received = Waiter::new(channel, Line::Takers, limit).until(|change| {
        Ok(Some(change.receive(channel)?).filter(|it| !matches!(it, Received::Empty)))
    })?;
    Ok(match received {
        Some(Received::Item(item)) => Reply(Status::Ok, decode(item)?),
        Some(_) => Reply(Status::Closed, Value::null()),
        None => Reply(Status::after_giving_up(limit), Value::null()),
    })
}

fn send_argument(call: &Call, limit: WaitLimit) -> Result<Reply> {
    let status = send(operand(call)?, &encode(call.arg(0))?, limit)?;
    Ok(Reply(status, Value::null()))
}

/// A fiber that cannot park would hold up its whole process for good, so it must name a limit.
fn without_limit(timed: &str, run: impl FnOnce(WaitLimit) -> Result<Reply>) -> Result<Reply> {
    let may_wait = scheduler::current() == FiberId::OUTER
        || scheduler::can_park()
        || os::is_forked_by_script();
    match run(if may_wait {
        WaitLimit::Endless
    } else {
        WaitLimit::None
    })? {
        Reply(Status::WouldWait, _) => Err(SHARED.throw(format!(
            "The channel is not ready, and this fiber cannot be suspended here; use {timed}()"
        ))),
        outcome => Ok(outcome),
    }
}

fn send_many(call: &Call) -> Result<i64> {
    let (channel, limit) = (operand(call)?, WaitLimit::of(call.arg(1))?);
    let values = call.arg::<&Array>(0).iter();
    let items: Vec<_> = values
        .map(|(_, value)| encode(value))
        .collect::<Result<_>>()?;
    let mut sent = 0;
    let mut last = Ok(Status::Ok);
    while sent < items.len() && last == Ok(Status::Ok) {
        last = send(channel, &items[sent], limit);
        sent += usize::from(last == Ok(Status::Ok));
    }
    heap().count_unsent(channel, (items.len() - sent) as u64);
    last.map(|_| sent as i64)
}

fn receive_many(call: &Call) -> Result<Array> {
    let (channel, limit) = (operand(call)?, WaitLimit::of(call.arg(1))?);
    let most =
        usize::try_from(call.arg::<i64>(0)).map_err(|_| TYPE.throw("$max must not be negative"))?;
    let mut items = Vec::new();
    // Senders that keep up must not hold the caller past its deadline.
    let queued = heap().item_count(channel) as usize;
    while items.len() < most && (items.len() < queued || !limit.has_run_out()) {
        match receive(channel, limit).inspect_err(|_| put_back(channel, &items))? {
            Reply(Status::Ok, item) => items.push(item),
            _ => break,
        }
    }
    Array::list(items)
}

/// A caller that is cancelled consumes nothing, unless a limit now refuses an item.
fn put_back(channel: Entry, items: &[Value]) {
    for item in (items.iter().rev()).flat_map(|item| encode_within(item, usize::MAX)) {
        try_quietly(|change| change.put_back(channel, &item));
    }
}

fn result_class<'a>(
    api: &'a Declarations,
    class: &'static Class,
    (statuses, type_): (&'static Enum, &str),
) -> ClassDraft<'a> {
    api.enumeration(statuses);
    let class = (api.class(class).is_final().with_state())
        .method(&format!("status(): {type_}"), |call| {
            statuses.case(call.state::<Reply>()?.0 as usize)
        });
    Status::ALL.into_iter().fold(class, |class, status| {
        let signature = format!("is{}(): bool", statuses.case_name(status as usize));
        class.method(&signature, move |call| {
            Ok(call.state::<Reply>()?.0 == status)
        })
    })
}

fn declare_results(api: &Declarations) {
    result_class(api, &SEND_RESULT, (&SEND_STATUS, "SendStatus")).declare();
    result_class(api, &RECV_RESULT, (&RECV_STATUS, "RecvStatus"))
        .method("value(): mixed", |call| match call.state()? {
            Reply(Status::Ok, value) => Ok(value.clone()),
            Reply(status, _) => Err(SHARED.throw(format!(
                "Nothing was received: the status is {}",
                RECV_STATUS.case_name(*status as usize)
            ))),
        })
        .method("valueOr(mixed $default): mixed", |call| {
            match call.state()? {
                Reply(Status::Ok, value) => Ok(value.clone()),
                _ => Ok(call.arg::<&Value>(0).clone()),
            }
        })
        .declare();
}

pub(super) fn declare(api: &Declarations) {
    declare_results(api);
    (class(api, Kind::Channel).implements(&COUNTABLE))
        .method("__construct(int $capacity)", |call| {
            let capacity = positive(call.arg(0), "capacity")?;
            construct(call, |change| change.create_channel(capacity))
        })
        .method(r"trySend(mixed $value): Channel\SendResult", |call| {
            SEND_RESULT.instance(send_argument(call, WaitLimit::None)?)
        })
        .method(r"send(mixed $value): Channel\SendResult", |call| {
            SEND_RESULT.instance(without_limit("sendTimeout", |it| send_argument(call, it))?)
        })
        .method(
            r"sendTimeout(mixed $value, unchecked int $ms): Channel\SendResult",
            |call| SEND_RESULT.instance(send_argument(call, WaitLimit::of(call.arg(1))?)?),
        )
        .method(r"tryRecv(): Channel\RecvResult", |call| {
            RECV_RESULT.instance(receive(operand(call)?, WaitLimit::None)?)
        })
        .method(r"recv(): Channel\RecvResult", |call| {
            RECV_RESULT.instance(without_limit("recvTimeout", |it| {
                receive(operand(call)?, it)
            })?)
        })
        .method(
            r"recvTimeout(unchecked int $ms): Channel\RecvResult",
            |call| RECV_RESULT.instance(receive(operand(call)?, WaitLimit::of(call.arg(0))?)?),
        )
        .method("sendMany(array $values, unchecked int $ms): int", send_many)
        .method("recvMany(int $max, unchecked int $ms): array", receive_many)
        .method("close(): bool", |call| {
            let channel = operand(call)?;
            change(|change| Ok(change.close(channel)))
        })
        .method("isClosed(): bool", |call| {
            entry(call).map(|it| heap().is_closed(it))
        })
        .method("count(): int", |call| {
            entry(call).map(|it| heap().item_count(it) as i64)
        })
        .declare();
}
