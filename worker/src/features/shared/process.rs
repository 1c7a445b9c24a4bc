//! This process's place in the heap. It joins at its first use.

use std::cell::Cell;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;

use php_sapi::extension::Result;
use shm_proto::monotonic_nanos;
use shm_proto::shared::{self, Heap, Hold, Identity, Member, Settings, Transaction};

use super::exceptions::{SHARED, throw};
use super::{lock, pool, waiting};
use crate::{channel, scheduler};

const PATROL_MILLIS: u16 = 100;
/// Until anyone has joined.
const IDLE_PATROL_MILLIS: u16 = 500;

static SETTINGS: OnceLock<Settings> = OnceLock::new();
/// With the identity of the prototype, or of the script's first process.
static HEAP: OnceLock<io::Result<(Heap, Identity)>> = OnceLock::new();

thread_local! {
    static MEMBER: Cell<Option<Member>> = const { Cell::new(None) };
    /// Moves on when the holds that this process knows of are no longer its own.
    static EPOCH: Cell<u32> = const { Cell::new(0) };
    static NEXT_PATROL: Cell<u64> = const { Cell::new(0) };
}

/// In the prototype.
pub(crate) fn attach(settings: Settings, file: Option<OwnedFd>) -> io::Result<()> {
    let heap = file.map(|file| Heap::open(file, settings)).transpose()?;
    install(settings, heap.map(Ok));
    Ok(())
}

/// For a command-line script and the processes that it forks. A failure shows at the first use.
pub(crate) fn create(settings: Settings) {
    install(settings, settings.enabled.then(|| Heap::create(settings)));
}

fn install(settings: Settings, heap: Option<io::Result<Heap>>) {
    extern "C" fn in_child() {
        if MEMBER.take().is_some() {
            disown_holds();
            waiting::close_bell();
        }
    }
    SETTINGS.get_or_init(|| settings);
    if let Some(heap) = heap {
        HEAP.get_or_init(|| heap.and_then(|heap| heap.new_identity().map(|first| (heap, first))));
        // SAFETY: the handler only touches the state of the thread that has forked.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

pub(super) fn settings() -> &'static Settings {
    SETTINGS
        .get()
        .expect("they are set before the engine starts")
}

#[inline]
fn installed() -> Option<&'static (Heap, Identity)> {
    HEAP.get()?.as_ref().ok()
}

/// Panics unless this process, or the one that forked it, has joined.
#[inline]
pub(super) fn heap() -> &'static Heap {
    &installed().expect("a member has a heap").0
}

/// It lives as long as any worker of this generation. Panics as `heap` does.
pub(super) fn generation() -> Identity {
    installed().expect("a member has a heap").1
}

#[inline]
pub(super) fn epoch() -> u32 {
    EPOCH.get()
}

#[inline]
pub(super) fn member() -> Result<Member> {
    MEMBER.get().map_or_else(join, Ok)
}

#[cold]
fn join() -> Result<Member> {
    let unavailable = |cause: &io::Error| SHARED.throw(format!("No shared memory: {cause}"));
    let (heap, _) = (HEAP.get().expect("shared state is on").as_ref()).map_err(unavailable)?;
    let identity = heap.new_identity().map_err(|error| unavailable(&error))?;
    let member = heap
        .join(identity, channel::worker_id() as u64)
        .map_err(throw)?;
    MEMBER.set(Some(member));
    Ok(member)
}

/// Makes all of a change, or throws. It must not touch PHP.
#[inline]
pub(super) fn change<T>(change: impl FnOnce(&mut Transaction) -> shared::Result<T>) -> Result<T> {
    change_as(member()?, change).map_err(throw)
}

#[inline]
fn change_as<T>(
    member: Member,
    change: impl FnOnce(&mut Transaction) -> shared::Result<T>,
) -> shared::Result<T> {
    let result = heap().change(member, change);
    waiting::answer_bell(scheduler::wake);
    result
}

/// For clean-up, which cannot fail and may run when PHP no longer can. Does nothing in a process
/// that has not joined.
pub(super) fn tidy(change: impl FnOnce(&mut Transaction)) {
    try_quietly(|transaction| {
        change(transaction);
        Ok(())
    });
}

/// As `tidy`, for a change that may be refused.
pub(super) fn try_quietly(change: impl FnOnce(&mut Transaction) -> shared::Result<()>) {
    if let Some(member) = MEMBER.get() {
        let _ = change_as(member, change);
    }
}

pub(super) fn release(hold: Hold) {
    tidy(|change| change.release(hold));
}

fn disown_holds() {
    EPOCH.set(EPOCH.get().wrapping_add(1));
    lock::forget_all();
    pool::disown();
    waiting::forget_all();
}

/// When the engine's request has ended.
pub(crate) fn after_request() {
    release_everything();
    pool::forget_values();
}

/// A fatal error may have left handles that nothing will free.
fn release_everything() {
    if MEMBER.get().is_some_and(|member| heap().has_holds(member)) {
        disown_holds();
        tidy(|change| change.release_holds());
    }
}

/// Before a snapshot. Each restore brings the bootstrap's handles back, so they must stay valid.
pub(crate) fn pin() {
    pool::pin();
    tidy(|change| change.pin_holds());
    waiting::close_bell();
}

/// What a restore must not take back.
#[derive(Clone, Copy)]
pub(crate) struct Membership(Option<Member>);

impl Membership {
    /// Releases all that the request still has.
    pub(crate) fn save() -> Self {
        release_everything();
        Self(MEMBER.get())
    }

    pub(crate) fn put_back(self) {
        MEMBER.set(self.0);
    }
}

/// In the prototype, which sees to what dead workers have left.
pub(crate) fn patrol() {
    if let Some((heap, identity)) = installed() {
        heap.patrol(*identity);
    }
}

pub(crate) fn millis_between_patrols() -> Option<u16> {
    installed().map(|(heap, _)| match heap.has_members() {
        true => PATROL_MILLIS,
        false => IDLE_PATROL_MILLIS,
    })
}

/// A command-line script has no prototype to do it.
pub(super) fn patrol_if_unsupervised() -> Result<()> {
    if channel::is_script() && monotonic_nanos() >= NEXT_PATROL.get() {
        NEXT_PATROL.set(monotonic_nanos() + u64::from(PATROL_MILLIS) * 1_000_000);
        let identity = member()?.identity();
        heap().patrol(identity);
    }
    Ok(())
}
