//! Decorators. What they do to each kind of function is listed in `fixtures/decorators/rows.php`.

mod calls;
mod coverage;
mod life;
#[cfg(php84)]
mod php84;
mod trace;

use test_support::ServerBuilder;

use crate::scenes::pool;
pub use calls::EAGER_JIT;

const PRELUDE: &str = "require_once 'helpers.php'; require_once 'decorators.php';";

fn site() -> ServerBuilder {
    pool(1).fixture("decorators")
}

/// `declarations` are loaded once, and `code` runs as `/a.php` after the registration.
fn running(declarations: &str, code: &str) -> ServerBuilder {
    let script = format!("<?php {PRELUDE} register(); require_once 'declared.php'; {code}");
    site()
        .file("declared.php", format!("<?php {declarations}"))
        .file("a.php", script)
}
