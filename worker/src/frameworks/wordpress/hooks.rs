//! The object in `presets/wordpress.php`, which listens to WordPress's own hooks.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;

use php_sapi::extension::{Result, Value};
use php_sapi::snapshot::evaluate;

use super::state::FOLDER;

thread_local! {
    /// It goes with PHP's heap.
    static LISTENER: RefCell<Option<ManuallyDrop<Value>>> = const { RefCell::new(None) };
}

/// Whether the running script has loaded WordPress.
pub(super) fn are_attached() -> bool {
    LISTENER.with_borrow(Option::is_some)
}

/// WordPress connects to its database after it has defined its hooks, and before any plugin runs.
pub(super) fn attach_if_wordpress() -> Result<()> {
    let holds = |test: &str, name: &str| -> Result<bool> {
        Ok(Value::string(test)?
            .call(&[Value::string(name)?])?
            .as_bool()
            == Some(true))
    };
    if !are_attached() && holds("defined", "WPINC")? && holds("function_exists", "add_filter")? {
        let listener = evaluate(include_str!("../../../presets/wordpress.php"))?;
        let folder = listener.call_method("folder", &[])?;
        FOLDER.set(folder.as_bytes().map(|it| OsStr::from_bytes(it).into()));
        LISTENER.set(Some(ManuallyDrop::new(listener)));
    }
    Ok(())
}

/// Calls one of the listener's methods. `None` without WordPress.
pub(super) fn ask(method: &str) -> Result<Option<Value>> {
    let listener = LISTENER.with_borrow(|it| it.as_deref().cloned());
    listener.map(|it| it.call_method(method, &[])).transpose()
}

pub(super) fn forget() {
    LISTENER.set(None);
}
