//! A site in a temporary directory that the server's account owns.
//!
//! ```text
//! public/    the document root
//! lib/       on the include path; holds helpers.php
//! ini/       extra php.ini lines
//! signals/   gates that tests open and marks that scripts leave
//! sessions/  PHP sessions
//! state/     STATE_DIR, which the server makes
//! tmp/       TMPDIR
//! ```

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::{app, program, run, wait_for};

/// The account that servers started by root switch to.
pub(crate) const SERVER_USER: &str = "www-data";

/// What a site holds. Building it twice gives two independent sites.
#[derive(Clone, Default)]
pub struct SiteBuilder {
    app: Option<String>,
    /// Folders whose contents go to the document root.
    copies: Vec<PathBuf>,
    files: Vec<(String, Vec<u8>)>,
    links: Vec<(String, PathBuf)>,
    ini: Vec<String>,
    preparations: Vec<Vec<String>>,
}

impl SiteBuilder {
    /// Copies the contents of `tests/fixtures/<name>` into the document root.
    pub fn fixture(self, name: &str) -> Self {
        self.copy_to_root(tests_dir().join("fixtures").join(name))
    }

    /// Installs `tests/apps/<name>` in the layout that fits this machine's framework. Its `public`
    /// folder becomes the document root.
    pub fn app(mut self, name: &str) -> Self {
        self.app = Some(name.to_owned());
        self
    }

    /// Runs `php` with these arguments in the finished site's directory.
    pub fn prepare(mut self, arguments: &[&str]) -> Self {
        self.preparations
            .push(arguments.iter().map(|&word| word.to_owned()).collect());
        self
    }

    /// Copies the contents of any folder into the document root, following links.
    pub fn copy_to_root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.copies.push(folder.into());
        self
    }

    /// Adds a file. The path is relative to the document root; `../x` lands beside it.
    pub fn file(mut self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.to_owned(), contents.into()));
        self
    }

    /// See [`Site::link`].
    pub fn link(mut self, path: &str, target: &str) -> Self {
        self.links.push((path.to_owned(), target.into()));
        self
    }

    /// Adds a line that is read after the distribution's php.ini and `conf.d`.
    pub fn ini(mut self, line: &str) -> Self {
        self.ini.push(line.to_owned());
        self
    }

    pub fn build(&self) -> Site {
        let site = Site {
            dir: Arc::new(temp_dir()),
        };
        for folder in ["public", "signals", "sessions", "tmp"] {
            fs::create_dir(site.dir().join(folder)).unwrap();
        }
        // With a configuration file, the supervisor has an account of its own.
        fs::set_permissions(site.tmp(), fs::Permissions::from_mode(0o1777)).unwrap();
        if let Some(name) = &self.app {
            app::install(name, site.dir());
        }
        for source in &self.copies {
            copy_contents(source, &site.root());
        }
        site.write("../lib/helpers.php", include_str!("../php/helpers.php"));
        site.write("../ini/site.ini", self.ini_file(site.dir()));
        for (path, contents) in &self.files {
            site.write(path, contents);
        }
        for (path, target) in &self.links {
            site.link(path, target);
        }
        for arguments in &self.preparations {
            run(Command::new(program("php"))
                .args(arguments)
                .current_dir(site.dir()));
        }
        hand_to_server_user(site.dir());
        // The server refuses a configuration file that PHP could change.
        for (path, _) in self.files.iter().filter(|it| it.0.ends_with(".toml")) {
            std::os::unix::fs::chown(site.root().join(path), is_root().then_some(0), None).unwrap();
        }
        site
    }

    fn ini_file(&self, dir: &Path) -> String {
        let defaults = include_str!("../conf/php.ini").replace("@SITE@", dir.to_str().unwrap());
        format!("{defaults}{}\n", self.ini.join("\n"))
    }
}

/// A built site. Clones share the directory, which goes with the last of them.
#[derive(Clone)]
pub struct Site {
    dir: Arc<TempDir>,
}

impl Site {
    pub fn builder() -> SiteBuilder {
        SiteBuilder::default()
    }

    /// The parent of the document root, and the working directory of the server.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The document root.
    pub fn root(&self) -> PathBuf {
        self.dir().join("public")
    }

    /// The server's `TMPDIR`.
    pub fn tmp(&self) -> PathBuf {
        self.dir().join("tmp")
    }

    pub(crate) fn ini_dir(&self) -> PathBuf {
        self.dir().join("ini")
    }

    /// Writes a file, relative to the document root, and returns its path.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Replaces a file at once. OPcache compares whole seconds, so each version gets its own.
    pub fn edit(&self, path: &str, contents: &str) {
        static EDITS: AtomicU64 = AtomicU64::new(0);
        let second = Duration::from_secs(1_000_000_000 + EDITS.fetch_add(1, Relaxed));
        let draft = self.write("../edit.draft", contents);
        let file = fs::File::open(&draft).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + second).unwrap();
        fs::rename(draft, self.root().join(path)).unwrap();
    }

    /// Makes `path`, relative to the document root, a symbolic link, replacing any file at once.
    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        let draft = self.dir().join("link.draft");
        std::os::unix::fs::symlink(target, &draft).unwrap();
        fs::rename(draft, self.root().join(path)).unwrap();
    }

    /// Compiles `<name>.c` of the document root, and has PHP load it.
    pub fn add_extension(&self, name: &str) {
        let library = self.dir().join(format!("{name}.so"));
        let includes = run(Command::new(program("php-config")).arg("--includes"));
        run(Command::new(program("cc"))
            .args(["-shared", "-fPIC", "-D_GNU_SOURCE", "-o"])
            .args([&library, &self.root().join(format!("{name}.c"))])
            .args(includes.split_whitespace()));
        self.write(
            &format!("../ini/{name}.ini"),
            format!("extension = {}", library.display()),
        );
    }

    /// Releases every script that is, or later will be, in `wait_at_gate(name)`.
    pub fn open_gate(&self, name: &str) {
        self.write(&format!("../signals/{name}.gate"), "");
    }

    /// What a script passed to `mark(name, ...)`, if one has yet.
    pub fn mark(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.dir().join(format!("signals/{name}.mark"))).ok()
    }

    #[track_caller]
    pub fn wait_for_mark(&self, name: &str) -> String {
        wait_for(&format!("the mark `{name}`"), || self.mark(name))
    }

    /// Waits until a script stands in `wait_at_gate(name)` and returns its process id.
    #[track_caller]
    pub fn wait_for_arrival(&self, gate: &str) -> i32 {
        self.wait_for_mark(&format!("{gate}.arrived"))
            .parse()
            .unwrap()
    }
}

pub(crate) fn tests_dir() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub(crate) fn copy_contents(source: &Path, destination: &Path) {
    run(Command::new("cp")
        .args(["--recursive", "--dereference", "--preserve=timestamps"])
        .arg(source.join("."))
        .arg(destination));
}

pub(crate) fn temp_dir() -> TempDir {
    // Not `TMPDIR`: the server's account may be unable to enter it, and socket paths must be short.
    TempDir::with_prefix_in("oxphp-test-", "/tmp").expect("/tmp is writable")
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Makes a tree writable for a server, which only differs from us if we are root.
pub(crate) fn hand_to_server_user(path: &Path) {
    if is_root() {
        run(Command::new("chown")
            .args(["-R", &format!("{SERVER_USER}:")])
            .arg(path));
    }
}
