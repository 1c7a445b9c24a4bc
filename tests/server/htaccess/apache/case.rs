//! A folder with rule files, and the requests that are sent to it.

use std::fs::File;
use std::time::{Duration, SystemTime};

use test_support::Site;

use super::facts::Facts;

/// What every case holds, unless it is `bare`.
const USUAL_FILES: &str =
    "index.php a.php b.php a.txt b.txt a.css a.png sub/index.php sub/a.php sub/a.txt";
/// Old enough to tell an expiry that counts from a file's date from one that counts from now.
const FILE_AGE: Duration = Duration::from_secs(10 * 24 * 3600);

#[derive(Default)]
pub struct Case {
    pub title: String,
    /// Whether the folder is the document root. Such a case needs servers of its own.
    pub at_root: bool,
    pub bare: bool,
    /// Further files, which say their name when they are sent or run.
    pub names: Vec<String>,
    /// Paths and contents, in which `{dir}` is the folder's URL path and `{root}` the document root.
    pub texts: Vec<(String, String)>,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Row {
    /// Where to look when the row fails.
    pub place: String,
    pub method: String,
    /// Follows the folder's URL path.
    pub target: String,
    pub headers: Vec<String>,
    /// What Apache must answer, which shows that the row tests what it is meant to.
    pub apache: Facts,
    /// What we must answer, if that is meant to differ. Otherwise all facts must agree.
    pub ours: Option<Facts>,
}

impl Case {
    /// Writes the files into the folder whose URL path is `dir`.
    pub fn write(&self, site: &Site, dir: &str) {
        let usual = USUAL_FILES.split(' ').filter(|_| !self.bare);
        for name in usual.chain(self.names.iter().map(String::as_str)) {
            let contents = match name.to_lowercase().contains(".ph") {
                true => "<?php require 'report.php';".to_owned(),
                false => format!("file {name}"),
            };
            let file = File::open(site.write(&format!(".{dir}/{name}"), contents)).unwrap();
            file.set_modified(SystemTime::now() - FILE_AGE).unwrap();
        }
        let root = site.root().display().to_string();
        for (name, text) in &self.texts {
            let text = text.replace("{dir}", dir).replace("{root}", &root);
            site.write(&format!(".{dir}/{name}"), text);
        }
    }
}
