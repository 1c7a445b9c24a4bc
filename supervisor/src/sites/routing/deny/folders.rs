//! Every `.oxphpdeny` of a site. The one at the top is read with the site, and those in folders as
//! requests pass.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use super::file::{DenyFile, FILE_NAME, Verdict};
use crate::config::Report;
use crate::sites::folders::{Folder, FolderFiles};

const LIFETIME: Duration = Duration::from_secs(1);

/// `None` if the file has an error, which closes the folder.
type Loaded = Option<Arc<DenyFile>>;

pub struct DenyFiles {
    pub top: Option<DenyFile>,
    has_entry_script: bool,
    folders: FolderFiles<Loaded>,
}

impl DenyFiles {
    pub fn new(root: &Path, top: Option<DenyFile>, has_entry_script: bool) -> Self {
        Self {
            top,
            has_entry_script,
            folders: FolderFiles::new(root, FILE_NAME, LIFETIME),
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
                Folder::Without => {}
                Folder::With(None) => return Some(Verdict::Undecidable),
                Folder::With(Some(file)) => verdict = file.verdict(&path[end..]).or(verdict),
            }
        }
        verdict
    }

    /// Reads a folder's file ahead of any request, so that its errors are in `report`.
    pub fn check_folder(&self, name: &[u8], report: &mut Report) {
        self.folder(name, Some(report));
    }

    /// Without a report, what there is to say about a new file is logged.
    fn folder(&self, name: &[u8], report: Option<&mut Report>) -> Folder<Loaded> {
        let load = |path: &Path, last: Option<Loaded>, is_same| match last.filter(|_| is_same) {
            // The error may have been the system's. It has been reported.
            Some(last) => last.or_else(|| self.load(path, Some(&mut Report::default()))),
            None => self.load(path, report),
        };
        self.folders.get(name, Instant::now(), load).0
    }

    fn load(&self, path: &Path, report: Option<&mut Report>) -> Loaded {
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
        file.map(Arc::new)
    }
}
