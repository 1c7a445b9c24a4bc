//! One site of a server under soak.

use test_support::{Site, SiteBuilder};

use crate::errand::Kind;
use crate::pattern::Token;
use crate::versions::Versions;

const KIB: usize = 1024;

/// On both sides of the limits of the file cache and of compression.
pub const FILES: [(&str, usize); 5] = [
    ("small.css", 200),
    ("cached.js", 9 * KIB),
    ("cached.png", 900 * KIB),
    ("streamed.txt", KIB * KIB + 1),
    ("long.zip", 20 * KIB * KIB),
];

pub struct Tenant {
    /// Its place among the server's sites, which its scripts read from `SITE`.
    pub number: usize,
    pub host: &'static str,
    pub site: Site,
    /// What clients ask of it.
    pub kinds: Vec<Kind>,
    /// Whether a worker may hold several requests.
    pub can_overlap: bool,
    /// How many processes its prototype has, unless the pool scales.
    pub processes: Option<usize>,
    pub versions: Versions,
}

/// All sites have files of the same names, and no two have the same text.
pub fn file_token(site: usize, name: &str) -> Token {
    Token::of((site, name))
}

/// The plain application, with its static files.
pub fn application(number: usize) -> SiteBuilder {
    let limits = "memory_limit = 1G\npost_max_size = 64M\nupload_max_filesize = 64M";
    let site = Site::builder().fixture("soak").file(".user.ini", limits);
    FILES.iter().fold(site, |site, &(name, size)| {
        site.file(name, file_token(number, name).text(size))
    })
}
