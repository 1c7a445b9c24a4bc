//! What each preset knows about its framework. The part that is PHP lives in `presets/`.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use php_sapi::extension::{Array, Value};
use php_sapi::sensing;
use php_sapi::snapshot::evaluate;

pub(crate) struct Preset {
    name: &'static str,
    source: &'static str,
    /// The framework has booted once one of these runs.
    pub(crate) handlers: &'static [&'static str],
}

const PRESETS: &[Preset] = &[
    Preset {
        name: "laravel",
        source: include_str!("../../presets/laravel.php"),
        handlers: &[r"Illuminate\Pipeline\Pipeline::then"],
    },
    Preset {
        name: "symfony",
        source: include_str!("../../presets/symfony.php"),
        handlers: &[
            r"Symfony\Component\HttpKernel\HttpKernel::handle",
            r"Symfony\Component\HttpKernel\HttpCache\HttpCache::handle",
        ],
    },
];

pub(crate) fn chosen() -> Option<&'static Preset> {
    let name = crate::config::boot()?.resident.as_ref()?.preset.as_ref()?;
    PRESETS.iter().find(|preset| preset.name == name)
}

thread_local! {
    /// It goes with PHP's heap.
    static STEPS: RefCell<Option<ManuallyDrop<Array>>> = const { RefCell::new(None) };
}

/// Call it at the start of each boot, inside the engine's request. `None` if it fails.
pub(crate) fn load(preset: &Preset) -> Option<()> {
    let defer_request = evaluate(include_str!("../../presets/request.php")).ok()?;
    let make_tables = evaluate(preset.source).ok()?;
    let tables = make_tables.call(&[defer_request]).ok()?.into_array()?;
    sensing::defer_calls(tables.get("deferred")?.clone());
    let steps = tables.get("warm")?.as_array()?.clone();
    STEPS.set(Some(ManuallyDrop::new(steps)));
    Some(())
}

/// The set-up that a class does on its first use, as a closure, by the name of that class.
pub(crate) fn steps() -> Vec<(Vec<u8>, Value)> {
    STEPS.with_borrow(|steps| {
        (steps.iter().flat_map(|steps| steps.iter()))
            .filter_map(|(class, step)| Some((class.as_bytes()?.to_vec(), step.clone())))
            .collect()
    })
}
