//! What each preset knows about its framework. The part that is PHP lives in `presets/`.

use php_sapi::sensing;
use shm_proto::control::Preset;

/// Has the calls deferred with which the framework looks at the request before it boots.
pub(super) fn load(preset: Preset) -> Result<(), String> {
    let source = match preset {
        Preset::Laravel => include_str!("../../../presets/laravel.php"),
        Preset::Symfony => include_str!("../../../presets/symfony.php"),
    };
    let evaluate = php_sapi::snapshot::evaluate;
    let methods = evaluate(include_str!("../../../presets/request.php"))
        .and_then(|defer_request| evaluate(source)?.call(&[defer_request]));
    (methods.map(sensing::defer_calls)).map_err(|_| "the preset's own code has failed".into())
}

/// The framework has booted once one of these runs.
pub(super) fn handlers(preset: Preset) -> &'static [&'static str] {
    match preset {
        Preset::Laravel => &[r"Illuminate\Pipeline\Pipeline::then"],
        Preset::Symfony => &[
            r"Symfony\Component\HttpKernel\HttpKernel::handle",
            r"Symfony\Component\HttpKernel\HttpCache\HttpCache::handle",
        ],
    }
}
