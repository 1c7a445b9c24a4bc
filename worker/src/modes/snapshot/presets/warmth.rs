//! Moves work that no script can tell from the requests into the snapshot.
//!
//! Now and then a request is examined for *lessons*: the classes and patterns that it has loaded, what its
//! instructions have looked up, and the preset's steps that would have spared it work. They are
//! applied after the restore, where nothing else of the request is left.

use std::hash::BuildHasher;
use std::io;
use std::time::{Duration, Instant};

use php_sapi::snapshot::warmth::{self as engine, Room, Site};

use crate::config;
use crate::frameworks::presets;
use crate::modes::snapshot::kept::Kept;

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_LESSONS: usize = 1 << 14;
const MAX_SITES: usize = 1 << 17;

/// Fewer sites than this do not pay for a new snapshot.
const MIN_SITES: usize = 64;

/// A new snapshot takes some milliseconds. After this many, there is a pause before each further one.
const PROMPT_SNAPSHOTS: u32 = 16;
const SNAPSHOT_PAUSE: Duration = Duration::from_secs(2);

/// The pause after a request that had nothing to teach is a multiple of the time that examining it
/// took. The multiple doubles with each such request, up to this.
const MAX_BACKOFF: u32 = 512;

#[derive(Clone, Copy, Hash)]
enum Lesson {
    /// The preset's step for the class of this name.
    Step,
    Class,
    Pattern,
}

/// Keep it on the main stack.
pub(super) struct Warmth {
    /// With the range of each in `texts`.
    lessons: Kept<(Lesson, usize, usize)>,
    texts: Kept<u8>,
    /// The first lesson after the last one that was taken back.
    untried: usize,
    sites: Kept<Site>,
    room: Room,
    /// Hashes of the steps that have been done, and of all that has had to be taken back.
    settled: Kept<u64>,
    /// Hashes of the patterns that a script has put together in an earlier request.
    seen: Kept<u64>,
    snapshots: u32,
    backoff: u32,
    next_examination: Instant,
}

fn key(kind: Lesson, text: &[u8]) -> u64 {
    rustc_hash::FxBuildHasher.hash_one((kind, text))
}

impl Warmth {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            lessons: Kept::with_capacity(MAX_LESSONS)?,
            texts: Kept::with_capacity(MAX_TEXT_BYTES)?,
            sites: Kept::with_capacity(MAX_SITES)?,
            untried: 0,
            room: Room::default(),
            settled: Kept::with_capacity(MAX_LESSONS)?,
            seen: Kept::with_capacity(MAX_LESSONS)?,
            snapshots: 0,
            backoff: 0,
            next_examination: Instant::now(),
        })
    }

    /// Call it after a request, before the restore. Returns whether there is anything to apply.
    /// What it leaves out will be seen again.
    pub(super) fn learn(&mut self) -> bool {
        let start = Instant::now();
        if start < self.next_examination {
            return false;
        }
        self.lessons.clear();
        self.texts.clear();
        self.sites.clear();
        for (class, _) in presets::steps() {
            if engine::is_declared(&class) {
                _ = self.note(Lesson::Step, &class);
            }
        }
        // An async task needs the list of the files that its dispatcher has compiled.
        if config::boot().is_some_and(|boot| boot.tasks.is_none()) {
            engine::new_classes(|name| _ = self.note(Lesson::Class, name));
        }
        engine::patterns(|pattern, is_literal| {
            if is_literal || self.has_seen(pattern) {
                _ = self.note(Lesson::Pattern, pattern);
            }
        });
        engine::call_sites(|site| _ = self.sites.push(site));
        self.room = Room::in_use();

        let is_worthwhile = !self.lessons.is_empty() || self.sites.len() >= MIN_SITES;
        let pause = if is_worthwhile {
            (self.snapshots, self.backoff) = (self.snapshots.saturating_add(1), 0);
            SNAPSHOT_PAUSE * u32::from(self.snapshots > PROMPT_SNAPSHOTS)
        } else {
            self.backoff = (self.backoff * 2).clamp(1, MAX_BACKOFF);
            start.elapsed() * self.backoff
        };
        self.next_examination = Instant::now() + pause;
        is_worthwhile
    }

    /// A pattern that only one request has used is not worth keeping.
    fn has_seen(&mut self, pattern: &[u8]) -> bool {
        let key = key(Lesson::Pattern, pattern);
        let is_known = self.seen.contains(&key);
        if !is_known && self.seen.push(key).is_err() {
            self.seen.clear();
        }
        is_known
    }

    fn note(&mut self, kind: Lesson, text: &[u8]) -> io::Result<()> {
        if self.settled.len() == MAX_LESSONS || self.settled.contains(&key(kind, text)) {
            return Ok(());
        }
        let start = self.texts.len();
        text.iter().try_for_each(|&byte| self.texts.push(byte))?;
        self.lessons.push((kind, start, self.texts.len()))
    }

    /// After false, restore and call it again.
    pub(super) fn apply(&mut self) -> bool {
        let first = std::mem::take(&mut self.untried);
        for index in first..self.lessons.len() {
            let (kind, start, end) = self.lessons[index];
            let text = &self.texts[start..end];
            let is_fine = self.settled.contains(&key(kind, text))
                || match kind {
                    Lesson::Step => (presets::steps().iter())
                        .all(|(class, step)| class != text || engine::call(step)),
                    Lesson::Class => engine::set_class_aside(text),
                    Lesson::Pattern => engine::compile_pattern(text),
                };
            if !is_fine {
                if self.settled.push(key(kind, text)).is_err() {
                    // It could not be left out of the next attempt.
                    self.lessons.clear();
                }
                self.untried = index + 1;
                return false;
            }
        }
        // The rest has been tried. Now all that have worked are applied, from the first.
        if first > 0 {
            return false;
        }
        // SAFETY: `learn` has found the sites, and the script has stayed where it paused.
        let fill = |site: &Site| unsafe { site.fill() };
        let is_filled =
            self.sites.is_empty() || (self.room.reserve() && self.sites.iter().all(fill));
        if !is_filled {
            self.sites.clear();
            return false;
        }
        for &(kind, start, end) in self.lessons.iter() {
            if let Lesson::Step = kind {
                _ = self.settled.push(key(kind, &self.texts[start..end]));
            }
        }
        true
    }
}
