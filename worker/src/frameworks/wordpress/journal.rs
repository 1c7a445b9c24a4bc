//! What the running script has read and written, as tags of the page cache.

use std::collections::BTreeSet;

use super::statement::{Action, Statement};

/// For a page whose reads cannot be seen. Every write purges it.
const ANY_TABLE: &str = "db";
const CRON_LOCK: &[u8] = b"_transient_doing_cron";

/// Pages to remove from the cache.
#[derive(Clone, Default)]
pub(super) struct Stale {
    tags: BTreeSet<String>,
    is_whole_site: bool,
}

impl Stale {
    pub(super) fn is_empty(&self) -> bool {
        self.tags.is_empty() && !self.is_whole_site
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.tags.extend(other.tags.iter().cloned());
        self.is_whole_site |= other.is_whole_site;
    }

    /// What a purge must be given. No tag means the whole site, and `None` no purge.
    pub(super) fn tags(&self) -> Option<Vec<&str>> {
        let tags = self.tags.iter().map(String::as_str).chain([ANY_TABLE]);
        (!self.is_empty()).then(|| tags.filter(|_| !self.is_whole_site).collect())
    }
}

#[derive(Default)]
pub(super) struct Journal {
    read: BTreeSet<String>,
    pub(super) written: Stale,
    /// What any of its prepared statements would change.
    pub(super) prepared: Stale,
    /// Another run would give another page, although nothing has been written.
    pub(super) is_unrepeatable: bool,
    has_changed_transient: bool,
}

impl Journal {
    /// Returns the pages that are stale once the statement has run.
    pub(super) fn note(&mut self, statement: &Statement) -> Stale {
        let tags = statement.tables.iter().map(|table| format!("db:{table}"));
        let mut stale = Stale::default();
        match statement.action {
            Action::Read | Action::Control => {
                self.read.extend(tags);
                self.is_unrepeatable |= statement.is_volatile;
            }
            Action::Write | Action::Delete if shapes_no_page(statement) => {
                let may_be_shown = |key| is_transient(key) && key != CRON_LOCK;
                self.has_changed_transient |= statement.key.is_some_and(may_be_shown);
            }
            Action::Write | Action::Delete => stale.tags.extend(tags),
            Action::Unknown => stale.is_whole_site = true,
        }
        stale
    }

    pub(super) fn note_changed_code(&mut self) {
        self.written.is_whole_site = true;
    }

    /// All that the script has made stale. A transient that it has changed may hold a copy of
    /// what it wrote, and a page that showed the copy does not have that table's tag.
    pub(super) fn all_stale(&self) -> Stale {
        let mut stale = self.written.clone();
        stale.is_whole_site |= self.has_changed_transient && !stale.is_empty();
        stale
    }

    /// The value of `Cache-Tag`, unless the page may not be kept.
    pub(super) fn page_tags(&self, has_unseen_reads: bool) -> Option<String> {
        // A network's pages can read the tables of any number of sites.
        const MOST_TAGS: usize = 48;
        let is_any = has_unseen_reads || !(1..=MOST_TAGS).contains(&self.read.len());
        (self.written.is_empty() && !self.is_unrepeatable).then(|| match is_any {
            true => ANY_TABLE.into(),
            false => Vec::from_iter(self.read.iter().map(String::as_str)).join(","),
        })
    }
}

fn is_transient(key: &[u8]) -> bool {
    key.starts_with(b"_transient_") || key.starts_with(b"_site_transient_")
}

fn shapes_no_page(statement: &Statement) -> bool {
    let ([table], Some(key)) = (&statement.tables[..], statement.key) else {
        return false;
    };
    let is = |name| table.ends_with(name);
    match key {
        b"cron" => is("options"),
        b"_edit_lock" => is("postmeta"),
        b"session_tokens" => is("usermeta"),
        _ => is_transient(key) && (is("options") || is("sitemeta")),
    }
}
