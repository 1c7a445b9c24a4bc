//! Notes the calls that change an attribute of the process, so that a worker need not ask the
//! kernel about each of some ninety attributes after a request. Calls on mappings are noted from
//! `snapshot/memory/calls.rs`.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{gid_t, mode_t, pid_t, sighandler_t, uid_t};
use php_sapi::wrap::Wrapping;

use crate::os::original;

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Directory,
    Umask,
    Limits,
    Alarm,
    /// Memory was mapped, unmapped, protected or given advice.
    Mappings,
    /// And that at addresses which the snapshot uses.
    SnapshotMappings,
    /// `O_NONBLOCK`, of any descriptor.
    Blocking,
    /// The kernel may refuse the way back, or there is none.
    Lasting,
}

#[derive(Clone, Copy)]
pub(crate) struct Changes {
    kinds: u64,
    signals: u64,
}

static KINDS: AtomicU64 = AtomicU64::new(0);
static SIGNALS: AtomicU64 = AtomicU64::new(0);

impl Changes {
    /// What has changed since `forget`. A restore forgets too, by putting these statics back.
    pub(crate) fn noted() -> Self {
        Self {
            kinds: KINDS.load(Relaxed),
            signals: SIGNALS.load(Relaxed),
        }
    }

    pub(crate) fn forget() {
        KINDS.store(0, Relaxed);
        SIGNALS.store(0, Relaxed);
    }

    pub(crate) fn include(self, kind: Change) -> bool {
        self.kinds & 1 << kind as u8 != 0
    }

    pub(crate) fn signals(self) -> impl Iterator<Item = c_int> {
        let highest = (u64::BITS - self.signals.leading_zeros()) as c_int;
        (1..=highest).filter(move |signal| self.signals & 1 << (signal - 1) != 0)
    }
}

pub(crate) fn note(kind: Change, changed: bool) {
    KINDS.fetch_or(u64::from(changed) << kind as u8, Relaxed);
}

/// For what PHP changes through `fcntl`, whose stand-in in the shim looks only at locks.
pub(crate) fn watch(functions: &Wrapping) {
    for name in ["stream_set_blocking", "socket_set_blocking"] {
        functions.wrap(name, |call| {
            note(Change::Blocking, true);
            call.proceed()
        });
    }
}

fn note_signal(signal: c_int, changed: bool) {
    if changed && (1..=64).contains(&signal) {
        SIGNALS.fetch_or(1 << (signal - 1), Relaxed);
    }
}

/// Defines each function as libc's, followed by the statement, which can see the result.
macro_rules! noting {
    ($($name:ident($($argument:ident: $type:ty),*) -> $returned:ty, |$result:pat_param| $note:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $returned {
            let original = original!($name: fn($($type),*) -> $returned);
            // SAFETY: these are the caller's own arguments.
            let result = unsafe { original($($argument),*) };
            let $result = result;
            $note;
            result
        }
    )*};
}

type In = *const c_void;
type Out = *mut c_void;

noting! {
    sigaction(number: c_int, new: In, old: Out) -> c_int, |_| note_signal(number, !new.is_null());
    signal(number: c_int, new: sighandler_t) -> sighandler_t, |_| note_signal(number, true);
    chdir(path: *const c_char) -> c_int, |_| note(Change::Directory, true);
    fchdir(fd: c_int) -> c_int, |_| note(Change::Directory, true);
    umask(mask: mode_t) -> mode_t, |_| note(Change::Umask, true);
    alarm(seconds: c_uint) -> c_uint, |_| note(Change::Alarm, true);
    setrlimit(which: c_uint, new: In) -> c_int, |_| note(Change::Limits, true);
    setrlimit64(which: c_uint, new: In) -> c_int, |_| note(Change::Limits, true);
    prlimit(pid: pid_t, which: c_uint, new: In, old: Out) -> c_int, |_| note(Change::Limits, true);
    prlimit64(pid: pid_t, which: c_uint, new: In, old: Out) -> c_int, |_| note(Change::Limits, true);
    nice(step: c_int) -> c_int, |_| note(Change::Lasting, step != 0);
    setpriority(kind: c_uint, who: c_uint, new: c_int) -> c_int, |r| note(Change::Lasting, r == 0);
    sched_setaffinity(pid: pid_t, len: usize, new: In) -> c_int, |r| note(Change::Lasting, r == 0);
    setuid(id: uid_t) -> c_int, |r| note(Change::Lasting, r == 0);
    seteuid(id: uid_t) -> c_int, |r| note(Change::Lasting, r == 0);
    setgid(id: gid_t) -> c_int, |r| note(Change::Lasting, r == 0);
    setegid(id: gid_t) -> c_int, |r| note(Change::Lasting, r == 0);
    initgroups(user: *const c_char, id: gid_t) -> c_int, |r| note(Change::Lasting, r == 0);
    setsid() -> pid_t, |r| note(Change::Lasting, r != -1);
    setpgid(pid: pid_t, group: pid_t) -> c_int, |r| note(Change::Lasting, r == 0 && is_us(pid));
    chroot(path: *const c_char) -> c_int, |r| note(Change::Lasting, r == 0);
    unshare(flags: c_int) -> c_int, |r| note(Change::Lasting, r == 0);
    setns(fd: c_int, kind: c_int) -> c_int, |r| note(Change::Lasting, r == 0);
    timer_create(clock: c_int, event: Out, id: Out) -> c_int, |r| note(Change::Lasting, r == 0);
}

fn is_us(pid: pid_t) -> bool {
    pid == 0 || pid as u32 == std::process::id()
}
