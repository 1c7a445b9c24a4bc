//! The Apache that we stand in for, as `<IfModule>` and `<IfVersion>` see it.

use bstr::ByteSlice;

use crate::sites::rules::effort::Effort;
use crate::sites::rules::expression::orders;
use crate::sites::rules::pattern::Pattern;

const VERSION: &str = "2.4.65";

/// Those whose work the server does, or has no need of.
const MODULES: [&str; 22] = [
    "access_compat",
    "alias",
    "auth_basic",
    "authn_core",
    "authn_file",
    "authz_core",
    "authz_host",
    "authz_user",
    "autoindex",
    "core",
    "deflate",
    "dir",
    "env",
    "expires",
    "filter",
    "headers",
    "mime",
    "negotiation",
    "php",
    "rewrite",
    "setenvif",
    "version",
];

/// `written` is such as `mod_rewrite.c` or `rewrite_module`.
pub(super) fn has_module(written: &[u8], has_tls: bool) -> bool {
    let name = written.to_ascii_lowercase();
    let file = (name.strip_suffix(b".c")).map(|it| it.strip_prefix(b"mod_").unwrap_or(it));
    let name = file.or(name.strip_suffix(b"_module")).unwrap_or_default();
    MODULES.iter().any(|it| it.as_bytes() == name) || (has_tls && name == b"ssl")
}

/// `None` if it cannot be read.
pub(super) fn is_version(operator: &[u8], written: &[u8]) -> Option<bool> {
    let pattern = match (operator, written) {
        (b"~", pattern) | (b"=" | b"==", [b'/', pattern @ .., b'/']) => pattern,
        _ => {
            return Some(
                orders(operator)?.contains(&numbers(VERSION.as_bytes())?.cmp(&numbers(written)?)),
            );
        }
    };
    (Pattern::new(pattern, false)
        .ok()?
        .is_match(VERSION.as_bytes(), &Effort::default()))
    .ok()
}

fn numbers(version: &[u8]) -> Option<[u32; 3]> {
    let mut numbers = [0; 3];
    for (index, part) in version.split_str(".").enumerate() {
        *numbers.get_mut(index)? = part.to_str().ok()?.parse().ok()?;
    }
    Some(numbers)
}
