//! Apache with mod_php.

use super::{PHP_VERSION, Peer, PeerOptions, Services, free_addr, php_environment};
use crate::Site;
use crate::site::SERVER_USER;

const LEAN: &str = include_str!("../../conf/apache.conf");
const FOR_HTACCESS: &str = include_str!("../../conf/apache-htaccess.conf");

impl Peer {
    /// Serves plain HTTP/1.1. Each of the `php_workers` processes holds one connection at a time.
    #[track_caller]
    pub fn apache(site: &Site, options: &PeerOptions) -> Self {
        Self::start_apache(site, options, LEAN)
    }

    /// As [`Self::apache`], with `AllowOverride All` and the modules that rule files use.
    #[track_caller]
    pub fn apache_with_htaccess(site: &Site, options: &PeerOptions) -> Self {
        Self::start_apache(site, options, &[LEAN, FOR_HTACCESS].concat())
    }

    #[track_caller]
    fn start_apache(site: &Site, options: &PeerOptions, template: &str) -> Self {
        let services = Services::new();
        let addr = free_addr();
        let values = [
            ("USER", SERVER_USER.to_owned()),
            ("ROOT", site.root().display().to_string()),
            ("LISTEN", addr.to_string()),
            ("PHP_VERSION", PHP_VERSION.clone()),
            ("PHP_WORKERS", options.php_workers.to_string()),
        ];
        let config = services.configure("apache.conf", template, &values);
        let mut apache = services.command("apache2");
        // On exit Apache signals its whole process group. NO_DETACH gives it one of its own,
        // where FOREGROUND would leave it in ours.
        apache
            .args(["-DNO_DETACH", "-f"])
            .arg(config)
            .envs(php_environment(site));
        Self::start_plain(services, &mut apache, addr, site)
    }
}
