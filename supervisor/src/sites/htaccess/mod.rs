//! Finds a site's `.htaccess` files, and makes rules of them.

mod sections;

mod directives;

mod access;
mod headers;
mod rewriting;
mod routing;
mod types;

mod draft;

mod lines;
mod versions;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::config::Report;
use crate::disk;
use crate::sites::folders::{Folder, FolderFiles};
use crate::sites::rules::scope::Scope;
pub use draft::Surroundings;

pub const FILE_NAME: &str = ".htaccess";
const MAX_FILE: u64 = 1 << 20;

/// One version of one file. It is parsed when it is first needed.
pub struct RuleFile {
    path: PathBuf,
    /// The length of its folder's URL path.
    depth: usize,
    surroundings: Surroundings,
    text: Result<Vec<u8>, String>,
    rules: OnceLock<Result<Arc<Scope>, String>>,
    parsing: Arc<tokio::sync::Mutex<()>>,
}

impl RuleFile {
    /// An error is the fault that closes the file's folder.
    pub async fn rules(self: &Arc<Self>) -> Result<Arc<Scope>, String> {
        if self.rules.get().is_none() {
            // Boxed, to keep the future of every other request small.
            Box::pin(self.clone().parse_off_loop()).await;
        }
        self.rules
            .get()
            .cloned()
            .unwrap_or_else(|| Err("the server is stopping".into()))
    }

    /// Thousands of patterns take a tenth of a second to compile.
    async fn parse_off_loop(self: Arc<Self>) {
        let turn = self.parsing.clone().lock_owned().await;
        let parse = move || {
            let mut report = Report::default();
            self.parse(&mut report);
            report.log();
            Ok(turn)
        };
        let _ = disk::off_loop(parse).await;
    }

    /// What there is to say about the file is reported the first time only.
    pub fn parse(&self, report: &mut Report) {
        self.rules.get_or_init(|| {
            let text =
                (self.text.as_ref()).map_err(|error| format!("{}: {error}", self.path.display()));
            let parsed = text.and_then(|text| {
                sections::read(text, &self.path, self.depth, self.surroundings, report)
            });
            let closed = |fault: &String| {
                (report.defects).push(format!(
                    "{fault}; its folder gets 500 until that is corrected"
                ))
            };
            parsed.map(Arc::new).inspect_err(closed)
        });
    }

    pub fn depth(&self) -> usize {
        self.depth
    }
}

pub struct RuleFiles {
    folders: FolderFiles<Arc<RuleFile>>,
    pub surroundings: Surroundings,
}

impl RuleFiles {
    pub fn new(root: &Path, surroundings: Surroundings, lifetime: Duration) -> Self {
        Self {
            folders: FolderFiles::new(root, FILE_NAME, lifetime),
            surroundings,
        }
    }

    /// Adds the files of these folders, which lie one in another, and returns when the oldest of
    /// them was looked at.
    pub fn collect<'a>(
        &self,
        folders: impl Iterator<Item = &'a [u8]>,
        now: Instant,
        found: &mut Vec<Arc<RuleFile>>,
    ) -> Instant {
        let mut oldest = now;
        for name in folders {
            let load = |path: &Path, last, is_same| self.load(path, name.len(), last, is_same);
            let (folder, seen) = self.folders.get(name, now, load);
            oldest = oldest.min(seen);
            match folder {
                Folder::Missing => break,
                Folder::Without => {}
                Folder::With(file) => found.push(file),
            }
        }
        oldest
    }

    fn load(
        &self,
        path: &Path,
        depth: usize,
        last: Option<Arc<RuleFile>>,
        is_same: bool,
    ) -> Arc<RuleFile> {
        // An error may have been the system's.
        if let Some(last) = last.clone().filter(|it| is_same && it.text.is_ok()) {
            return last;
        }
        let text = disk::read_small(path, MAX_FILE).map_err(|error| error.to_string());
        last.filter(|it| it.text == text).unwrap_or_else(|| {
            Arc::new(RuleFile {
                path: path.into(),
                depth,
                surroundings: self.surroundings,
                text,
                rules: OnceLock::new(),
                parsing: Arc::default(),
            })
        })
    }
}
