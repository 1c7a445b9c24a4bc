//! Varnish in front of another peer. Only the benchmarks install it.

use std::path::Path;

use super::{Peer, Services, free_addr};
use crate::{Endpoint, Site};

impl Peer {
    #[track_caller]
    pub fn varnish(site: &Site, backend: &impl Endpoint) -> Self {
        let (services, addr) = (Services::new(), free_addr());
        let values = [("BACKEND_PORT", backend.addr().port().to_string())];
        let rules = services.configure("site.vcl", include_str!("../../conf/varnish.vcl"), &values);
        let is_renamed = Path::new("/usr/sbin/vinyld").exists();
        let mut varnish = services.command(if is_renamed { "vinyld" } else { "varnishd" });
        varnish
            .args(["-F", "-j", "none", "-T", "none", "-s", "malloc,256m"])
            .args(["-a", &addr.to_string(), "-f"])
            .arg(rules)
            .arg("-n")
            .arg(services.dir().join("work"));
        Self::start_plain(services, &mut varnish, addr, site)
    }
}
