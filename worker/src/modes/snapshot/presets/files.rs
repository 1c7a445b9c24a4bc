//! The files that the boot has read or looked for, and whether they are still as it found them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use php_sapi::opcache::{self, Freshness};
use php_sapi::sensing::Reading;
use php_sapi::wrap::Wrapping;
use shm_proto::queue::Ticket;

use crate::channel::with_exchange;
use crate::modes::snapshot::kept::shared_memory;

/// What these hold changes without a trace in their times.
const KERNEL_DIRECTORIES: [&str; 3] = ["/dev", "/proc", "/sys"];

/// File times are coarse, so a file that is younger than this can change again and keep its time.
const TIME_GRAIN: Duration = Duration::from_millis(20);

/// As much of a file's status as the reading has depended on. All zero for a missing file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Stamp {
    is_link: bool,
    access: [u32; 3],
    identity: [u64; 2],
    contents: [i64; 5],
}

/// Whether `path` is a link, and the status of the file that it leads to.
fn look_at(path: &Path) -> (bool, Option<Metadata>) {
    match path.symlink_metadata() {
        Ok(own) if own.is_symlink() => (true, path.metadata().ok()),
        own => (false, own.ok()),
    }
}

impl Stamp {
    fn of(is_link: bool, status: Option<&Metadata>, reading: Reading) -> Self {
        let mut stamp = Self {
            is_link,
            ..Self::default()
        };
        if let Some(it) = status {
            stamp.access = [it.mode(), it.uid(), it.gid()];
            if reading >= Reading::Identity {
                stamp.identity = [it.dev(), it.ino()];
            }
            if reading >= Reading::Contents {
                stamp.contents = [
                    it.size() as i64,
                    it.mtime(),
                    it.mtime_nsec(),
                    it.ctime(),
                    it.ctime_nsec(),
                ];
            }
        }
        stamp
    }

    fn now(path: &Path, reading: Reading) -> Self {
        let (is_link, status) = look_at(path);
        Self::of(is_link, status.as_ref(), reading)
    }
}

#[derive(Default)]
struct Files {
    /// Each with the closest reading of it.
    data: BTreeMap<PathBuf, (Reading, Stamp)>,
    /// Each with its count of invalidations.
    code: BTreeMap<PathBuf, (u32, Stamp)>,
    freshness: Freshness,
    resets: u32,
    /// When the last of the files that were too young to rely on has aged.
    expiry: Option<Instant>,
}

thread_local! {
    static FILES: RefCell<Files> = RefCell::default();
}

/// Counts the calls of `opcache_invalidate()` in all workers, in total and by the path's hash.
#[repr(C)]
struct Invalidations {
    /// The calls of `opcache_reset()`.
    resets: AtomicU32,
    total: AtomicU32,
    by_path: [AtomicU32; 1 << 16],
}

static INVALIDATIONS: OnceLock<&Invalidations> = OnceLock::new();

fn invalidations() -> &'static Invalidations {
    INVALIDATIONS.get().expect("the prototype has shared them")
}

impl Invalidations {
    fn of(&self, path: &Path) -> &AtomicU32 {
        &self.by_path[rustc_hash::FxBuildHasher.hash_one(path) as usize % self.by_path.len()]
    }
}

/// Call it in the prototype.
pub(crate) fn install(functions: &Wrapping) -> io::Result<()> {
    let memory = Box::leak(Box::new(shared_memory(size_of::<Invalidations>())?));
    // SAFETY: the memory is aligned, zeroed, never unmapped, and used in no other way.
    INVALIDATIONS.get_or_init(|| unsafe { &*memory.as_mut_ptr().cast() });
    functions.wrap("opcache_invalidate", |call| {
        call.proceed()?;
        let name = call.text_argument(0);
        if let Some(path) = opcache::resolve_include(name.unwrap_or_default())? {
            invalidations().of(as_path(&path)).fetch_add(1, SeqCst);
            invalidations().total.fetch_add(1, SeqCst);
        }
        Ok(())
    });
    functions.wrap("opcache_reset", |call| {
        call.proceed()?;
        invalidations().resets.fetch_add(1, SeqCst);
        Ok(())
    });
    Ok(())
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Call it at the start of a boot, inside the engine's request.
pub(super) fn begin(document_root: &[u8]) {
    FILES.set(Files {
        freshness: opcache::freshness(),
        resets: invalidations().resets.load(SeqCst),
        ..Files::default()
    });
    // It is the working directory, and a deploy may put another in its place.
    note(document_root, Reading::Identity);
    if let Some(file) = php_sapi::user_ini::file_in(document_root) {
        note(&file, Reading::Contents);
    }
}

/// Returns false for a file whose changes cannot be told.
pub(super) fn note(path: &[u8], reading: Reading) -> bool {
    let path = as_path(path);
    // Before the status, so that no invalidation goes unnoticed.
    let invalidated = invalidations().of(path).load(SeqCst);
    let (is_link, status) = look_at(path);
    let is_plain = || {
        let real = path.canonicalize().unwrap_or_default();
        !KERNEL_DIRECTORIES.iter().any(|it| real.starts_with(it))
            && status.as_ref().is_none_or(|it| it.is_file() || it.is_dir())
    };
    if path.starts_with("/proc") || (reading == Reading::Contents && !is_plain()) {
        return false;
    }
    let stamp = Stamp::of(is_link, status.as_ref(), reading);
    FILES.with_borrow_mut(|files| {
        let settling_time = match reading {
            Reading::Presence | Reading::Identity => Duration::ZERO,
            Reading::Contents => TIME_GRAIN,
            // A script that OPcache has left out would stay unoptimised in the snapshot.
            Reading::Code => TIME_GRAIN.max(files.freshness.minimum_age),
        };
        let age = status.and_then(|it| SystemTime::now().duration_since(it.modified().ok()?).ok());
        if let Some(rest) = age.and_then(|age| settling_time.checked_sub(age)) {
            files.expiry = files.expiry.max(Some(Instant::now() + rest));
        }
        if reading == Reading::Code {
            files
                .code
                .entry(path.into())
                .or_insert((invalidated, stamp));
        } else {
            let known = files.data.entry(path.into()).or_insert((reading, stamp));
            // If it has changed in between, the first stamp must stay to show that.
            if reading > known.0 && Stamp::now(path, known.0) == known.1 {
                *known = (reading, stamp);
            }
        }
    });
    true
}

/// When the files were last looked at. Keep it on the main stack.
pub(super) struct Checks {
    /// Requests before this were waiting by then, so they cannot have followed a later change.
    horizon: Option<Ticket>,
    code_checked: Instant,
    invalidations: Option<u32>,
}

impl Checks {
    pub(super) fn new() -> Self {
        Self {
            horizon: None,
            code_checked: Instant::now(),
            invalidations: None,
        }
    }

    /// Whether the running request would find a file changed, if it ran the boot itself.
    pub(super) fn find_change(&mut self) -> bool {
        let (ticket, upcoming) = with_exchange(|it| it.place_in_queue()).flatten().unzip();
        if ticket < self.horizon {
            return false;
        }
        self.horizon = upcoming;
        let now = Instant::now();
        let total = Some(invalidations().total.load(SeqCst));
        let any_invalidated = std::mem::replace(&mut self.invalidations, total) != total;
        FILES.with_borrow(|files| {
            let interval = files.freshness.check_interval;
            let is_due = interval.is_some_and(|interval| now >= self.code_checked + interval);
            if is_due {
                self.code_checked = now;
            }
            let code_has_changed = |(path, &(invalidated, stamp)): (&PathBuf, &(u32, Stamp))| {
                let was_invalidated = || invalidations().of(path).load(SeqCst) != invalidated;
                // Without timestamps, the boot may have run code that was older than the file.
                (is_due || was_invalidated())
                    && (interval.is_none() || Stamp::now(path, Reading::Code) != stamp)
            };
            files.expiry.is_some_and(|expiry| now >= expiry)
                || invalidations().resets.load(SeqCst) != files.resets
                || (files.data.iter())
                    .any(|(path, &(reading, stamp))| Stamp::now(path, reading) != stamp)
                || ((is_due || any_invalidated) && files.code.iter().any(code_has_changed))
        })
    }
}
