//! Builds the router from `DOCUMENT_ROOT`, `ENTRY_FILE` and the access rules.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::deny::{Action, DenyFile, DenyFiles, FILE_NAME, Fallback};
use super::recent::{LIFETIME, Recent};
use super::root::{Root, allowed_targets};
use super::survey::check_access;
use super::{Entry, Mode, Router};
use crate::config::{
    Htaccess, LARAVEL_UPLOADS, Preset, Report, SiteSettings, check_application, parse,
};
use crate::disk::{Owners, links};
use crate::privileges::Account;
use crate::sites::htaccess::{RuleFiles, Surroundings};
use crate::sites::path::is_php;
use crate::telemetry::metrics::Metrics;

const DEFAULT_ROOT: &str = "/var/www/html/public";

impl Router {
    pub fn new(
        settings: &SiteSettings,
        has_tls: bool,
        metrics: &'static Metrics,
        report: &mut Report,
    ) -> Option<Self> {
        let entry_file = settings.entry_file.as_deref();
        let runs_entry = entry_file.is_some_and(|file| is_php(file.as_os_str().as_encoded_bytes()));
        let resident = settings.pool.is_worker_mode();
        if resident && !runs_entry {
            let problem = "WORKER_MODE_ENABLED needs an ENTRY_FILE that ends in .php";
            report.errors.push(problem.into());
        }
        let allow_paths = settings.symlink_allow_paths.as_deref().unwrap_or_default();
        let root = match &settings.document_root {
            Some(root) if root.to_str().map(parse::boolean) == Some(Ok(false)) => {
                let router = report.check(entry_only(entry_file, resident, metrics))?;
                let deny_file = router.root.path().join(FILE_NAME);
                for (name, is_set) in [
                    ("SYMLINK_ALLOW_PATHS", !allow_paths.is_empty()),
                    ("PHP_DENY_PATHS", settings.php_deny_paths.is_some()),
                    ("PHP_DENY_FALLBACK", settings.php_deny_fallback != "404"),
                    (
                        &deny_file.to_string_lossy(),
                        deny_file.is_symlink() || deny_file.exists(),
                    ),
                ] {
                    if is_set {
                        report.warn(format!("{name} is ignored, because DOCUMENT_ROOT is false"));
                    }
                }
                return Some(router);
            }
            Some(root) => report.check(directory("DOCUMENT_ROOT", root))?,
            None => directory("DOCUMENT_ROOT", DEFAULT_ROOT.as_ref()).unwrap_or_else(|problem| {
                report.warn(format!(
                    "There is no root to serve, so requests get 404 until it exists: {problem}. \
                     To serve a project folder, run oxphp serve DIR"
                ));
                DEFAULT_ROOT.into()
            }),
        };
        if let Some(preset) = settings.pool.app_preset {
            report.check(check_application(preset, &root))?;
        }
        let mut allow_paths = allow_paths.to_vec();
        // Nobody has asked for this entry, so one that cannot be followed is no error.
        if settings.pool.app_preset == Some(Preset::Laravel)
            && links::resolve_for_site(&root.join(LARAVEL_UPLOADS)).is_ok()
        {
            allow_paths.push(LARAVEL_UPLOADS.into());
        }
        let allowed = allowed_targets(&allow_paths, &root, report);
        let root = Root::new(
            root,
            allowed,
            "to serve it, add its directory to SYMLINK_ALLOW_PATHS",
        );
        let entry =
            entry_file.map(|file| report.check(Entry::resolve(root.path(), file, resident)));

        let deny_file = DenyFile::load(&root.path().join(FILE_NAME), runs_entry, report);
        let mut php_deny_paths = settings.php_deny_paths.clone();
        if php_deny_paths.take_if(|_| runs_entry).is_some() {
            report.warn("PHP_DENY_PATHS is ignored, because only ENTRY_FILE runs");
        }
        for pattern in php_deny_paths.iter().flat_map(|paths| paths.ineffective()) {
            report.warn(format!(
                "PHP_DENY_PATHS pattern {pattern:?} matches no script; write a directory as \
                 uploads/, with no ./, quotes or comment"
            ));
        }
        let denies = php_deny_paths.is_some()
            || deny_file
                .as_ref()
                .is_some_and(|file| file.count(Action::Deny) > 0);
        let written = &settings.php_deny_fallback;
        let fallback = Fallback::resolve(written, &root, php_deny_paths.as_ref()).and_then(|it| {
            match resident && matches!(it, Fallback::Script(_)) {
                false => Ok(it),
                true => Err(format!(
                    "{}: deny rules cannot use the script in PHP_DENY_FALLBACK, because worker mode \
                     runs only ENTRY_FILE; set a status, or use > rules",
                    root.path().join(FILE_NAME).display()
                )),
            }
        });
        let fallback = match denies {
            true => report.check(fallback)?,
            // Only a rule in some folder can come to need it.
            false => fallback.unwrap_or(Fallback::Status(http::StatusCode::NOT_FOUND)),
        };
        let mode = match entry {
            Some(entry) if runs_entry => Mode::Framework(entry?),
            Some(entry) if entry_file.and_then(Path::extension).is_some() => Mode::Spa(entry?),
            _ => Mode::Traditional,
        };
        let surroundings = Surroundings {
            only_protects: settings.htaccess() == Htaccess::Protect,
            has_tls,
            is_resident: resident,
            owners: Owners::of_site(root.path(), || {
                let named = settings.user.as_deref().map(Account::named).transpose();
                Ok(named.map_err(std::io::Error::other)?.map(|it| it.uid))
            }),
        };
        Some(Self {
            rule_files: (settings.htaccess() != Htaccess::Off)
                .then(|| RuleFiles::new(root.path(), surroundings, LIFETIME)),
            deny_files: DenyFiles::new(root.path(), deny_file, runs_entry),
            root,
            mount_path: settings.mount_path().into(),
            mode,
            php_deny_paths,
            is_wordpress: settings.pool.is_wordpress(),
            fallback,
            recent: Recent::new(settings.files.static_revalidate),
            metrics,
        })
    }

    /// What `/config` shows. The rules themselves would tell what there is to find.
    pub fn settings(&self) -> [(&str, Value); 4] {
        let entry = self.entry().map(|entry| entry.file.to_string_lossy());
        let deny_file = self.deny_files.top.as_ref().map_or(json!({ "loaded": false }), |file| {
            let [deny, entry, allow] = file.counts();
            let fallback = match &self.fallback {
                Fallback::Status(status) => status.as_str(),
                Fallback::Script(_) => "script",
            };
            json!({ "loaded": true, "rules": deny + entry + allow, "deny": deny, "entry": entry, "allow": allow, "fallback": fallback })
        });
        [
            ("deny_file", deny_file),
            ("document_root", self.root.path().to_string_lossy().into()),
            ("entry_file", entry.into()),
            ("entry_only", matches!(self.mode, Mode::EntryOnly(_)).into()),
        ]
    }
}

/// The real path of a directory that a variable names.
pub fn directory(variable: &str, path: &Path) -> Result<PathBuf, String> {
    check_access(variable, path)?;
    match links::resolve_for_site(path) {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(format!("{variable}={path:?} is not a directory")),
        Err(error) => Err(format!("{variable}={path:?} cannot be opened: {error}")),
    }
}

fn entry_only(
    entry_file: Option<&Path>,
    resident: bool,
    metrics: &'static Metrics,
) -> Result<Router, String> {
    let file = (entry_file.filter(|file| file.is_absolute()))
        .ok_or("ENTRY_FILE must be an absolute path when DOCUMENT_ROOT is false")?;
    let parent = file
        .parent()
        .and_then(|parent| parent.canonicalize().ok())
        .unwrap_or_default();
    Ok(Router {
        mode: Mode::EntryOnly(Entry::resolve(&parent, file, resident)?),
        deny_files: DenyFiles::new(&parent, None, false),
        rule_files: None,
        mount_path: String::new(),
        root: Root::new(parent, Vec::new(), ""),
        php_deny_paths: None,
        is_wordpress: false,
        fallback: Fallback::Status(http::StatusCode::NOT_FOUND),
        recent: Recent::new(true),
        metrics,
    })
}
