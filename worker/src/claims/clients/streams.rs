//! Streams that a script reads and writes itself, as Predis and hand-written protocols do.

use php_sapi::connection::{Stream, StreamKind};
use php_sapi::extension::{Result, check};
use php_sapi::wrap::{Call, Wrapping};

use crate::claims::link::Link;
use crate::claims::refusal::{self, Refusal};
use crate::claims::turn::{Tenure, Turn, Want, forget, take_turn};
use crate::claims::{guard, leftovers, settle};
use crate::scheduler;

/// The values of `Trace::open`: it has written and not read since, or only reads that timed out.
const ASKED: u8 = 1;
pub(in crate::claims) const GAVE_UP: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Act {
    Write,
    Read,
    Other,
}

const FUNCTIONS: [(Act, &str); 3] = [
    (
        Act::Write,
        "fwrite fputs fprintf vfprintf fputcsv stream_socket_sendto",
    ),
    (
        Act::Read,
        "fread fgets fgetc fgetcsv fscanf fpassthru stream_get_line stream_get_contents \
         stream_socket_recvfrom",
    ),
    (
        Act::Other,
        "stream_socket_shutdown stream_socket_enable_crypto",
    ),
];

pub(super) fn install(functions: &Wrapping) {
    for (act, names) in FUNCTIONS {
        for name in names.split_whitespace() {
            guard(functions, name, move |call| run(call, &[act]));
        }
    }
    guard(functions, "stream_copy_to_stream", |call| {
        run(call, &[Act::Read, Act::Write])
    });
    guard(functions, "fclose", close);
    guard(functions, "stream_get_meta_data", meta_data);
    guard(functions, "socket_get_status", meta_data);
}

fn claim(stream: Stream, act: Act) -> std::result::Result<Option<Turn>, Refusal> {
    let kind = stream.kind();
    if kind == StreamKind::File {
        return Ok(None);
    }
    let converses = kind == StreamKind::Conversation && (act == Act::Read || !stream.is_one_way());
    let want = Want {
        tenure: if converses {
            Tenure::Task
        } else {
            Tenure::Call
        },
        reads: act != Act::Write,
        intrudes: false,
        timeout: stream.timeout(),
    };
    take_turn(|| stream.is_open().then_some(Link::Stream(stream)), want)
}

/// `acts` says what the function does with its first arguments.
fn run(call: &Call, acts: &[Act]) -> Result<()> {
    let mut turns = [None, None];
    for (index, &act) in acts.iter().enumerate() {
        let Some(stream) = call.argument(index).and_then(Stream::of) else {
            continue;
        };
        match claim(stream, act) {
            Ok(turn) => turns[index] = turn.map(|turn| (turn, stream, act)),
            Err(refusal) => {
                refusal.explain()?;
                return call.set_result(false);
            }
        }
    }
    for &(_, stream, act) in turns.iter().flatten() {
        match act {
            Act::Write => leftovers::before_write(stream),
            Act::Read if leftovers::take(stream) => settle::sever(stream),
            _ => {}
        }
    }
    let result = call.proceed().map_err(Into::into);
    let cut_short = check().is_err() || turns.iter().any(Option::is_some) && scheduler::is_ending();
    for (turn, stream, act) in turns.into_iter().flatten() {
        if !stream.is_open() {
            forget(turn.link);
        } else if stream.kind() == StreamKind::Conversation {
            if act == Act::Read {
                stream.note_read();
            }
            turn.note(|trace| {
                trace.open = match act {
                    Act::Write if !stream.is_one_way() => ASKED,
                    Act::Read if cut_short || trace.open != 0 && stream.has_timed_out() => GAVE_UP,
                    Act::Read => 0,
                    _ => trace.open,
                };
            });
        }
    }
    result
}

/// It need not wait: a stream stays open for as long as a parked call uses it.
fn close(call: &Call) -> Result<()> {
    let stream = call.argument(0).and_then(Stream::of);
    call.proceed()?;
    (stream.filter(|stream| !stream.is_open())).inspect(|&stream| forget(Link::Stream(stream)));
    Ok(())
}

/// The stream's own flag is the holder's, whose read would fail if a refusal set it.
fn meta_data(call: &Call) -> Result<()> {
    call.proceed()?;
    let link = call.argument(0).and_then(Stream::of).map(Link::Stream);
    match (refusal::last(link), call.result().as_array().cloned()) {
        (Some(_), Some(mut data)) => {
            data.set("timed_out", true)?;
            call.set_result(data)
        }
        _ => Ok(()),
    }
}
