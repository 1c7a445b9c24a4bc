//! Every `.oxphpdeny` of a site. The one at the top is read with the site. Those in folders come
//! and go with plugins and uploads, so they are looked for as requests pass.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use lru::LruCache;
use parking_lot::Mutex;

use super::file::{DenyFile, FILE_NAME, Verdict};
use crate::config::Report;

/// How long what was found in a folder is believed.
const LIFETIME: Duration = Duration::from_secs(1);
const CAPACITY: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

#[derive(Clone)]
enum Folder {
    Missing,
    WithoutRules,
    WithRules {
        /// `None` if the file has an error, which closes the folder.
        file: Option<Arc<DenyFile>>,
        /// Its time of change and its size.
        changed: (i64, i64, u64),
    },
}

pub struct DenyFiles {
    pub top: Option<DenyFile>,
    root: PathBuf,
    has_entry_script: bool,
    /// By URL path, with the time of the look.
    folders: Mutex<LruCache<Vec<u8>, (Folder, Instant)>>,
}

impl DenyFiles {
    pub fn new(root: &Path, top: Option<DenyFile>, has_entry_script: bool) -> Self {
        Self {
            top,
            root: root.into(),
            has_entry_script,
            folders: Mutex::new(LruCache::sparse(CAPACITY)),
        }
    }

    /// A folder's file cannot allow what one above it denies.
    pub fn verdict(&self, path: &[u8]) -> Option<Verdict> {
        let mut verdict = self.top.as_ref().and_then(|file| file.verdict(path));
        for end in path.find_iter("/").skip(1) {
            if matches!(verdict, Some(Verdict::Deny(_) | Verdict::Undecidable)) {
                break;
            }
            match self.folder(&path[..end], None) {
                Folder::Missing => break,
                Folder::WithoutRules => {}
                Folder::WithRules { file: None, .. } => return Some(Verdict::Undecidable),
                Folder::WithRules {
                    file: Some(file), ..
                } => verdict = file.verdict(&path[end..]).or(verdict),
            }
        }
        verdict
    }

    /// Reads a folder's file ahead of any request, so that its errors are in `report`.
    pub fn check_folder(&self, name: &[u8], report: &mut Report) {
        self.folder(name, Some(report));
    }

    /// Without a report, what there is to say about a new file is logged.
    fn folder(&self, name: &[u8], report: Option<&mut Report>) -> Folder {
        let now = Instant::now();
        let known = self.folders.lock().get(name).cloned();
        let known = match known {
            Some((folder, seen)) if now < seen + LIFETIME => return folder,
            known => known.map(|(folder, _)| folder),
        };
        let directory = self.root.join(OsStr::from_bytes(&name[1..]));
        if !directory.is_dir() {
            // Not remembered, or made-up paths could push out the real ones.
            return Folder::Missing;
        }
        let path = directory.join(FILE_NAME);
        let status = path.metadata().or_else(|_| path.symlink_metadata());
        let changed = status.map(|it| (it.ctime(), it.ctime_nsec(), it.len()));
        let folder = match (changed, known) {
            (Err(_), _) => Folder::WithoutRules,
            (Ok(now), Some(Folder::WithRules { file, changed })) if now == changed => {
                // The error may have been the system's. It has been reported.
                let again = || self.load(&path, Some(&mut Report::default())).map(Arc::new);
                Folder::WithRules {
                    file: file.or_else(again),
                    changed,
                }
            }
            (Ok(changed), _) => Folder::WithRules {
                file: self.load(&path, report).map(Arc::new),
                changed,
            },
        };
        self.folders.lock().put(name.into(), (folder.clone(), now));
        folder
    }

    fn load(&self, path: &Path, report: Option<&mut Report>) -> Option<DenyFile> {
        let mut own = Report::default();
        let file = DenyFile::load(path, self.has_entry_script, &mut own);
        let file = file.filter(|_| own.errors.is_empty());
        own.defects = (own.errors.drain(..))
            .map(|error| format!("{error}; its folder gets 404 until that is corrected"))
            .collect();
        match report {
            Some(report) => report.append(own),
            None => own.log(),
        }
        file
    }
}
