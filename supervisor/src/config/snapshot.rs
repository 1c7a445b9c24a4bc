//! What `WORKER_SNAPSHOT` and `APP_PRESET` imply and require.

use std::path::Path;

use super::{Preset, Report, SiteSettings, parse};

const ENTRY_FILE: &str = "index.php";

/// Where `artisan storage:link` makes `public/storage` lead, from the document root.
pub const LARAVEL_UPLOADS: &str = "../storage/app/public";

pub(super) fn resolve(site: &mut SiteSettings, report: &mut Report) {
    let pool = &mut site.pool;
    let root = site.document_root.as_deref().and_then(Path::to_str);
    let has_no_root = root.map(parse::boolean) == Some(Ok(false));
    let mut refuse = |conflicts: &[(bool, &str)]| {
        for (_, setting) in conflicts.iter().filter(|(is_set, _)| *is_set) {
            (report.errors).push(format!("APP_PRESET cannot be combined with {setting}"));
        }
    };
    if pool.is_wordpress() {
        refuse(&[
            (site.entry_file.is_some(), "ENTRY_FILE"),
            (has_no_root, "DOCUMENT_ROOT=false"),
            (pool.is_worker_mode(), "WORKER_MODE_ENABLED=true"),
            (!pool.superglobals_enabled, "SUPERGLOBALS_ENABLED=false"),
        ]);
        site.page_cache.get_or_insert(true);
    } else if pool.app_preset.is_some() {
        let entry_file = site.entry_file.get_or_insert(ENTRY_FILE.into());
        let has_other_entry = entry_file != Path::new(ENTRY_FILE);
        let is_classic = pool.worker_mode_enabled == Some(false);
        refuse(&[
            (has_other_entry, "an ENTRY_FILE other than index.php"),
            (has_no_root, "DOCUMENT_ROOT=false"),
            (is_classic, "WORKER_MODE_ENABLED=false"),
            (pool.worker_snapshot == Some(false), "WORKER_SNAPSHOT=false"),
            (!pool.superglobals_enabled, "SUPERGLOBALS_ENABLED=false"),
        ]);
        (pool.worker_mode_enabled, pool.worker_snapshot) = (Some(true), Some(true));
    }
    if pool.snapshot().is_none() {
        return;
    }
    if !pool.is_worker_mode() {
        (report.errors).push("WORKER_SNAPSHOT needs WORKER_MODE_ENABLED=true".into());
    }
    if pool.worker_max_memory_mib > 0 {
        report
            .warn("WORKER_MAX_MEMORY_MIB is ignored, because memory cannot grow in snapshot mode");
    }
    pool.worker_max_concurrency = 1;
}

/// Whether `public` is the document root of such an application.
pub fn check_application(preset: Preset, public: &Path) -> Result<(), String> {
    let base = public.parent().unwrap_or(public);
    let own: &[&str] = match preset {
        Preset::Laravel => &["bootstrap/app.php", "vendor/autoload.php"],
        Preset::Symfony => &["src/Kernel.php", "vendor/autoload.php"],
        // Its own files may be in any folder.
        Preset::WordPress => &[],
    };
    let mut files = (own.iter().map(|it| base.join(it))).chain([public.join(ENTRY_FILE)]);
    match files.find(|file| !file.is_file()) {
        None => Ok(()),
        Some(missing) => Err(format!(
            "APP_PRESET={} needs {}, which is missing; DOCUMENT_ROOT must be the application's \
             public directory",
            preset.name(),
            missing.display()
        )),
    }
}
