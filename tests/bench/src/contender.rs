//! The servers that are compared, and the worker counts that each may be given.

use std::fmt;
use std::path::Path;

use test_support::{Endpoint, Peer, PeerOptions, Process, Server, ServerBuilder};

use crate::stage::Stage;
use crate::workloads::{Content, Workload};
use crate::{application, setting};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    Oxphp,
    /// The same, with the numbers of threads and workers that it chooses itself.
    Untuned,
    /// Our HTTP layer with no PHP behind it: the ceiling.
    Stub,
    /// An application through its front controller, in place of its preset.
    Classic,
    /// An application in a worker that resets nothing: the ceiling of a preset.
    Resident,
    NginxFpm,
    NginxFpmPreload,
    CaddyFpm,
    Apache,
    Unit,
    /// It needs a backend, so the workload that compares page caches starts it.
    Varnish,
    /// With a hop between processes, like ours.
    SwooleProcess,
    SwooleBase,
    Workerman,
}

/// How many threads or processes handle HTTP, and how many run PHP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Workers {
    pub http: usize,
    pub php: usize,
}

impl Workers {
    const DEFAULT: Self = Self { http: 0, php: 0 };
}

impl fmt::Display for Workers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::DEFAULT => write!(f, "default"),
            Self { http, php } => write!(f, "{http}+{php}"),
        }
    }
}

/// A started contender.
pub struct Entrant {
    pub contender: Contender,
    pub workers: Workers,
    pub server: Box<dyn Endpoint>,
    pub masters: Vec<Process>,
}

impl Entrant {
    pub fn processes(&self) -> Vec<Process> {
        self.masters
            .iter()
            .flat_map(|master| master.tree())
            .collect()
    }
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Oxphp => "oxphp",
            Self::Untuned => "oxphp, untuned",
            Self::Stub => "oxphp, EXECUTOR=stub",
            Self::Classic => "oxphp, classic mode",
            Self::Resident => "oxphp, nothing reset",
            Self::NginxFpm => "nginx + PHP-FPM",
            Self::NginxFpmPreload => "nginx + PHP-FPM, preload",
            Self::CaddyFpm => "Caddy + PHP-FPM",
            Self::Apache => "Apache + mod_php",
            Self::Unit => "NGINX Unit",
            Self::Varnish => "Varnish",
            Self::SwooleProcess => "Swoole, process mode",
            Self::SwooleBase => "Swoole, base mode",
            Self::Workerman => "Workerman",
        }
    }

    /// What names the user's copy of a server that Debian lacks.
    fn variable(self) -> Option<&'static str> {
        match self {
            Self::Unit => Some("UNITD"),
            Self::SwooleProcess | Self::SwooleBase => Some("SWOOLE_EXTENSION"),
            Self::Workerman => Some("WORKERMAN_AUTOLOAD"),
            _ => None,
        }
    }

    pub fn is_installed(self) -> bool {
        self.variable().is_none_or(|name| setting(name).is_some())
    }

    /// The worker counts worth a trial.
    pub fn candidates(self, workload: &Workload) -> Vec<Workers> {
        if self == Self::Untuned {
            return vec![Workers::DEFAULT];
        }
        if self == Self::Apache {
            // Each process holds one connection, so with fewer some clients are never served.
            return vec![Workers {
                http: 0,
                php: workload.connections,
            }];
        }
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let mut http = vec![cpus.div_ceil(2), cpus];
        http.dedup();
        let runs_php = self != Self::Stub && !matches!(workload.content, Content::File(_));
        let php = if runs_php {
            [&http[..], &[cpus * 2]].concat()
        } else {
            vec![1]
        };
        if matches!(
            self,
            Self::SwooleProcess | Self::SwooleBase | Self::Workerman
        ) {
            http = vec![usize::from(self == Self::SwooleProcess)];
        }
        http.iter()
            .flat_map(|&http| php.iter().map(move |&php| Workers { http, php }))
            .collect()
    }

    fn in_its_mode(self, builder: ServerBuilder, workload: &Workload) -> ServerBuilder {
        let worker = |builder: ServerBuilder, entry| {
            (builder.env("WORKER_MODE_ENABLED", "true")).env("ENTRY_FILE", entry)
        };
        match (self, workload.content, workload.bootstrap) {
            (Self::Oxphp | Self::Untuned, Content::Application { .. }, _) => {
                builder.env("APP_PRESET", workload.name)
            }
            (Self::Oxphp | Self::Untuned, Content::WordPress, _) => {
                (builder.env("APP_PRESET", "wordpress")).env("PAGE_CACHE", "off")
            }
            (Self::Oxphp | Self::Untuned, _, Some(bootstrap)) => worker(builder, bootstrap),
            (Self::Classic, ..) => builder.env("ENTRY_FILE", "index.php"),
            (Self::Resident, ..) => worker(builder, application::RESIDENT),
            _ => builder,
        }
    }

    pub fn start(self, oxphp: &Path, stage: &Stage, workers: Workers) -> Entrant {
        let options = PeerOptions {
            php_workers: workers.php,
            nginx_workers: workers.http,
            protocol: stage.workload.protocol,
            tls: stage.certificate.clone(),
            gzip_level: stage.workload.gzip_level,
            caches_pages: false,
            php_settings: match self {
                Self::NginxFpmPreload => application::preload_settings(&stage.site),
                _ => Vec::new(),
            },
        };
        let peer = |peer: Peer| (peer.masters(), Box::new(peer) as Box<dyn Endpoint>);
        let ours = |executor| {
            let mut builder = Server::builder()
                .executable(oxphp)
                .protocol(options.protocol)
                .env("EXECUTOR", executor);
            if workers != Workers::DEFAULT {
                builder =
                    (builder.workers(workers.php)).env("TOKIO_WORKERS", workers.http.to_string());
            }
            if let Some(tls) = &options.tls {
                builder = builder.env("TLS_CERT", &tls.chain).env("TLS_KEY", &tls.key);
            }
            let builder = self.in_its_mode(builder, stage.workload);
            let server = builder.start_on(&stage.site);
            (
                vec![server.supervisor()],
                Box::new(server) as Box<dyn Endpoint>,
            )
        };
        let copy = self.variable().and_then(setting).unwrap_or_default();
        let php_server = |ini: &str, script: &str, argument: &str| {
            let (ini, script) = (format!("-d{ini}={copy}"), stage.site.root().join(script));
            let arguments = [ini.as_ref(), script.as_os_str(), argument.as_ref()];
            peer(Peer::php_server(&stage.site, &arguments, workers.php))
        };
        let (masters, server) = match self {
            Self::Oxphp | Self::Untuned | Self::Classic | Self::Resident => ours("sapi"),
            Self::Stub => ours("stub"),
            Self::NginxFpm | Self::NginxFpmPreload => peer(Peer::nginx_fpm(&stage.site, &options)),
            Self::CaddyFpm => {
                let program = setting("CADDY").unwrap_or("caddy".into());
                peer(Peer::caddy_fpm(&program, &stage.site, &options))
            }
            Self::Apache => peer(Peer::apache(&stage.site, &options)),
            Self::Unit => peer(Peer::unit(copy.as_ref(), &stage.site, &options)),
            Self::Varnish => unreachable!("no workload lists it among its extras"),
            Self::SwooleProcess => php_server("extension", "greet-swoole.php", "SWOOLE_PROCESS"),
            Self::SwooleBase => php_server("extension", "greet-swoole.php", "SWOOLE_BASE"),
            Self::Workerman => php_server("auto_prepend_file", "greet-workerman.php", "start"),
        };
        let has_tls = server.origin().starts_with("https:");
        assert_eq!(
            has_tls,
            stage.workload.tls,
            "whether {} serves TLS",
            self.name()
        );
        Entrant {
            contender: self,
            workers,
            server,
            masters,
        }
    }
}
