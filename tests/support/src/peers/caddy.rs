//! Caddy in front of PHP-FPM, over a unix socket.

use std::net::TcpStream;

use super::{Peer, PeerOptions, Services, free_addr};
use crate::Site;

impl Peer {
    /// It needs `options.tls`. `program` is a name or an absolute path.
    #[track_caller]
    pub fn caddy_fpm(program: &str, site: &Site, options: &PeerOptions) -> Self {
        let (mut services, addr) = (Services::with_fpm(site, options), free_addr());
        let certificate = options.tls.as_ref().expect("a certificate for Caddy");
        let values = [
            ("PORT", addr.port().to_string()),
            ("CHAIN", certificate.chain.display().to_string()),
            ("KEY", certificate.key.display().to_string()),
            ("ROOT", site.root().display().to_string()),
        ];
        let config = services.configure("Caddyfile", include_str!("../../conf/Caddyfile"), &values);
        let mut caddy = services.command(program);
        (caddy.args(["run", "--config"]).arg(config))
            .env("HOME", services.dir())
            .env("GOMAXPROCS", options.nginx_workers.to_string())
            // Trades memory for fewer collections.
            .env("GOGC", "400");
        services.start(&mut caddy, || TcpStream::connect(addr).is_ok());
        Self {
            services,
            origin: format!("https://{addr}"),
            protocol: options.protocol,
            _site: site.clone(),
        }
    }
}
