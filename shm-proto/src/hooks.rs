//! `RUNTIME_HOOKS`: which of PHP's blocking calls park their task.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hooks {
    pub sleep: bool,
    pub streams: bool,
    /// Only together with `streams`.
    pub net: bool,
}

impl Hooks {
    /// Whatever cannot be used is skipped, with a warning.
    pub fn parse(list: &str, mut warn: impl FnMut(String)) -> Self {
        let mut hooks = Self::default();
        for name in list.split(',').map(str::trim) {
            match name.to_ascii_lowercase().as_str() {
                "" | "0" | "false" => {}
                "1" | "true" | "all" => {
                    (hooks.sleep, hooks.streams, hooks.net) = (true, true, true)
                }
                "sleep" => hooks.sleep = true,
                "streams" => hooks.streams = true,
                "net" => hooks.net = true,
                "curl" => (hooks.streams, hooks.net) = (true, true),
                _ => warn(format!(
                    "RUNTIME_HOOKS: {name:?} is skipped: expected sleep, streams, net, curl or all"
                )),
            }
        }
        if hooks.net && !hooks.streams {
            warn("RUNTIME_HOOKS: net is not installed, since it needs streams too".into());
            hooks.net = false;
        }
        hooks
    }

    pub fn any(self) -> bool {
        self.sleep || self.streams
    }

    pub fn names(self) -> Vec<&'static str> {
        let all = [
            (self.sleep, "sleep"),
            (self.streams, "streams"),
            (self.net, "net"),
        ];
        (all.into_iter().filter_map(|(on, name)| on.then_some(name))).collect()
    }
}
