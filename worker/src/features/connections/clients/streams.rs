//! Streams and sockets that a script reads and writes itself, as Predis and hand-written protocols do.

use php_sapi::connection::{Stream, StreamKind};
use php_sapi::extension::{Result, Value, check};
use php_sapi::wrap::{Proceed, Watcher, WrappedCall, Wrapping};

use crate::features::connections::access::{Access, forget};
use crate::features::connections::link::{Link, SOCKET_TAG, stream_of};
use crate::features::connections::refusal::{self, Refusal};
use crate::features::connections::waiting::{ClaimLength, Want, acquire};
use crate::features::connections::{guard, leftovers, settle};
use crate::scheduler;

/// The values of `Activity::open`: it has written and not read since, or only reads that timed out.
const ASKED: u8 = 1;
pub(crate) const GAVE_UP: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Act {
    Write,
    Read,
    Other,
}

const FUNCTIONS: [(Act, &str); 3] = [
    (
        Act::Write,
        "fwrite fputs fprintf vfprintf fputcsv stream_socket_sendto \
         socket_write socket_send socket_sendto socket_sendmsg",
    ),
    (
        Act::Read,
        "fread fgets fgetc fgetcsv fscanf fpassthru stream_get_line stream_get_contents \
         stream_socket_recvfrom socket_read socket_recv socket_recvfrom socket_recvmsg",
    ),
    (
        Act::Other,
        "stream_socket_shutdown stream_socket_enable_crypto socket_shutdown",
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
    guard(functions, "socket_close", close);
    guard(functions, "socket_last_error", last_error);
    let watcher = Watcher {
        gate: || true,
        made_directly: false,
        destructed: None,
        free: free_socket,
        iterate: None,
        read: None,
        made_up_methods: None,
    };
    functions.watch("socket", SOCKET_TAG, watcher);
}

fn claim(stream: Stream, act: Act) -> std::result::Result<Option<Access>, Refusal> {
    let kind = stream.kind();
    if kind == StreamKind::File {
        return Ok(None);
    }
    let converses = kind == StreamKind::Conversation && (act == Act::Read || !stream.is_one_way());
    let want = Want {
        length: if converses {
            ClaimLength::Fiber
        } else {
            ClaimLength::Call
        },
        reads: act != Act::Write,
        intrudes: false,
        timeout: stream.timeout(),
    };
    acquire(|| stream.is_open().then_some(Link::Stream(stream)), want)
}

/// `acts` says what the function does with its first arguments.
fn run(call: &WrappedCall, acts: &[Act]) -> Result<()> {
    let mut accesses = [None, None];
    for (index, &act) in acts.iter().enumerate() {
        let Some(stream) = call.argument(index).and_then(stream_of) else {
            continue;
        };
        match claim(stream, act) {
            Ok(access) => {
                accesses[index] = access.map(|access| (access, stream, act, stream.progress()))
            }
            Err(refusal) => {
                refusal.explain()?;
                return call.set_result(false);
            }
        }
    }
    for &(_, stream, act, _) in accesses.iter().flatten() {
        match act {
            Act::Write => leftovers::before_write(stream),
            Act::Read if leftovers::forbids_read(stream) => settle::sever(stream),
            _ => {}
        }
    }
    let result = check().and_then(|()| Ok(call.proceed()?));
    let cut_short =
        check().is_err() || accesses.iter().any(Option::is_some) && scheduler::is_ending();
    for (access, stream, act, progress) in accesses.into_iter().flatten() {
        if !stream.is_open() {
            forget(access.link);
        } else if stream.kind() == StreamKind::Conversation {
            match act {
                Act::Write if !stream.is_one_way() => {
                    access.note(|activity| (activity.open, activity.has_written) = (ASKED, true));
                }
                Act::Read if cut_short => access.note(|activity| activity.open = GAVE_UP),
                Act::Read => {
                    let got_data = stream.progress() != progress || has_data(call.result());
                    note_read(&access, stream, got_data);
                }
                _ => {}
            }
        }
    }
    result
}

/// For the result of any function that reads.
fn has_data(result: &Value) -> bool {
    result.as_bytes().is_some_and(|bytes| !bytes.is_empty())
        || result.as_int().is_some_and(|count| count > 0)
}

/// A read that does not wait, and finds nothing, leaves the reply as outstanding as it was.
fn note_read(access: &Access, stream: Stream, got_data: bool) {
    stream.note_read(got_data);
    if got_data {
        leftovers::forget(stream);
    }
    access.note(|activity| {
        if activity.open != 0 && stream.has_timed_out() {
            activity.open = GAVE_UP;
        } else if got_data {
            activity.open = 0;
        }
    });
}

/// It need not wait: a stream stays open for as long as a parked call uses it.
fn close(call: &WrappedCall) -> Result<()> {
    let stream = call.argument(0).and_then(stream_of);
    call.proceed()?;
    (stream.filter(|stream| !stream.is_open())).inspect(|&stream| forget(Link::Stream(stream)));
    Ok(())
}

/// The stream's own flag is the holder's, whose read would fail if a refusal set it.
fn meta_data(call: &WrappedCall) -> Result<()> {
    call.proceed()?;
    let link = call.argument(0).and_then(stream_of).map(Link::Stream);
    match (refusal::last(link), call.result().as_array().cloned()) {
        (Some(_), Some(mut data)) => {
            data.set("timed_out", true)?;
            call.set_result(data)
        }
        _ => Ok(()),
    }
}

/// As `meta_data`, for a `Socket`.
fn last_error(call: &WrappedCall) -> Result<()> {
    match refusal::last(call.argument(0).and_then(stream_of).map(Link::Stream)) {
        Some(_) => call.set_result(i64::from(libc::ETIMEDOUT)),
        None => Ok(call.proceed()?),
    }
}

fn free_socket(object: &Value, proceed: Proceed) -> Result<()> {
    if let Some(stream) = Stream::forget_socket(object) {
        forget(Link::Stream(stream));
    }
    proceed()
}
