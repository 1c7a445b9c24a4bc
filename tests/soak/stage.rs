//! The server of one mode, with its site and its collector.

use std::fmt;
use std::time::Duration;

use test_support::{Certificate, Collector, Otlp, Process, Server, ServerBuilder, wait_for};

use crate::journal::Journal;
use crate::order::FILES;
use crate::settings::Settings;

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
}

impl Mode {
    pub const ALL: [Self; 5] = [
        Self::Classic,
        Self::Worker,
        Self::Hooks,
        Self::Snapshot,
        Self::Defaults,
    ];

    pub fn can_overlap(self) -> bool {
        matches!(self, Self::Worker | Self::Hooks)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

pub struct Stage {
    pub mode: Mode,
    pub server: Server,
    pub collector: Collector,
    pub journal: Journal,
    /// A port speaks either TLS or plain HTTP. The seed says which two modes get TLS.
    pub certificate: Option<Certificate>,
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

impl Stage {
    pub fn start(mode: Mode, settings: &Settings) -> Self {
        let collector = Collector::start(Otlp::Grpc);
        let mut builder = Server::builder()
            .fixture("soak")
            .file("../journal", "")
            .file(
                ".user.ini",
                "memory_limit = 1G\npost_max_size = 64M\nupload_max_filesize = 64M",
            )
            .with_internal()
            // Otherwise glibc keeps up to twice the largest recent buffer, which would hide a leak.
            .env("MALLOC_MMAP_THRESHOLD_", "131072")
            .expect_crashes()
            .expect_error("Async task failed: its process died")
            .expect_error("PHP prototype process died");
        for (name, token, size) in FILES {
            builder = builder.file(name, token.text(size));
        }
        if let Some(executable) = &settings.executable {
            builder = builder.executable(executable.canonicalize().expect("SOAK_EXECUTABLE"));
        }
        if mode != Mode::Defaults {
            builder = with_every_feature(builder, &collector);
        }
        let resident = builder
            .clone()
            .worker_after("require 'app.php';", "serve();");
        builder = match mode {
            Mode::Classic | Mode::Defaults => builder,
            Mode::Worker => resident,
            Mode::Hooks => resident.env("RUNTIME_HOOKS", "all"),
            Mode::Snapshot => resident.env("WORKER_SNAPSHOT", "true"),
        };

        let site = builder.build_site();
        let certificate =
            (mode != Mode::Defaults && settings.seed % 2 == mode as u64 % 2).then(|| {
                let options = "ec -pkeyopt ec_paramgen_curve:P-256 \
                -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
                Certificate::with_key(&site, "own", &Vec::from_iter(options.split_whitespace()))
            });
        if let Some(Certificate { chain, key }) = &certificate {
            builder = builder.env("TLS_CERT", chain).env("TLS_KEY", key);
        }
        let stage = Self {
            mode,
            server: builder.start_on(&site),
            collector,
            journal: Journal(site.dir().join("journal")),
            certificate,
        };
        let minimum = stage.server.metric("oxphp_workers_min");
        stage
            .server
            .wait_for_metric("oxphp_workers_current", minimum);
        stage
    }

    /// Waits for a single generation with all its processes. Returns the prototype and those.
    pub fn whole_pool(&self) -> (Process, Vec<Process>) {
        wait_for("the pool to be whole", || {
            let prototype = self.server.prototype();
            let workers = prototype.children();
            let is_whole = match self.mode {
                Mode::Defaults => !workers.is_empty(),
                _ => workers.len() == WORKERS + ASYNC_WORKERS,
            };
            is_whole.then_some((prototype, workers))
        })
    }
}
