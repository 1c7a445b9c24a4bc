//! The server of one mode, with its sites and its collector.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use test_support::{
    Certificate, Collector, Endpoint, Otlp, Pebble, Process, Protocol, Request, Server,
    ServerBuilder, Site, run, wait_for, wait_until,
};

use crate::errand::{Kind, PLAIN_KINDS};
use crate::journal::Journal;
use crate::settings::{FIXED_THRESHOLD, Settings};
use crate::sites;
use crate::tenant::{Tenant, application};
use crate::trust::Trust;
use crate::versions::Versions;

/// An exchange that takes this long has hung. Except on defaults, the server's own time limits
/// lie beyond it, so that a loaded machine causes no refusal.
pub const HUNG: Duration = Duration::from_secs(90);

const WORKERS: usize = 3;
const ASYNC_WORKERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Classic,
    Worker,
    /// Worker mode with all hooks, where every pause lets another request in.
    Hooks,
    Snapshot,
    /// Classic mode with nothing set, and so without tracing, tasks or TLS.
    Defaults,
    /// Three sites, with rule files, the page cache, a preset and certificates from an authority.
    Sites,
}

impl Mode {
    pub const ALL: [Self; 6] = [
        Self::Classic,
        Self::Worker,
        Self::Hooks,
        Self::Snapshot,
        Self::Defaults,
        Self::Sites,
    ];
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A prototype and its processes.
pub type Pool = (Process, Vec<Process>);

pub struct Stage {
    pub mode: Mode,
    pub server: Server,
    builder: ServerBuilder,
    pub tenants: Vec<Tenant>,
    pub collector: Collector,
    pub journal: Journal,
    /// Clients speak either TLS or plain HTTP. The seed says which two single sites get TLS.
    pub trust: Option<Arc<Trust>>,
    pub pebble: Option<Pebble>,
}

fn with_every_feature(builder: ServerBuilder, collector: &Collector) -> ServerBuilder {
    let never = 2 * HUNG.as_secs();
    builder
        .workers(WORKERS)
        .env("ASYNC_WORKERS", ASYNC_WORKERS.to_string())
        .with_apm(collector)
        .env("OTEL_BSP_SCHEDULE_DELAY", "200")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "100000")
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", (1000 * never).to_string())
        .env("QUEUE_WAIT_TIMEOUT_MS", (1000 * never).to_string())
        .env("HEADER_TIMEOUT_SECONDS", never.to_string())
        .env("H2_KEEPALIVE_TIMEOUT_SECS", never.to_string())
        .env("DRAIN_TIMEOUT_SECONDS", never.to_string())
        .ini(&format!("max_execution_time = {never}"))
        .ini(&format!("max_input_time = {never}"))
}

fn common_builder(mode: Mode, settings: &Settings, collector: &Collector) -> ServerBuilder {
    let mut builder = Server::builder()
        .file("../journal", "")
        .with_internal()
        .env(FIXED_THRESHOLD.0, FIXED_THRESHOLD.1)
        .expect_crashes()
        .expect_error("Async task failed: its process died")
        .expect_error("PHP prototype process died");
    if let Some(executable) = &settings.executable {
        builder = builder.executable(executable.canonicalize().expect("SOAK_EXECUTABLE"));
    }
    if mode != Mode::Defaults {
        builder = with_every_feature(builder, collector);
    }
    let resident = (builder.clone())
        .env("WORKER_MODE_ENABLED", "true")
        .env("ENTRY_FILE", "worker.php");
    match mode {
        Mode::Classic | Mode::Defaults | Mode::Sites => builder,
        Mode::Worker => resident,
        Mode::Hooks => resident.env("RUNTIME_HOOKS", "all"),
        Mode::Snapshot => resident.env("WORKER_SNAPSHOT", "true"),
    }
}

fn only_tenant(mode: Mode) -> Tenant {
    let has_features = mode != Mode::Defaults;
    let tasks = has_features.then_some(Kind::Task);
    Tenant {
        number: 0,
        host: "localhost",
        site: application(0).build(),
        kinds: PLAIN_KINDS.into_iter().chain(tasks).collect(),
        can_overlap: matches!(mode, Mode::Worker | Mode::Hooks),
        processes: has_features.then_some(WORKERS + ASYNC_WORKERS),
        versions: Versions::default(),
    }
}

fn own_certificate(site: &Site) -> Certificate {
    let options = "ec -pkeyopt ec_paramgen_curve:P-256 \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    Certificate::with_key(site, "own", &Vec::from_iter(options.split_whitespace()))
}

impl Stage {
    pub fn start(mode: Mode, settings: &Settings) -> Self {
        let collector = Collector::start(Otlp::Grpc);
        let mut builder = common_builder(mode, settings, &collector);
        let pebble = (mode == Mode::Sites).then(|| sites::authority(settings));
        let tenants = match &pebble {
            Some(_) => sites::tenants(),
            None => vec![only_tenant(mode)],
        };
        builder = match &pebble {
            Some(pebble) => sites::configure(builder, pebble, &tenants),
            None => builder.env("DOCUMENT_ROOT", tenants[0].site.root()),
        };
        // The server's own directory, with its php.ini lines and the journal of all its sites.
        let home = builder.build_site();
        let journal = Journal(home.dir().join("journal"));
        (tenants.iter()).for_each(|tenant| tenant.site.link("../journal", &journal.0));

        let mut root = pebble.as_ref().map(Pebble::root);
        if root.is_none() && mode != Mode::Defaults && settings.seed % 2 == mode as u64 % 2 {
            let Certificate { chain, key } = own_certificate(&home);
            builder = builder.env("TLS_CERT", &chain).env("TLS_KEY", key);
            root = Some(chain);
        }
        if root.is_some() {
            builder = builder.env("HTTP3", "on");
        }
        let stage = Self {
            mode,
            server: builder.start_on(&home),
            builder,
            tenants,
            collector,
            journal,
            trust: root.map(|root| Trust::new(&root, settings.certificate_grace())),
            pebble,
        };
        stage.wait_until_ready();
        stage
    }

    fn wait_until_ready(&self) {
        wait_until("the workers", || {
            self.total("workers_current") == self.total("workers_min")
        });
        for tenant in self.tenants.iter().filter(|_| self.pebble.is_some()) {
            wait_until("a first certificate", || {
                let log = self.server.log();
                (log.lines.iter())
                    .any(|it| it.contains("Certificate obtained") && it.contains(tenant.host))
            });
        }
    }

    pub fn addr(&self) -> SocketAddr {
        (self.pebble.as_ref()).map_or_else(|| self.server.addr(), |pebble| pebble.tls_addr)
    }

    pub fn protocols(&self) -> &'static [Protocol] {
        match self.trust {
            Some(_) => &Protocol::ALL,
            None => &Protocol::OVER_TCP,
        }
    }

    /// For each host whose certificates come from an authority, the renewals that clients have seen.
    pub fn renewals(&self) -> impl Iterator<Item = usize> {
        let trust = self.trust.as_ref().filter(|_| self.pebble.is_some());
        (self.tenants.iter()).filter_map(move |tenant| Some(trust?.renewals(tenant.host)))
    }

    /// The text of a site's front page.
    pub fn front_page(&self, tenant: &Tenant) -> String {
        let scheme = self.trust.as_ref().map_or("http", |_| "https");
        let request = Request::new(format!("{scheme}://{}/", self.addr()));
        (request.header(&format!("Host: {}", tenant.host)).send()).text()
    }

    /// The sum of a metric over all sites, if any has it.
    pub fn total(&self, metric: &str) -> Option<u64> {
        let page = self.server.internal().connect().get("/metrics").text();
        let samples = page.lines().filter_map(|line| {
            let rest = line.strip_prefix("oxphp_")?.strip_prefix(metric)?;
            let (_, value) = rest.rsplit_once(' ')?;
            rest.starts_with([' ', '{'])
                .then(|| value.parse::<u64>().unwrap())
        });
        samples.reduce(|sum, sample| sum + sample)
    }

    pub fn reload_only(&self, tenant: &Tenant) {
        let (mut command, pid) = (
            self.builder.command(self.server.site()),
            self.server.supervisor().pid,
        );
        run(command.args(["reload", tenant.host, "--pid", &pid.to_string()]));
    }

    /// Waits until each site has a single generation, with all its processes.
    pub fn whole_pools(&self) -> Vec<Pool> {
        let expected: Option<usize> = self.tenants.iter().map(|it| it.processes).sum();
        let pools = wait_for("the pools to be whole", || {
            let prototypes = self.server.prototypes();
            let prototypes = Some(prototypes).filter(|all| all.len() == self.tenants.len())?;
            let pools = Vec::from_iter(prototypes.into_iter().map(|it| (it, it.children())));
            let sizes = || pools.iter().map(|(_, workers)| workers.len());
            let is_whole =
                sizes().all(|it| it > 0) && expected.is_none_or(|it| it == sizes().sum::<usize>());
            is_whole.then_some(pools)
        });
        self.server.note_processes();
        pools
    }
}
