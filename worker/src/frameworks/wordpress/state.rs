//! What the preset knows about the running script, and the purges that follow from it.

use std::cell::RefCell;
use std::path::PathBuf;

use shm_proto::notice::Level;

use super::journal::{Journal, Stale};
use crate::features::page_cache;
use crate::{channel, config};

thread_local! {
    /// Never borrowed across a call into the engine.
    static JOURNAL: RefCell<Journal> = RefCell::default();
    /// Where WordPress is, by which a server tells the site of a command-line script.
    pub(super) static FOLDER: RefCell<Option<PathBuf>> = const { RefCell::new(None) };
}

pub(super) fn caches_pages() -> bool {
    config::boot().is_some_and(|boot| boot.is_wordpress && boot.has_page_cache)
}

pub(super) fn with_journal<T>(action: impl FnOnce(&mut Journal) -> T) -> T {
    JOURNAL.with_borrow_mut(action)
}

/// Returns once no request can get those pages any more.
pub(super) fn purge(stale: &Stale) {
    let Some(tags) = stale.tags() else { return };
    if let Err(error) = FOLDER.with_borrow(|folder| page_cache::purge(&tags, folder.as_slice())) {
        let problem = format!("Cannot purge the page cache, so old pages may be sent: {error}");
        channel::log(Level::Error, problem);
    }
}
