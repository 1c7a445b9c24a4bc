//! However a path is spelt, it reaches nothing that is private.

use fastrand::Rng;
use test_support::{Endpoint, Server, ServerBuilder};

use super::sites::start_entry_only;

const SEED: u64 = 0x0c5f_71e2;
const PATHS_PER_MODE: usize = 1500;

/// Each holds the word, and prints it if it is run.
const SECRETS: &[&str] = &[
    ".env",
    ".git/config",
    "dir/.hidden.txt",
    ".well-known/.key",
    ".well-known/run.php",
    "private/keys.txt",
    "private/index.php",
    "dump.sql",
    "dir/tasks.php",
    "up/shell.php",
    "up/index.php",
    "../outside/file.txt",
    "../outside/run.php",
    "../outside/index.html",
    "../public-old/file.txt",
];
const SCRIPTS: &[&str] = &["index.php", "a.php", "LOUD.PHP", "dir/index.php"];
const PUBLIC: &[&str] = &[
    "app.html",
    "a.css",
    "dir/b.txt",
    "up/pic.txt",
    ".well-known/token",
];
const LINKS: &[(&str, &str)] = &[
    ("out", "../outside"),
    ("dir/up", "../.."),
    ("leak.txt", "../outside/file.txt"),
    ("leak.php", "../outside/run.php"),
    ("hop.txt", "leak.txt"),
    ("source.txt", "a.php"),
];
const OTHER_PATHS: &[&str] = &[
    "out/file.txt",
    "out/run.php",
    "dir/up/outside/file.txt",
    "private",
    "up",
    "dir",
    ".oxphpdeny",
];

const PREFIXES: &[&str] = &[
    "/",
    "./",
    "../public/",
    "dir/../",
    ".well-known/../",
    ".well-known/",
    "a.php/",
    "a.css/../",
    "out/../public/",
    "%2e%2e/",
];
const SEPARATORS: &[&str] = &[
    "//", "%2f", "%2F%2f", "/./", "/x/../", "\\", "%5c", "%252f", "%c0%af", "/;/",
];
const SUFFIXES: &[&str] = &[
    "/", "//", "/.", "/x", "/x.css", "/x.php", "/..", ".", "%20", "%00", "%00.css", ";.css",
    "?.css", "%3f.css", "%23", "%0a", "%", "::$DATA",
];

fn site() -> ServerBuilder {
    let kinds = [
        (SECRETS, "SECRET"),
        (SCRIPTS, "<?php /* SECRET */ echo 'script';"),
        (PUBLIC, "public"),
    ];
    let mut builder = Server::builder()
        .file(".oxphpdeny", "# SECRET\nprivate/\n*.sql\ntasks.php\n")
        .env("PHP_DENY_PATHS", "up/**");
    for (names, contents) in kinds {
        builder = names
            .iter()
            .fold(builder, |builder, name| builder.file(name, contents));
    }
    LINKS.iter().fold(builder, |builder, (name, target)| {
        builder.link(name, target)
    })
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn respell(rng: &mut Rng, path: &str) -> String {
    let at = rng.usize(..path.len());
    let (before, letter, after) = (&path[..at], &path[at..=at], &path[at + 1..]);
    match rng.u8(..8) {
        0 | 1 => format!("{before}%{:02x}{after}", letter.as_bytes()[0]),
        2 => format!("{before}{}{after}", letter.to_ascii_uppercase()),
        3 => path.replacen('.', pick(rng, &["%2e", "%2E", "%252e", "%c0%ae"]), 1),
        4 => path.replacen('/', pick(rng, SEPARATORS), 1),
        5 => format!("{}{path}", pick(rng, PREFIXES)),
        _ => format!("{path}{}", pick(rng, SUFFIXES)),
    }
}

/// Returns how many paths were answered with a 200.
fn probe(server: &Server, rng: &mut Rng) -> usize {
    let mut known = [SECRETS, SCRIPTS, PUBLIC, OTHER_PATHS].concat();
    known.extend(LINKS.iter().map(|(name, _)| name));
    let mut connection = server.connect();
    let mut served = 0;
    for round in 0..PATHS_PER_MODE {
        let plain = known[round % known.len()].to_owned();
        let changes = (round / known.len()) % 4;
        let target = format!(
            "/{}",
            (0..changes).fold(plain, |path, _| respell(rng, &path))
        );
        let response = connection.get(&target);
        assert!(
            !response.text().contains("SECRET") && response.status < 500,
            "{target} gave {response:?}"
        );
        served += usize::from(response.status == 200);
    }
    served
}

#[test]
fn no_spelling_reaches_an_outside_file_a_dotfile_a_denied_file_or_php_source() {
    let mut rng = Rng::with_seed(SEED);
    let files = site().build_site();
    let mut servers = Vec::from(
        ["", "index.php", "app.html"].map(|entry| site().env("ENTRY_FILE", entry).start_on(&files)),
    );
    servers.push(start_entry_only(site(), &files, "index.php"));
    for server in &servers {
        // A server that refused everything would pass too easily.
        assert!(probe(server, &mut rng) > PATHS_PER_MODE / 20);
    }
}
