//! nginx in front of PHP-FPM, over a unix socket.

use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use super::{PHP_VERSION, Peer, PeerOptions, Services, free_addr, php_environment};
use crate::command::with_http3;
use crate::site::SERVER_USER;
use crate::{Protocol, Site, program};

impl Peer {
    /// Routes like our traditional mode: files, directory indexes, then the root `index.php`.
    #[track_caller]
    pub fn nginx_fpm(site: &Site, options: &PeerOptions) -> Self {
        let mut services = Services::with_fpm(site, options);
        let addr = free_addr();
        let mut listen = addr.to_string();
        let mut features = String::new();
        if let Some(certificate) = &options.tls {
            let (chain, key) = (certificate.chain.display(), certificate.key.display());
            listen += " ssl";
            features += &format!("ssl_certificate {chain}; ssl_certificate_key {key};");
        }
        if options.protocol == Protocol::Http2 {
            listen += " http2";
        }
        let mut program = program("nginx");
        if options.protocol == Protocol::Http3 {
            features += &format!("listen {addr} quic reuseport; quic_gso on;");
            program = with_http3("nginx");
        }
        if let Some(level) = options.gzip_level {
            features += &format!("gzip on; gzip_vary on; gzip_comp_level {level};");
        }
        let mut cache = String::new();
        if options.caches_pages {
            cache = include_str!("../../conf/nginx-cache.conf").into();
        }
        let values = [
            ("CACHE", cache),
            ("USER", SERVER_USER.to_owned()),
            ("ROOT", site.root().display().to_string()),
            ("LISTEN", listen),
            ("FEATURES", features),
            ("NGINX_WORKERS", options.nginx_workers.to_string()),
        ];

        let template = include_str!("../../conf/nginx.conf");
        let mut nginx = services.command(program.to_str().unwrap());
        nginx
            .args(["-e", "stderr", "-c"])
            .arg(services.configure("nginx.conf", template, &values));
        services.start(&mut nginx, || TcpStream::connect(addr).is_ok());

        let scheme = if options.tls.is_some() {
            "https"
        } else {
            "http"
        };
        let origin = format!("{scheme}://{addr}");
        Self {
            services,
            origin,
            protocol: options.protocol,
            _site: site.clone(),
        }
    }
}

impl Services {
    /// PHP-FPM, on `fpm.sock` in the directory.
    #[track_caller]
    pub(super) fn with_fpm(site: &Site, options: &PeerOptions) -> Self {
        let mut services = Self::new();
        let values = [
            ("USER", SERVER_USER.to_owned()),
            ("PHP_WORKERS", options.php_workers.to_string()),
        ];
        let config = services.configure("fpm.conf", include_str!("../../conf/fpm.conf"), &values);
        let socket = services.dir().join("fpm.sock");
        let mut fpm = services.command(&format!("php-fpm{}", *PHP_VERSION));
        fpm.arg("--fpm-config")
            .arg(config)
            .args(options.php_settings.iter().flat_map(|it| ["-d", it]))
            .envs(php_environment(site));
        services.start(&mut fpm, || UnixStream::connect(&socket).is_ok());
        services
    }
}
