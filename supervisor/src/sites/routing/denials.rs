//! Applies the access rules to a request.

use super::deny::{Fallback, Verdict};
use super::{NOT_FOUND, Route, Routed, Router, Script};
use crate::sites::path::CleanPath;
use crate::sites::wordpress;

impl Router {
    pub(super) fn denied_by_file(&self, name: &[u8], path: &CleanPath) -> Option<Routed> {
        self.carry_out(self.deny_files.verdict(name)?, path)
    }

    /// `None` unless the verdict is a denial.
    pub(super) fn carry_out(&self, verdict: Verdict, path: &CleanPath) -> Option<Routed> {
        let rule = match verdict {
            Verdict::Entry => return None,
            Verdict::Undecidable => return Some(Err(NOT_FOUND)),
            Verdict::Deny(rule) => rule,
        };
        tracing::debug!(path = %path.whole(), rule, "request denied by .oxphpdeny");
        self.metrics.path_deny_total.inc();
        Some(self.deny(path, &rule))
    }

    pub(super) fn denied_to_run(&self, script: &[u8], path: &CleanPath) -> Option<Routed> {
        if self.is_wordpress && wordpress::is_closed_script(script) {
            self.metrics.php_deny_total.inc();
            return Some(Err(NOT_FOUND));
        }
        let pattern = self.php_deny_paths.as_ref()?.pattern_for(script)?;
        tracing::info!(
            path = %path.whole(),
            pattern,
            "PHP execution denied by PHP_DENY_PATHS"
        );
        self.metrics.php_deny_total.inc();
        Some(self.deny(path, pattern))
    }

    /// Tests the script that a path has led to, by its own name and by where its links lead.
    pub(super) fn unless_denied_to_run(&self, route: Route, path: &CleanPath) -> Routed {
        let Route::Script(
            script @ Script {
                denied_by: None, ..
            },
        ) = &route
        else {
            return Ok(route);
        };
        let target = (script.resolved.as_ref())
            .and_then(|real| real.strip_prefix(self.root.path()).ok())
            .map(|name| name.as_os_str().as_encoded_bytes());
        let denial =
            (self.denied_to_run(&script.name, path)).or_else(|| self.denied_to_run(target?, path));
        denial.unwrap_or(Ok(route))
    }

    fn deny(&self, path: &CleanPath, pattern: &str) -> Routed {
        let name = match &self.fallback {
            Fallback::Status(status) => return Err(*status),
            Fallback::Script(name) => name,
        };
        let whole: &[u8] = path.whole();
        let denied_path = whole
            .strip_suffix(b"/")
            .filter(|rest| !rest.is_empty())
            .unwrap_or(whole);
        let Some(Route::Script(script)) = self.file_at(name, denied_path)? else {
            return Err(NOT_FOUND);
        };
        Ok(Route::Script(Script {
            denied_by: Some(pattern.into()),
            ..script
        }))
    }
}
