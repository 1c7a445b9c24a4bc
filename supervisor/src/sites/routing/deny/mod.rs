//! Access rules: `.oxphpdeny`, `PHP_DENY_PATHS`, and what a denied request gets.

mod file;
mod folders;
mod syntax;
#[cfg(test)]
mod tests;

use std::path::Path;

use http::StatusCode;

use super::root::{Lookup, Root};
use crate::config::{PathPatterns, parse};
use crate::sites::path::{CleanPath, is_php};
pub use file::{DenyFile, FILE_NAME, Verdict};
pub use folders::DenyFiles;
pub use syntax::Action;

pub enum Fallback {
    Status(StatusCode),
    /// The URL path of a script inside the root.
    Script(Vec<u8>),
}

impl Fallback {
    pub fn resolve(
        written: &str,
        root: &Root,
        denied: Option<&PathPatterns>,
    ) -> Result<Self, String> {
        let problem = |problem| format!("PHP_DENY_FALLBACK={written:?} is invalid: {problem}");
        if let Ok(status) = parse::between::<u16, 400, 599>(written) {
            return Ok(Self::Status(
                StatusCode::from_u16(status).expect("a valid status"),
            ));
        }
        let script = (CleanPath::parse(written)
            .filter(|path| Path::new(written).is_absolute() && is_php(path.whole())))
        .ok_or_else(|| {
            problem("expected a status from 400 to 599, or a path such as /denied.php")
        })?;
        let script: &[u8] = script.whole();
        if !matches!(root.look_up(script), Ok(Lookup::File(_))) {
            return Err(problem("no such script inside DOCUMENT_ROOT"));
        }
        match denied.and_then(|denied| denied.pattern_for(script)) {
            Some(_) => Err(problem("PHP_DENY_PATHS denies that script itself")),
            None => Ok(Self::Script(script.into())),
        }
    }
}
