//! `.htaccess` files.

mod apache;
mod faults;
mod files;
mod limits;
mod modes;
mod passwords;
mod route_command;
mod safety;

use test_support::{Server, ServerBuilder};

/// Prints its own URL path and what it has been asked.
const ECHO: &str = "<?php echo 'ran ', $_SERVER['SCRIPT_NAME'], ' ', json_encode($_GET);";

/// A site with a root index, and with these rules in its root.
fn with_rules(rules: impl Into<Vec<u8>>) -> ServerBuilder {
    (Server::builder().file("index.php", ECHO)).file(".htaccess", rules)
}

/// The same with `RewriteEngine On` in line 1.
fn with_rewriting(rules: &str) -> ServerBuilder {
    with_rules(format!("RewriteEngine On\n{rules}"))
}
