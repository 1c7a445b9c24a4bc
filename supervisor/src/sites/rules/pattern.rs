//! PCRE2 patterns, with a limit on the work of each match and of all matches of a request.

use std::cell::Cell;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use pcre2::bytes::{Regex, RegexBuilder};

use super::stop::Excess;

/// With NUL as the line end, `$` matches only at the end of a text, as under Apache.
const PRELUDE: &str = "(*NUL)(*LIMIT_MATCH=1000000)(*LIMIT_HEAP=16384)";
const JIT_STACK_EXHAUSTED: i32 = -46;

const TIME_LIMIT: Duration = Duration::from_millis(200);
/// A longer time between two looks at the clock is rather a pause of the whole process.
const LONGEST_STRETCH: Duration = Duration::from_millis(20);
const MATCHES_PER_LOOK: u32 = 8;

/// The time that the rules have spent on one request.
#[derive(Default)]
pub struct Effort {
    steps: Cell<u32>,
    last_look: Cell<Option<Instant>>,
    spent: Cell<Duration>,
}

impl Effort {
    pub fn step(&self) -> Result<(), Excess> {
        self.steps.set(self.steps.get() + 1);
        if self.steps.get().is_multiple_of(MATCHES_PER_LOOK) {
            let now = Instant::now();
            let stretch = now - self.last_look.replace(Some(now)).unwrap_or(now);
            self.spent
                .set(self.spent.get() + stretch.min(LONGEST_STRETCH));
        }
        match self.spent.get() > TIME_LIMIT {
            true => Err(Excess(
                "the rules have taken more than 200 ms for one request",
            )),
            false => Ok(()),
        }
    }
}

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
    regex: Regex,
    ignores_case: bool,
}

fn compile(source: &str, ignores_case: bool, jit: bool) -> Result<Regex, pcre2::Error> {
    (RegexBuilder::new().caseless(ignores_case))
        .dotall(true)
        .jit_if_available(jit)
        .build(source)
}

impl Pattern {
    pub fn new(written: &[u8], ignores_case: bool) -> Result<Self, String> {
        let problem =
            |cause: &str| format!("the pattern {:?} is invalid: {cause}", written.as_bstr());
        if written.contains_str("(*LIMIT_") {
            return Err(problem("it may not set a limit of its own"));
        }
        // The library takes only UTF-8, and matches bytes.
        let mut source = PRELUDE.to_owned();
        for chunk in written.utf8_chunks() {
            source.push_str(chunk.valid());
            for byte in chunk.invalid() {
                let backslashes = source.len() - source.trim_end_matches('\\').len();
                source.truncate(source.len() - backslashes % 2);
                source.push_str(&format!("\\x{byte:02x}"));
            }
        }
        match compile(&source, ignores_case, true) {
            Ok(regex) => Ok(Self {
                regex,
                ignores_case,
            }),
            // Its offset would count the prelude.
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

    fn run<T>(
        &self,
        effort: &Effort,
        search: impl Fn(&Regex) -> Result<T, pcre2::Error>,
    ) -> Result<T, Excess> {
        effort.step()?;
        match search(&self.regex) {
            // Compiled code has a small stack, which a repeated group fills on a long URL.
            Err(error) if error.code() == JIT_STACK_EXHAUSTED => {
                compile(self.regex.as_str(), self.ignores_case, false).and_then(|it| search(&it))
            }
            found => found,
        }
        .map_err(|_| Excess("the pattern needs more than a million steps for this request"))
    }

    pub fn is_match(&self, subject: &[u8], effort: &Effort) -> Result<bool, Excess> {
        self.run(effort, |regex| regex.is_match(subject))
    }

    /// The first match that begins at `from` or later.
    pub fn find(
        &self,
        subject: &[u8],
        from: usize,
        effort: &Effort,
    ) -> Result<Option<Groups>, Excess> {
        self.run(effort, |regex| {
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
