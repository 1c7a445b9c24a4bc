//! Which directives are understood, which are needless, and which unknown ones may protect something.

use super::draft::{Directive, Draft, Parsed, Stakes};
use super::lines::Statement;
use super::{access, headers, rewriting, routing, types};

/// The beginnings of those that only tune Apache.
const TUNING: [&str; 34] = [
    "addalt",
    "adddescription",
    "addicon",
    "addinputfilter",
    "addlanguage",
    "addoutputfilter",
    "authbasicauthoritative",
    "authgroupfile",
    "brotli",
    "cgipassauth",
    "contentdigest",
    "defaulticon",
    "defaultlanguage",
    "defaulttype",
    "deflate",
    "enablemmap",
    "enablesendfile",
    "fileetag",
    "filter",
    "forcelanguagepriority",
    "headername",
    "index",
    "languagepriority",
    "mod_gzip",
    "modpagespeed",
    "multiviewsmatch",
    "passenv",
    "readmename",
    "removeinputfilter",
    "removelanguage",
    "removeoutputfilter",
    "serversignature",
    "setinputfilter",
    "setoutputfilter",
];

/// The beginnings of those with which other modules control access.
const GUARDS: [&str; 11] = [
    "allow",
    "auth",
    "deny",
    "include",
    "order",
    "require",
    "rewrite",
    "satisfy",
    "secrule",
    "sslrequire",
    "sslverify",
];

/// They begin like those, and open nothing when they are skipped.
const NO_GUARDS: [&str; 4] = [
    "allowencodedslashes",
    "allowoverride",
    "secruleengine",
    "secruleremove",
];

fn known() -> impl Iterator<Item = &'static Directive> {
    [
        access::DIRECTIVES,
        rewriting::DIRECTIVES,
        routing::DIRECTIVES,
        headers::DIRECTIVES,
        types::DIRECTIVES,
    ]
    .into_iter()
    .flatten()
}

fn begins_like(line: &Statement, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|it| line.name.starts_with(it))
}

pub(super) fn read(draft: &mut Draft, line: &Statement) -> Parsed<()> {
    match known().find(|it| it.0 == line.name) {
        Some((_, _, read)) => read(draft, line),
        None if begins_like(line, &TUNING) => Ok(()),
        None => Err("the directive is not understood".into()),
    }
}

/// Whether skipping a directive or a section could let a request through.
pub(super) fn may_protect(line: &Statement) -> bool {
    if let Some(inside) = &line.inside {
        return inside.iter().any(may_protect);
    } else if let Some((_, stakes, _)) = known().find(|it| it.0 == line.name) {
        return *stakes == Stakes::Protection;
    }
    let is_misspelt = |(name, stakes, _): &Directive| {
        *stakes == Stakes::Protection
            && strsim::damerau_levenshtein(name, &line.name) <= 1 + name.len() / 7
    };
    let is_garbled = !line
        .name
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || it == b'_');
    !begins_like(line, &TUNING)
        && !begins_like(line, &NO_GUARDS)
        && (begins_like(line, &GUARDS) || is_garbled || known().any(is_misspelt))
}
