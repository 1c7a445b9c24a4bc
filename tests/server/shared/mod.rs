//! `OxPHP\Shared\*`.

mod kills;
mod lifecycle;
mod methods;
mod monitoring;
mod settings;

use test_support::{Server, ServerBuilder};

fn builder() -> ServerBuilder {
    Server::builder().fixture("shared").with_internal()
}

/// A script in the namespace of the classes, with the helpers of both kinds.
fn script(statements: &str) -> String {
    format!(
        "<?php namespace OxPHP\\Shared; require_once 'helpers.php'; require_once 'harness.php'; \
         {statements}"
    )
}
