//! Moves work that belongs to no visitor from the requests into the snapshot.
//!
//! Only names cross from a request to the next snapshot: those of classes, and patterns that stand
//! in the code. The work itself is done after the restore, where nothing of the request is left.

use std::hash::BuildHasher;
use std::io;
use std::time::{Duration, Instant};

use php_sapi::snapshot::warmth as engine;

use super::kept::Kept;
use super::presets;
use super::process::descriptors::{self, Descriptors};

const MAX_LESSON_BYTES: usize = 1 << 20;
const MAX_LESSONS: usize = 1 << 14;

/// A new snapshot takes some milliseconds. The pause after each doubles, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Hash)]
enum Kind {
    Step,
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

    /// Does the preset's steps and the lessons, with the bootstrap's state in the engine. Returns
    /// false at one that must be taken back: restore, and call it again.
    pub(super) fn apply(&mut self) -> io::Result<bool> {
        let open = descriptors::list()?;
        let no_connection = || {
            descriptors::list().is_ok_and(|now| now == open || Descriptors::record(&open).is_ok())
        };
        let rejected = &mut self.rejected;
        let mut attempt = |key, work: &mut dyn FnMut() -> bool| -> io::Result<bool> {
            let fine = rejected.contains(&key) || work();
            if !fine {
                rejected.push(key)?;
            }
            Ok(fine)
        };
        let (mut step, mut more) = (0usize, true);
        while more {
            let mut work =
                || presets::warm_up(step).map(|exists| more = exists).is_some() && no_connection();
            if !attempt(key(Kind::Step, &step.to_ne_bytes()), &mut work)? {
                return Ok(false);
            }
            step += 1;
        }
        for &(kind, start, end) in self.lessons.iter() {
            let text = &self.texts[start..end];
            let mut work = || match kind {
                Kind::Class => engine::load_class(text) && no_connection(),
                _ => engine::compile_pattern(text),
            };
            if !attempt(key(kind, text), &mut work)? {
                return Ok(false);
            }
        }
        self.next_lesson = Instant::now() + self.pause;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Ok(true)
    }
}
