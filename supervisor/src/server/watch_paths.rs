//! `WATCH_PATHS`: a reload after each burst of changes that the server's own PHP has not made.
//!
//! The kernel does not say who has changed a file, so PHP reports what it writes.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lru::LruCache;
use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use shm_proto::writes::{self, Write};
use tokio::sync::{Notify, mpsc};

/// An editor or a deploy changes files in bursts.
const QUIET_TIME: Duration = Duration::from_millis(100);
/// A change is judged this late, since its report comes another way.
const REPORT_DELAY: Duration = Duration::from_millis(100);
/// How long PHP may take over a change that it has announced.
const WRITE_TIME: Duration = Duration::from_secs(1);
/// How long it may take until a new folder is watched.
const WATCH_TIME: Duration = Duration::from_millis(50);
const MAX_FILES: NonZeroUsize = NonZeroUsize::new(1 << 16).unwrap();

struct OwnWrite {
    reported: Instant,
    /// How many times PHP has it open.
    open: usize,
}

/// The files that PHP has written.
#[derive(Clone)]
struct OwnWrites(Arc<Mutex<LruCache<PathBuf, OwnWrite>>>);

impl OwnWrites {
    fn receive_at(&self, address: &str) -> std::io::Result<()> {
        let (socket, own) = (writes::listen(address)?, self.clone());
        let mut buffer = [0; writes::MAX_ENCODED];
        let receive = move || {
            loop {
                let received = socket.recv(&mut buffer).ok();
                if let Some((write, path)) = received.and_then(|len| writes::decode(&buffer[..len]))
                {
                    own.note(write, path);
                }
            }
        };
        std::thread::Builder::new()
            .name("oxphp-writes".into())
            .spawn(receive)
            .map(drop)
    }

    fn note(&self, write: Write, path: PathBuf) {
        // A folder this new may not be watched yet, so the file's closing could go unseen.
        let age = path
            .parent()
            .and_then(|it| it.metadata().ok()?.created().ok()?.elapsed().ok());
        let stays_open = write == Write::Opened && age.is_none_or(|age| age > WATCH_TIME);
        let mut files = self.0.lock();
        let open = files.get(&path).map_or(0, |file| file.open) + usize::from(stays_open);
        let reported = Instant::now();
        files.put(path, OwnWrite { reported, open });
    }

    fn note_close(&self, path: &Path) {
        if let Some(file) = self.0.lock().get_mut(path) {
            file.open = file.open.saturating_sub(1);
        }
    }

    fn explain(&self, path: &Path, changed: Instant) -> bool {
        (self.0.lock().get(path))
            .is_some_and(|file| file.open > 0 || changed < file.reported + WRITE_TIME)
    }
}

/// Requests reloads for as long as the result lives.
pub(super) fn watch(paths: &[PathBuf], requested: Arc<Notify>) -> Result<RecommendedWatcher> {
    let own = OwnWrites(Arc::new(Mutex::new(LruCache::sparse(MAX_FILES))));
    own.receive_at(crate::pools::write_reports())
        .context("Cannot listen for the writes of PHP, as WATCH_PATHS needs")?;
    let (sender, events) = mpsc::unbounded_channel();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let mut event = event.unwrap_or_default();
        if !event.kind.is_access() || event.kind == CLOSED {
            (event.paths.iter_mut()).for_each(|path| *path = writes::locate(path));
            let _ = sender.send((Instant::now(), event));
        }
    })?;
    for path in paths {
        (watcher.watch(&path.canonicalize()?, RecursiveMode::Recursive))
            .with_context(|| format!("Cannot watch {path:?} of WATCH_PATHS"))?;
    }
    let edited = Arc::new(Notify::new());
    tokio::spawn(find_edits(events, own, edited.clone()));
    tokio::spawn(async move {
        loop {
            edited.notified().await;
            while tokio::time::timeout(QUIET_TIME, edited.notified())
                .await
                .is_ok()
            {}
            requested.notify_one();
        }
    });
    Ok(watcher)
}

const CLOSED: EventKind = EventKind::Access(AccessKind::Close(AccessMode::Write));

async fn find_edits(
    mut events: mpsc::UnboundedReceiver<(Instant, notify::Event)>,
    own: OwnWrites,
    edited: Arc<Notify>,
) {
    while let Some((time, event)) = events.recv().await {
        // Even a sleep that is over costs a turn of the timer.
        if time.elapsed() < REPORT_DELAY {
            tokio::time::sleep_until((time + REPORT_DELAY).into()).await;
        }
        let paths = &event.paths;
        if event.kind == CLOSED {
            paths.iter().for_each(|path| own.note_close(path));
        } else if paths.is_empty() || !paths.iter().all(|path| own.explain(path, time)) {
            edited.notify_one();
        }
    }
}
