//! NGINX Unit, from a copy that the user has installed.

use std::fs;
use std::path::Path;

use super::{Peer, PeerOptions, Services, free_addr, php_environment};
use crate::Site;

impl Peer {
    /// Runs the script that a URL names, over plain HTTP/1.1.
    #[track_caller]
    pub fn unit(unitd: &Path, site: &Site, options: &PeerOptions) -> Self {
        let services = Services::new();
        let (addr, dir) = (free_addr(), services.dir().to_owned());
        let config = serde_json::json!({
            "settings": { "listen_threads": options.nginx_workers },
            "listeners": { addr.to_string(): { "pass": "applications/site" } },
            "applications": {
                "site": { "type": "php", "root": site.root(), "processes": options.php_workers },
            },
        });
        fs::write(dir.join("conf.json"), config.to_string()).unwrap();
        let mut unit = services.unprivileged(unitd);
        unit.args(["--no-daemon", "--log", "unit.log", "--pid", "unit.pid"])
            .args(["--control", "unix:control.sock", "--statedir"])
            .args([&dir, Path::new("--tmpdir"), &dir])
            .envs(php_environment(site));
        Self::start_plain(services, &mut unit, addr, site)
    }
}
