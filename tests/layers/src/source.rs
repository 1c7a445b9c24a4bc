//! Reading source files as tokens, which leaves comments and strings out.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

pub fn checkout() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> =
        (fs::read_dir(folder).unwrap().map(|it| it.unwrap().path())).collect();
    entries.sort();
    let files = entries.into_iter().flat_map(|path| match path.is_dir() {
        true => files_in(&path),
        false => vec![path],
    });
    (files.filter(|path| path.extension().is_some_and(|it| it == "rs"))).collect()
}

pub fn tokens(text: &str) -> Vec<TokenTree> {
    text.parse::<TokenStream>().unwrap().into_iter().collect()
}

pub fn is(token: Option<&TokenTree>, text: &str) -> bool {
    token.is_some_and(|token| !matches!(token, TokenTree::Group(_)) && token.to_string() == text)
}
