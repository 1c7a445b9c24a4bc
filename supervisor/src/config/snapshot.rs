//! What `WORKER_SNAPSHOT` and `APP_PRESET` imply and require.

use std::path::Path;

use shm_proto::control::Snapshot;

use super::parse::{self, Parsed};
use super::{Report, Variables};

const ENTRY_FILE: &str = "index.php";

pub(super) fn parse_preset(text: &str) -> Parsed<Preset> {
    parse::word(
        text,
        &[Preset::Laravel, Preset::Symfony].map(|preset| (preset.name(), preset)),
    )
}

impl Variables {
    pub fn snapshot(&self) -> Option<Snapshot> {
        (self.worker_snapshot == Some(true)).then_some(Snapshot {
            verify: self.worker_snapshot_verify,
        })
    }
}

pub(super) fn resolve(variables: &mut Variables, report: &mut Report) {
    if variables.app_preset.is_some() {
        let entry_file = variables.entry_file.get_or_insert(ENTRY_FILE.into());
        let root = variables.document_root.as_deref().and_then(Path::to_str);
        for (conflicts, setting) in [
            (
                entry_file != Path::new(ENTRY_FILE),
                "an ENTRY_FILE other than index.php",
            ),
            (
                root.map(parse::boolean) == Some(Ok(false)),
                "DOCUMENT_ROOT=false",
            ),
            (
                variables.worker_mode_enabled == Some(false),
                "WORKER_MODE_ENABLED=false",
            ),
            (
                variables.worker_snapshot == Some(false),
                "WORKER_SNAPSHOT=false",
            ),
            (
                !variables.superglobals_enabled,
                "SUPERGLOBALS_ENABLED=false",
            ),
        ] {
            if conflicts {
                report
                    .errors
                    .push(format!("APP_PRESET cannot be combined with {setting}"));
            }
        }
        (variables.worker_mode_enabled, variables.worker_snapshot) = (Some(true), Some(true));
    }
    if variables.snapshot().is_none() {
        return;
    }
    if !variables.is_worker_mode() {
        report
            .errors
            .push("WORKER_SNAPSHOT needs WORKER_MODE_ENABLED=true".into());
    }
    if variables.worker_max_memory_mib > 0 {
        report
            .warn("WORKER_MAX_MEMORY_MIB is ignored, because memory cannot grow in snapshot mode");
    }
    variables.worker_max_concurrency = 1;
}

/// Whether `public` is the document root of such an application.
pub fn check_application(preset: Preset, public: &Path) -> Result<(), String> {
    let own = match preset {
        Preset::Laravel => "bootstrap/app.php",
        Preset::Symfony => "src/Kernel.php",
    };
    let base = public.parent().unwrap_or(public);
    let files = [
        base.join(own),
        base.join("vendor/autoload.php"),
        public.join(ENTRY_FILE),
    ];
    files
        .iter()
        .find(|file| !file.is_file())
        .map_or(Ok(()), |missing| {
            Err(format!(
                "APP_PRESET={} needs {}, which is missing; DOCUMENT_ROOT must be the application's \
             public directory",
                preset.name(),
                missing.display()
            ))
        })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Preset {
    Laravel,
    Symfony,
}
impl Preset {
    pub fn name(self) -> &'static str {
        ["laravel", "symfony"][self as usize]
    }
}
