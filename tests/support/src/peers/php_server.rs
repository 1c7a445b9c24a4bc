//! A server that is a PHP script, such as one on Swoole or Workerman.

use std::ffi::OsStr;

use super::{Peer, Services, free_addr, php_environment};
use crate::{Site, program};

impl Peer {
    /// Runs `php` with these arguments. The script serves plain HTTP/1.1 on the loopback port that
    /// `PORT` names, with as many processes as `WORKERS` says.
    #[track_caller]
    pub fn php_server(site: &Site, arguments: &[&OsStr], workers: usize) -> Self {
        let (services, addr) = (Services::new(), free_addr());
        let mut php = services.unprivileged(&program("php"));
        php.args(["-d", "opcache.enable_cli=1"])
            .args(arguments)
            .env("PORT", addr.port().to_string())
            .env("WORKERS", workers.to_string())
            .envs(php_environment(site));
        Self::start_plain(services, &mut php, addr, site)
    }
}
