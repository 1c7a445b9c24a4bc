//! `mount`: another folder at a path of a site. It is served as a small site of its own, since the
//! site's workers may hold one application and run no other.

use super::forms::Structured;
use super::node::{Node, Value};
use super::parse::Parsed;
use super::reading::Source;
use super::site_rules::url_folder;
use super::{Report, SiteSettings};

/// The keys of a mount, of which all but the first two are a site's.
const KEYS: [&str; 7] = [
    "path",
    "dir",
    "entry_file",
    "htaccess",
    "php_deny_paths",
    "php_workers",
    "symlink_allow_paths",
];

/// What describes the site's own application, and so is not handed down.
const OF_APPLICATION: [&str; 22] = [
    "accel_redirect_root",
    "app_preset",
    "async_bootstrap",
    "async_workers",
    "document_root",
    "entry_file",
    "hosts",
    "index_file",
    "mount",
    "name",
    "php_deny_fallback",
    "php_deny_paths",
    "php_workers",
    "process",
    "redirect_hosts",
    "runtime_hooks",
    "superglobals_enabled",
    "symlink_allow_paths",
    "worker_file",
    "worker_max_memory_mib",
    "worker_mode_enabled",
    "worker_snapshot",
];

/// It sleeps while it is idle.
const USUAL_WORKERS: &str = "0:4";

#[derive(Clone)]
pub struct MountSettings {
    /// As [`url_folder`] returns it.
    path: String,
    /// Keys of a site.
    entries: Vec<Node>,
}

pub(super) const MOUNTS: Structured<Vec<MountSettings>> = Structured {
    read: |node| {
        let mut mounts = Vec::<MountSettings>::new();
        for item in node.items() {
            let mount = mount(item)?;
            if mounts.iter().any(|it| it.path == mount.path) {
                return Err(item.line.say(format!("{}/ is mounted twice", mount.path)));
            }
            mounts.push(mount);
        }
        Ok(mounts)
    },
    schema: r##"{"type": "array", "items": {
        "type": "object", "required": ["path", "dir"], "additionalProperties": false,
        "properties": {
            "path": {"type": "string"},
            "dir": {"type": "string"},
            "entry_file": {"$ref": "#/properties/entry_file"},
            "htaccess": {"$ref": "#/properties/htaccess"},
            "php_deny_paths": {"$ref": "#/properties/php_deny_paths"},
            "php_workers": {"$ref": "#/properties/php_workers"},
            "symlink_allow_paths": {"$ref": "#/properties/symlink_allow_paths"}
        }
    }}"##,
};

fn mount(node: &Node) -> Parsed<MountSettings> {
    let [path, dir, others @ ..] = node.fields(KEYS)?;
    let (written, dir) = (node.require("path", path)?, node.require("dir", dir)?);
    let path = written.parse(url_folder)?;
    if path.is_empty() || path.contains("/.") {
        return Err(written.invalid("expected a folder below /, whose name starts with no dot"));
    }
    let entry = |key, text: &str| Node::new(key, dir.line.clone(), Value::Text(text.into()));
    let mut entries = vec![entry("document_root", &dir.path()?.to_string_lossy())];
    entries.extend(others.into_iter().flatten().cloned());
    entries.push(entry("php_workers", USUAL_WORKERS));
    Ok(MountSettings { path, entries })
}

/// `source` is the site's.
pub(super) fn read(site: &SiteSettings, source: &Source, report: &mut Report) -> Vec<SiteSettings> {
    let is_handed_down = |key: &str| !OF_APPLICATION.iter().any(|it| it.eq_ignore_ascii_case(key));
    let variables = |name: &str| (source.variables)(name).filter(|_| is_handed_down(name));
    let read = |mount: &MountSettings| {
        let mut own = Source::of_variables(&variables);
        own.line = mount.entries[0].line.clone();
        let handed_down = source.entries.iter().filter(|it| is_handed_down(&it.key));
        for entry in mount.entries.iter().chain(handed_down) {
            if own.entries.iter().all(|it| it.key != entry.key) {
                own.entries.push(entry.clone());
            }
        }
        SiteSettings {
            name: Some(format!("{}{}/", site.name(), mount.path)),
            ..SiteSettings::read(&own, report)
        }
    };
    site.mount.iter().flatten().map(read).collect()
}

impl SiteSettings {
    /// The site that this is, or of which it is a mount. A mount's name is that and its path.
    pub fn owner(&self) -> &str {
        self.name().split('/').next().unwrap_or_default()
    }

    /// Without a slash at its end, so it is empty unless this is a mount.
    pub fn mount_path(&self) -> &str {
        self.name()[self.owner().len()..].trim_end_matches('/')
    }
}
