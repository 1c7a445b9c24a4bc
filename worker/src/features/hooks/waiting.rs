//! How a stand-in waits, and how it tells the library that the wait has failed.

use std::os::fd::RawFd;

use nix::errno::Errno;
use php_sapi::builtin;
use php_sapi::stream::keeping_arguments_open;
use php_sapi::wrap::Wrapping;

use super::descriptors::CloseWatch;
use crate::scheduler::{self, Outcome, Wait, after};

/// Not `EINTR`, after which PHP and most libraries would only try again.
pub(super) const INTERRUPTED: Errno = Errno::ECANCELED;

/// What the kernel reports no readiness for is tried at intervals that grow to this.
const LONGEST_PAUSE: f64 = 0.016;

/// The clients that throw when a wait fails.
const THROWING_CLIENTS: [&str; 9] = [
    "pdo::",
    "pdostatement::",
    "mysqli::",
    "mysqli_stmt::",
    "mysqli_result::",
    "mysqli_",
    "redis::",
    "rediscluster::",
    "redissentinel::",
];

pub(super) fn install(functions: &Wrapping) {
    for name in THROWING_CLIENTS
        .iter()
        .flat_map(|prefix| functions.names_starting_with(prefix))
    {
        functions.wrap_when(&name, scheduler::has_fibers, builtin::proceed_keeping_cause);
    }
}

/// Returns whether `is_over` came true in time. Fails if a descriptor is closed meanwhile, since
/// its number may then be another's. It leaves `errno` alone.
pub(super) fn wait(
    descriptors: &[(RawFd, i16)],
    until: Option<u64>,
    is_over: impl FnMut() -> bool,
) -> nix::Result<bool> {
    let wait = Wait {
        until,
        descriptors,
        ..Wait::default()
    };
    wait_guarding(descriptors, wait, is_over)
}

/// `None` if it is not a valid length of time.
pub(super) fn sleep_for(seconds: i64, nanos: i64) -> Option<nix::Result<()>> {
    let wait = Wait {
        until: Some(moment_in(seconds, nanos)?),
        yields: seconds > 0 || nanos > 0,
        ..Wait::default()
    };
    Some(wait_guarding(&[], wait, || false).map(drop))
}

fn wait_guarding(
    used: &[(RawFd, i16)],
    wait: Wait,
    mut is_over: impl FnMut() -> bool,
) -> nix::Result<bool> {
    // A library may try another address or server, though its fiber is already unwinding.
    if builtin::is_throwing() && scheduler::was_terminated() {
        return Err(INTERRUPTED);
    }
    let errno = Errno::last_raw();
    let watch = CloseWatch::new(used);
    let outcome =
        keeping_arguments_open(|| scheduler::wait_until(wait, || watch.saw_close() || is_over()));
    Errno::set_raw(errno);
    match outcome {
        Outcome::Done if watch.saw_close() => Err(Errno::EBADF),
        Outcome::Done => Ok(true),
        Outcome::TimedOut => Ok(false),
        Outcome::Interrupted | Outcome::Deadlocked => {
            builtin::keep_cause();
            Err(INTERRUPTED)
        }
    }
}

/// Repeats `attempt`, which uses `fd` if any, for as long as it fails with `EAGAIN`.
pub(super) fn keep_trying<T>(
    fd: Option<RawFd>,
    until: Option<u64>,
    mut attempt: impl FnMut() -> nix::Result<T>,
) -> nix::Result<T> {
    let mut pause = LONGEST_PAUSE / 64.0;
    loop {
        match attempt() {
            Err(Errno::EAGAIN) if until.is_none_or(|until| until > after(0.0)) => {}
            result => return result,
        }
        let next = Wait {
            until: Some(after(pause).min(until.unwrap_or(u64::MAX))),
            ..Wait::default()
        };
        wait_guarding(fd.map(|fd| (fd, 0)).as_slice(), next, || false)?;
        pause = LONGEST_PAUSE.min(pause * 2.0);
    }
}

/// The C convention: -1, and the cause in `errno`.
pub(super) fn to_c<T: From<i8>>(result: nix::Result<T>) -> T {
    result.unwrap_or_else(|error| {
        error.set();
        T::from(-1)
    })
}

/// The moment that lies this far ahead. `None` if it is not a valid length of time.
pub(super) fn moment_in(seconds: i64, nanos: i64) -> Option<u64> {
    let (seconds, nanos) = (u64::try_from(seconds).ok()?, u64::try_from(nanos).ok()?);
    let length = seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
    Some(shm_proto::monotonic_nanos().saturating_add(length))
}
