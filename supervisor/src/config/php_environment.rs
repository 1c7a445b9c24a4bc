//! How the environment that PHP gets differs from the server's.

use std::env;
use std::process::Command;

use tracing::Level;

use super::{Preset, ServerSettings, Settings, SiteSettings};

/// With these, a script could speak to systemd in the server's name.
const SYSTEMD: [&str; 6] = [
    "NOTIFY_SOCKET",
    "WATCHDOG_USEC",
    "WATCHDOG_PID",
    "LISTEN_FDS",
    "LISTEN_PID",
    "LISTEN_FDNAMES",
];

/// The default changes nothing, as is right for a command-line script.
#[derive(Clone, Default)]
pub struct PhpEnvironment {
    /// The variables that hold the server's credentials, which phpinfo() would show.
    secrets: Vec<String>,
    is_for_server: bool,
    log_level: Option<&'static str>,
}

impl PhpEnvironment {
    pub fn new(server: &ServerSettings, site: &SiteSettings) -> Self {
        let preset = site.pool.app_preset;
        let is_credential = |name: &String| match env::var(name) {
            Err(_) => false,
            // Then it is for the application's own SDK.
            Ok(_) if name.starts_with("OTEL_") && !server.traces.otel_enabled => false,
            Ok(url) if name.ends_with("_ENDPOINT") => url.contains(['@', '?']),
            Ok(_) => true,
        };
        // Laravel reads this variable too, and would refuse two of our words.
        let log_level = match server.log.log_level {
            _ if preset != Some(Preset::Laravel) => None,
            Level::WARN => Some("warning"),
            Level::TRACE => Some("debug"),
            _ => None,
        };
        Self {
            secrets: Settings::secret_names().filter(is_credential).collect(),
            is_for_server: true,
            log_level,
        }
    }

    pub fn withholds_secrets(&self) -> bool {
        !self.secrets.is_empty()
    }

    pub fn apply_to(&self, command: &mut Command) {
        let systemd = SYSTEMD.into_iter().filter(|_| self.is_for_server);
        for name in self.secrets.iter().map(String::as_str).chain(systemd) {
            command.env_remove(name);
        }
        command.envs(self.log_level.map(|level| ("LOG_LEVEL", level)));
    }
}
