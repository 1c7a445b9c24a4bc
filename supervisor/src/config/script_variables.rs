//! The settings that `oxphp run` shares with a site.

use std::ffi::OsString;

use super::SiteSettings;
use super::node::Node;

/// Whether a variable is about async tasks, shared state or hooks.
pub fn is_for_scripts(name: &str) -> bool {
    name == "RUNTIME_HOOKS" || name.starts_with("SHARED_") || name.starts_with("ASYNC_")
}

impl SiteSettings {
    /// Those that are set, in the file or in the environment beneath it.
    pub fn variables_for_scripts(&self) -> Vec<(String, OsString)> {
        let value = |key: &str, name: &str| match self.written.get(key) {
            // It may be relative to the file or to the server's directory.
            _ if key == "async_bootstrap" => {
                let path = std::path::absolute(self.tasks.async_bootstrap.as_ref()?);
                path.ok().map(Into::into)
            }
            Some(entry) => {
                let items = entry.items().iter().flat_map(Node::text);
                Some(Vec::from_iter(items).join(",").into())
            }
            None => std::env::var_os(name),
        };
        (Self::rows().map(|row| (row.name, row.name.to_ascii_uppercase())))
            .filter(|(_, name)| is_for_scripts(name))
            .filter_map(|(key, name)| value(key, &name).map(|value| (name, value)))
            .collect()
    }
}
