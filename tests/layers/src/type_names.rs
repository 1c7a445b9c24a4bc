//! A type's name has one meaning in its crate.

use std::collections::BTreeMap;
use std::fs;

use crate::source::{checkout, files_in, is, tokens};

/// The types that a file declares outside any block. Those with a condition are alternatives.
fn declared(text: &str) -> Vec<String> {
    let code = tokens(text);
    let is_keyword = |token| {
        ["enum", "struct", "trait", "type", "union"]
            .iter()
            .any(|it| is(token, it))
    };
    let mut names: Vec<_> = (code.windows(2).filter(|pair| is_keyword(pair.first())))
        .map(|pair| pair[1].to_string())
        .collect();
    names.dedup();
    names
}

fn assert_unique(name: &str) {
    let root = checkout().join(name).join("src");
    let mut places: BTreeMap<String, Vec<_>> = BTreeMap::new();
    // The model stands in for the rest of `os` under loom.
    for file in (files_in(&root).iter()).filter(|it| !it.ends_with("os/model.rs")) {
        for name in declared(&fs::read_to_string(file).unwrap()) {
            (places.entry(name).or_default()).push(file.strip_prefix(&root).unwrap().to_owned());
        }
    }
    assert!(places.len() > 50);
    places.retain(|_, files| files.len() > 1);
    assert!(places.is_empty(), "in {name}: {places:#?}");
}

#[test]
fn in_the_supervisor() {
    assert_unique("supervisor");
}

#[test]
fn in_the_worker() {
    assert_unique("worker");
}

#[test]
fn in_shm_proto() {
    assert_unique("shm-proto");
}

#[test]
fn in_php_sapi() {
    assert_unique("php-sapi");
}
