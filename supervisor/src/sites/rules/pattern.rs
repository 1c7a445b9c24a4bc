//! PCRE2 patterns, with a limit on the work of each search.
//!
//! PCRE2 counts its steps anew at each position where it tries a pattern. So a search first gets
//! few steps for each position. If that is not enough, it is repeated as one try with one count.

use std::sync::OnceLock;

use bstr::ByteSlice;
use pcre2::bytes::{Regex, RegexBuilder};

use super::effort::Effort;
use super::stop::Excess;

const STEPS_PER_POSITION: u32 = 1000;
const STEPS_IN_ALL: u32 = 10_000_000;
const JIT_STACK_EXHAUSTED: i32 = -46;

/// What `$0` to `$9` stand for.
#[derive(Default, Clone)]
pub struct Groups {
    subject: Vec<u8>,
    spans: [(u32, u32); 10],
}

impl Groups {
    pub fn get(&self, index: u8) -> &[u8] {
        let (start, end) = self.spans[usize::from(index)];
        (self.subject.get(start as usize..end as usize)).unwrap_or_default()
    }

    pub fn start(&self) -> usize {
        self.spans[0].0 as usize
    }
}

pub struct Pattern {
    source: String,
    ignores_case: bool,
    quick: Regex,
    thorough: OnceLock<Option<Box<Regex>>>,
}

fn compile(source: &str, steps: u32, ignores_case: bool, jit: bool) -> Result<Regex, pcre2::Error> {
    // With NUL as the line end, `$` matches only at the end of a text, as under Apache.
    let source = format!("(*NUL)(*LIMIT_MATCH={steps})(*LIMIT_HEAP=16384){source}");
    (RegexBuilder::new().caseless(ignores_case))
        .dotall(true)
        .jit_if_available(jit)
        .build(&source)
}

impl Pattern {
    pub fn new(written: &[u8], ignores_case: bool) -> Result<Self, String> {
        let problem =
            |cause: &str| format!("the pattern {:?} is invalid: {cause}", written.as_bstr());
        if written.contains_str("(*LIMIT_") {
            return Err(problem("it may not set a limit of its own"));
        }
        // The library takes only UTF-8, and matches bytes.
        let mut source = String::new();
        for chunk in written.utf8_chunks() {
            source.push_str(chunk.valid());
            for byte in chunk.invalid() {
                let backslashes = source.len() - source.trim_end_matches('\\').len();
                source.truncate(source.len() - backslashes % 2);
                source.push_str(&format!("\\x{byte:02x}"));
            }
        }
        match compile(&source, STEPS_PER_POSITION, ignores_case, true) {
            Ok(quick) => Ok(Self {
                source,
                ignores_case,
                quick,
                thorough: OnceLock::new(),
            }),
            // Its offset would count the limits.
            Err(error) => Err(problem(
                error.to_string().rsplit(": ").next().unwrap_or_default(),
            )),
        }
    }

    /// A shell's `*`, `?` and `[a-z]`, for a whole text.
    pub fn wildcard(written: &[u8], ignores_case: bool) -> Result<Self, String> {
        let problem =
            |cause: &dyn std::fmt::Display| format!("{:?} is invalid: {cause}", written.as_bstr());
        let text = written.to_str().map_err(|error| problem(&error))?;
        let text = text
            .replace('{', "[{]")
            .replace('}', "[}]")
            .replace("**", "*");
        let glob = globset::Glob::new(&text).map_err(|error| problem(error.kind()))?;
        Self::new(
            glob.regex().trim_start_matches("(?-u)").as_bytes(),
            ignores_case,
        )
    }

    fn compile_thorough(&self, jit: bool) -> Option<Regex> {
        let compile = |source: &str| compile(source, STEPS_IN_ALL, self.ignores_case, jit).ok();
        // PCRE2 tries such a pattern at one position anyway.
        let is_tried_once = self
            .source
            .trim_start_matches(['(', '?', ':', 'i', ')'])
            .starts_with(".*");
        let as_one_try = (!is_tried_once).then(|| compile(&format!(r"\G.*?\K(?:{})", self.source)));
        as_one_try.flatten().or_else(|| compile(&self.source))
    }

    fn run<T>(
        &self,
        subject: &[u8],
        effort: &Effort,
        search: impl Fn(&Regex) -> Result<T, pcre2::Error>,
    ) -> Result<T, Excess> {
        effort.step(subject.len())?;
        if let Ok(found) = search(&self.quick) {
            return Ok(found);
        }
        effort.look()?;
        let thorough = self
            .thorough
            .get_or_init(|| self.compile_thorough(true).map(Box::new));
        let found = match thorough.as_deref().map(&search) {
            // Compiled code has a small stack, which a repeated group fills on a long URL.
            Some(Err(error)) if error.code() == JIT_STACK_EXHAUSTED => {
                self.compile_thorough(false).as_ref().map(search)
            }
            found => found,
        };
        (found.and_then(Result::ok)).ok_or(Excess(
            "the pattern needs more than ten million steps for this request",
        ))
    }

    pub fn is_match(&self, subject: &[u8], effort: &Effort) -> Result<bool, Excess> {
        self.run(subject, effort, |regex| regex.is_match(subject))
    }

    /// The first match that begins at `from` or later.
    pub fn find(
        &self,
        subject: &[u8],
        from: usize,
        effort: &Effort,
    ) -> Result<Option<Groups>, Excess> {
        self.run(subject, effort, |regex| {
            // Nearly all patterns fail, and this way of asking allocates nothing.
            if !regex.is_match_at(subject, from)? {
                return Ok(None);
            }
            let mut found = regex.capture_locations();
            regex.captures_read_at(&mut found, subject, from)?;
            let span = |index| found.get(index).unwrap_or_default();
            Ok(Some(Groups {
                subject: subject.into(),
                spans: std::array::from_fn(|index| (span(index).0 as u32, span(index).1 as u32)),
            }))
        })
    }
}
