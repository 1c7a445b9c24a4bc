//! Which versions of PHP the build takes, and where it may ask for the version.

#[allow(dead_code)]
#[path = "../src/compat/supported.rs"]
mod supported;

use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn a_version_that_we_do_not_know_is_refused_by_name() {
    for known in [80200, 80399, 80507, 80600] {
        assert_eq!(supported::refusal(known), None);
    }
    for (unknown, name) in [
        (80133, "PHP 8.1."),
        (80700, "PHP 8.7."),
        (90000, "PHP 9.0."),
    ] {
        let refusal = supported::refusal(unknown).unwrap();
        assert!(refusal.contains(name) && refusal.contains("8.2 to 8.6"));
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    (entries.filter(|path| !path.ends_with("compat")))
        .flat_map(|path| match path.is_dir() {
            true => files_in(&path),
            false => vec![path],
        })
        .collect()
}

#[test]
fn only_compat_asks_for_the_version() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = ["src", "shim", "../worker/src", "../worker/presets"]
        .map(|folder| files_in(&root.join(folder)))
        .concat();
    assert!(files.len() > 100);
    let is_condition = |line: &&str| {
        let is_c_condition = line.starts_with("#if") && !line.contains("ZEND_SIGNALS");
        let names = ["PHP_VERSION_ID", "(php8", "(has ="];
        is_c_condition || names.iter().any(|name| line.contains(name))
    };
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        assert_eq!(text.lines().find(is_condition), None, "in {file:?}");
    }
}
