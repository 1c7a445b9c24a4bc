//! Moves work that belongs to no visitor from the requests into the snapshot.
//!
//! Only names cross from a request to the next snapshot: those of classes, and patterns that stand
//! in the code. The work itself is done after the restore, where nothing of the request is left.

use std::hash::BuildHasher;
use std::io;
use std::time::{Duration, Instant};

use php_sapi::snapshot::warmth as engine;

use crate::snapshot::kept::Kept;

const MAX_LESSON_BYTES: usize = 1 << 20;
const MAX_LESSONS: usize = 1 << 14;

/// A new snapshot takes some milliseconds. The pause after each doubles, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Hash)]
enum Kind {
    Class,
    Pattern,
}

pub(super) struct Warmth {
    /// With the range of each in `texts`.
    lessons: Kept<(Kind, usize, usize)>,
    texts: Kept<u8>,
    /// Hashes of what has had to be taken back.
    rejected: Kept<u64>,
    pause: Duration,
    next_lesson: Instant,
}

fn key(kind: Kind, text: &[u8]) -> u64 {
    rustc_hash::FxBuildHasher.hash_one((kind, text))
}

impl Warmth {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            lessons: Kept::with_capacity(MAX_LESSONS)?,
            texts: Kept::with_capacity(MAX_LESSON_BYTES)?,
            rejected: Kept::with_capacity(MAX_LESSONS)?,
            pause: FIRST_PAUSE,
            next_lesson: Instant::now(),
        })
    }

    /// Call it after a request, before the restore. Returns whether there is anything to apply.
    /// What it leaves out will be seen again.
    pub(super) fn learn(&mut self) -> bool {
        self.lessons.clear();
        self.texts.clear();
        if Instant::now() >= self.next_lesson {
            engine::classes(|name| _ = self.note(Kind::Class, name));
            engine::patterns(|pattern| _ = self.note(Kind::Pattern, pattern));
        }
        !self.lessons.is_empty()
    }

    fn note(&mut self, kind: Kind, text: &[u8]) -> io::Result<()> {
        if self.rejected.contains(&key(kind, text)) {
            return Ok(());
        }
        let start = self.texts.len();
        text.iter().try_for_each(|&byte| self.texts.push(byte))?;
        self.lessons.push((kind, start, self.texts.len()))
    }

    /// Returns false at a lesson that must be taken back: restore, and call it again.
    pub(super) fn apply(&mut self) -> io::Result<bool> {
        for &(kind, start, end) in self.lessons.iter() {
            let text = &self.texts[start..end];
            let fine = self.rejected.contains(&key(kind, text))
                || match kind {
                    Kind::Class => engine::load_class(text),
                    Kind::Pattern => engine::compile_pattern(text),
                };
            if !fine {
                self.rejected.push(key(kind, text))?;
                return Ok(false);
            }
        }
        self.next_lesson = Instant::now() + self.pause;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Ok(true)
    }
}
