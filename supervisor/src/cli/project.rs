//! `oxphp serve DIR`: the settings that suit a project folder on a developer's machine.

use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use crate::config::{LARAVEL_UPLOADS, Report, Settings};

const FIRST_PORT: u16 = 8080;

/// So that an edit shows in the next request, whatever php.ini says.
const INI: [(&str, &str); 3] = [
    ("opcache.validate_timestamps", "1"),
    ("opcache.revalidate_freq", "0"),
    ("realpath_cache_size", "0"),
];

pub(super) struct Project {
    pub(super) folder: PathBuf,
    pub(super) port: Option<u16>,
}

type Defaults = HashMap<&'static str, OsString>;

impl Project {
    /// The command line wins over the environment, and that over what has been recognised.
    pub(super) fn settings(&self, report: &mut Report) -> Settings {
        let mut defaults = Defaults::from([("ACCESS_LOG", "all".into())]);
        let root = report.check(self.document_root());
        if let Some(root) = &root {
            let kind = recognise(root, &mut defaults);
            (report.notes).push(format!("Serving {kind} from {}", root.display()));
        }
        let port = self.port.unwrap_or_else(free_port);
        defaults.insert("LISTEN_ADDR", format!("127.0.0.1:{port}").into());
        let variables = |name: &str| {
            let set = match name {
                "DOCUMENT_ROOT" => Some(root.clone().unwrap_or("/".into()).into()),
                // An edit must show in the next request.
                "PAGE_CACHE" => Some("off".into()),
                "LISTEN_ADDR" if self.port.is_some() => None,
                _ => env::var_os(name).filter(|value| !value.is_empty()),
            };
            set.or_else(|| defaults.get(name).cloned())
        };
        let mut settings = Settings::read(None, &variables, report);
        settings.sites[0].ini = Some(INI.map(|(key, value)| (key.into(), value.into())).into());
        settings
    }

    /// The top folder of a project holds its secrets and its dependencies.
    fn document_root(&self) -> Result<PathBuf, String> {
        let given = &self.folder;
        let folder = (given.canonicalize())
            .map_err(|error| format!("The folder {given:?} cannot be opened: {error}"))?;
        let has = |name| folder.join(name).exists();
        if !folder.is_dir() {
            Err(format!(
                "{given:?} is not a folder; to run a script, use oxphp run"
            ))
        } else if folder.join("public").is_dir() {
            Ok(folder.join("public"))
        } else if has("composer.json") && has("web/index.php") {
            Ok(folder.join("web"))
        } else if has("artisan") || has("src/Kernel.php") {
            Err(format!(
                "The application in {given:?} has no public folder to serve"
            ))
        } else {
            Ok(folder)
        }
    }
}

/// Chooses no preset, since a process that boots once would miss an edit.
fn recognise(root: &Path, defaults: &mut Defaults) -> &'static str {
    let has = |name| root.join(name).exists();
    let mut set = |name, value: &str| _ = defaults.insert(name, value.into());
    if has("wp-load.php") {
        set("PHP_DENY_PATHS", "wp-config.php,wp-content/uploads/");
        "WordPress"
    } else if has("index.php") && has("../artisan") {
        set("ENTRY_FILE", "index.php");
        if has(LARAVEL_UPLOADS) {
            set("SYMLINK_ALLOW_PATHS", LARAVEL_UPLOADS);
        }
        "a Laravel application"
    } else if has("index.php") && has("../src/Kernel.php") {
        set("ENTRY_FILE", "index.php");
        "a Symfony application"
    } else {
        "files and scripts"
    }
}

/// With none free, the server's own attempt reports why.
fn free_port() -> u16 {
    let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    (FIRST_PORT..FIRST_PORT + 1000)
        .find(is_free)
        .unwrap_or(FIRST_PORT)
}
