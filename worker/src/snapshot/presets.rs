//! The bootstraps that are built in. They are PHP, and live in `presets/`.

use std::ffi::CString;

use shm_proto::control::Preset;

/// Only objects of these may be made in order to warm a snapshot. Those of the application might
/// draw a nonce, or read the clock, when they are made.
const FRAMEWORK_NAMESPACES: [&str; 5] =
    ["Illuminate\\", "Monolog\\", "Psr\\", "Symfony\\", "Twig\\"];

/// In the order in which the pieces run. The working directory is the document root.
pub(super) fn code(preset: Preset) -> Vec<CString> {
    let (class, source) = match preset {
        Preset::Laravel => ("Laravel", include_str!("../../presets/laravel.php")),
        Preset::Symfony => ("Symfony", include_str!("../../presets/symfony.php")),
    };
    let start = format!("\\OxPHP\\Preset\\{class}::serve(getcwd());");
    [include_str!("../../presets/common.php"), source, &start]
        .map(|piece| {
            CString::new(piece.trim_start_matches("<?php")).expect("source code has no NUL")
        })
        .into()
}

/// Runs one of the preset's warm-up steps. `None` if that must be taken back, and false if there is
/// no such step.
pub(super) fn warm_up(step: usize) -> Option<bool> {
    use php_sapi::snapshot::warmth::{evaluate, new_objects_are};
    let exists = evaluate(&format!("\\OxPHP\\Preset\\Application::runWarmUp({step})"))?;
    let is_frameworks = |class: &[u8]| {
        FRAMEWORK_NAMESPACES
            .iter()
            .any(|name| class.starts_with(name.as_bytes()))
    };
    new_objects_are(is_frameworks).then_some(exists)
}
