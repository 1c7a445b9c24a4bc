//! Files of one name that may lie in any folder of a site. They come and go with plugins and
//! uploads, so they are looked for as requests pass.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use crate::disk::Version;

const CAPACITY: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

#[derive(Clone)]
pub(super) enum Folder<T> {
    Missing,
    Without,
    With(T),
}

#[derive(Clone)]
struct Look<T> {
    folder: Folder<T>,
    /// `None` if the file could change without a new one.
    version: Option<Version>,
    time: Instant,
}

pub(super) struct FolderFiles<T> {
    root: PathBuf,
    file_name: &'static str,
    /// How long what was found in a folder is believed.
    lifetime: Duration,
    /// By URL path.
    looks: Mutex<LruCache<Vec<u8>, Look<T>>>,
}

impl<T: Clone> FolderFiles<T> {
    pub(super) fn new(root: &Path, file_name: &'static str, lifetime: Duration) -> Self {
        Self {
            root: root.into(),
            file_name,
            lifetime,
            looks: Mutex::new(LruCache::sparse(CAPACITY)),
        }
    }

    /// What the folder at this clean URL path holds, and when that was seen. `load` is given the
    /// file's path, its last result, and whether the file is known to be the same since.
    pub(super) fn get(
        &self,
        name: &[u8],
        now: Instant,
        load: impl FnOnce(&Path, Option<T>, bool) -> T,
    ) -> (Folder<T>, Instant) {
        let known = self.looks.lock().get(name).cloned();
        let known = match known {
            Some(look) if now < look.time + self.lifetime => return (look.folder, look.time),
            known => known,
        };
        let relative = name.strip_prefix(b"/").unwrap_or(name);
        let mut path = self.root.join(OsStr::from_bytes(relative));
        if known.is_none() && !path.is_dir() {
            // Not remembered, or made-up paths could push out the real ones.
            return (Folder::Missing, now);
        }
        path.push(self.file_name);
        let (folder, version) = match path.symlink_metadata().map_err(|error| error.kind()) {
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied) => {
                (Folder::Without, None)
            }
            status => {
                let status = match status {
                    Ok(status) if !status.is_symlink() => Some(status),
                    _ => path.metadata().ok(),
                };
                let version = status.as_ref().map(Version::of).filter(Version::is_settled);
                let is_same =
                    version.is_some() && known.as_ref().map(|it| it.version) == Some(version);
                let last = known.and_then(|look| match look.folder {
                    Folder::With(last) => Some(last),
                    _ => None,
                });
                (Folder::With(load(&path, last, is_same)), version)
            }
        };
        let look = Look {
            folder: folder.clone(),
            version,
            time: now,
        };
        self.looks.lock().put(name.into(), look);
        (folder, now)
    }
}
