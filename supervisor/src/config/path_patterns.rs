//! A list of globs over URL paths, as in `PHP_DENY_PATHS`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::config::parse::Parsed;

#[derive(Debug, Clone)]
pub struct PathPatterns {
    globs: GlobSet,
    patterns: Vec<String>,
}

impl PathPatterns {
    pub fn parse(text: &str) -> Parsed<Self> {
        let mut depth = 0;
        let between_patterns = |c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth <= 0
        };
        let patterns: Vec<String> = (text.split(between_patterns).map(str::trim))
            .filter(|pattern| !pattern.is_empty())
            .map(|pattern| pattern.trim_start_matches('/').into())
            .collect();
        let mut globs = GlobSetBuilder::new();
        for pattern in &patterns {
            // No script's path ends in a slash, so `uploads/` can only mean what is below it.
            let below = if pattern.is_empty() || pattern.ends_with('/') {
                "**"
            } else {
                ""
            };
            let glob = format!("{pattern}{below}");
            let glob = GlobBuilder::new(&glob)
                .literal_separator(true)
                .case_insensitive(true)
                .build();
            globs.add(glob.map_err(|error| error.to_string())?);
        }
        let globs = globs.build().map_err(|error| error.to_string())?;
        Ok(Self { globs, patterns })
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    /// Those that no script's path can match, such as a directory without its slash.
    pub fn ineffective(&self) -> impl Iterator<Item = &String> {
        self.patterns.iter().filter(|pattern| {
            let pattern = pattern.to_ascii_lowercase();
            let after_wildcards = pattern.rsplit_once(['*', '?', ']', '}']);
            let can_end_in_script = pattern.is_empty()
                || [".php", "/"].iter().any(|end| pattern.ends_with(end))
                || pattern.contains(".php/")
                || after_wildcards.is_some_and(|(_, end)| ".php".ends_with(end));
            !can_end_in_script || pattern.starts_with("./")
        })
    }

    /// For a path that has not been normalised.
    pub fn matches_as_received(&self, path: &str) -> bool {
        self.globs.is_match(path.strip_prefix('/').unwrap_or(path))
    }

    pub fn pattern_for(&self, path: &[u8]) -> Option<&str> {
        let relative = path.strip_prefix(b"/").unwrap_or(path);
        let matches = self.globs.matches(OsStr::from_bytes(relative));
        matches.first().map(|&index| self.patterns[index].as_str())
    }
}
