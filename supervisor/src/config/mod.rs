//! The environment and the configuration file, parsed and checked into plain data. Nothing here
//! knows a feature.

mod broadcast;
mod choices;
mod cpus;
mod derived;
mod file;
mod forms;
mod hosts;
mod kernel;
mod layers;
mod listen;
mod memory;
mod misspelling;
mod mounts;
mod name_patterns;
mod node;
mod origins;
pub mod parse;
mod path_patterns;
mod php_environment;
mod proxies;
mod reading;
mod reloading;
mod report;
#[cfg(test)]
mod schema;
mod script_variables;
mod site_php;
mod site_rules;
mod sizing;
mod snapshot;
mod variables;
mod written;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use broadcast::BroadcastApp;
pub use choices::*;
use cpus::Cpus;
pub use file::ConfigFile;
pub use hosts::Host;
pub use layers::Settings;
pub use listen::{Address, Listen};
pub use name_patterns::NamePatterns;
pub use node::{Line, Node};
pub use origins::{Origins, WebOrigin};
pub use path_patterns::PathPatterns;
pub use php_environment::PhpEnvironment;
pub use proxies::TrustedProxies;
pub use report::Report;
pub use script_variables::is_for_scripts;
pub use site_php::ProcessSettings;
pub use sizing::Sizing;
pub use snapshot::{LARAVEL_UPLOADS, check_application};
pub use variables::*;
pub use written::Written;

const DEFAULT_HEADER_TIMEOUT: Duration = Duration::from_secs(5);

/// The settings with what they imply on this machine.
#[derive(Clone)]
pub struct Config {
    pub file: Option<PathBuf>,
    pub server: ServerSettings,
    /// What all listeners share.
    pub listener: ListenerSettings,
    pub listeners: Vec<Listen>,
    /// At least one.
    pub sites: Vec<Arc<SiteConfig>>,
    /// False if the top level, or the environment alone, describes the only site.
    pub lists_sites: bool,
}

pub struct SiteConfig {
    pub settings: SiteSettings,
    pub environment: PhpEnvironment,
    pub sizing: Sizing,
    /// Whether any of the server's listeners speaks TLS.
    pub has_tls: bool,
}

impl Config {
    pub fn resolve(mut settings: Settings, report: &mut Report) -> Self {
        report.check(kernel::probe());
        hosts::resolve(&mut settings.sites, report);
        let listeners = listen::resolve(&settings, report);
        let (cpus, memory) = (Cpus::detect(), memory::cgroup_limit());
        let as_written = settings.server.clone();
        as_written.written.locate(report, |report| {
            resolve_server(&mut settings.server, report);
            resolve_listener(&mut settings.listener, report);
        });
        let sites = std::mem::take(&mut settings.sites)
            .into_iter()
            .map(|mut site| {
                site.written.clone().locate(report, |report| {
                    resolve_site(&mut site, report);
                    if settings.lists_sites {
                        // Every site's PHP is a loopback peer of the internal listener.
                        (site.shared.shared_introspection_preview_enabled).get_or_insert(false);
                    }
                    SiteConfig {
                        environment: PhpEnvironment::new(&as_written, &site),
                        sizing: Sizing::new(&settings, &site, cpus, memory, report),
                        has_tls: listeners.iter().any(|it| it.is_tls),
                        settings: site,
                    }
                })
            });
        Self {
            sites: sites.map(Arc::new).collect(),
            file: settings.file,
            server: settings.server,
            listener: settings.listener,
            listeners,
            lists_sites: settings.lists_sites,
        }
    }
}

impl SiteConfig {
    /// For the pool of a command-line script, which has only async processes.
    pub fn for_script(settings: SiteSettings) -> Self {
        Self {
            settings,
            environment: PhpEnvironment::default(),
            sizing: Sizing::no_workers(),
            has_tls: false,
        }
    }
}

fn resolve_server(server: &mut ServerSettings, report: &mut Report) {
    let (directory, admin) = (&server.buffers.tmpdir, &server.admin);
    if let Err(error) = tempfile::tempfile_in(directory) {
        report.warn(format!(
            "TMPDIR={directory:?} is not writable, so large uploads will fail: {error}"
        ));
    }
    let is_exposed = admin.internal_addr.is_some_and(|it| !it.ip().is_loopback());
    if is_exposed && admin.internal_allow_ips.is_none() {
        report.warn("INTERNAL_ADDR is reachable from other hosts, and INTERNAL_ALLOW_IPS does not limit who reads it");
    }
    heed_opt_out(&mut server.traces, report);
    if server.traces.otel_enabled {
        let ratio = &mut server.traces.otel_traces_sampler_arg;
        clamp_ratio("OTEL_TRACES_SAMPLER_ARG", ratio, report);
    }
    let ratio = &mut server.profiler.profiler_sample_rate;
    clamp_ratio("PROFILER_SAMPLE_RATE", ratio, report);
}

fn resolve_listener(listener: &mut ListenerSettings, report: &mut Report) {
    if listener.header_timeout_seconds.is_zero() {
        report.warn("HEADER_TIMEOUT_SECONDS=\"0\" would refuse every request; using 5");
        listener.header_timeout_seconds = DEFAULT_HEADER_TIMEOUT;
    }
    if (listener.trusted_proxies.as_ref()).is_some_and(|it| it.defers_to_application) {
        report.warn("In TRUSTED_PROXIES, * and REMOTE_ADDR count only for the application; list the proxies' addresses for the server to trust them too");
    }
}

fn resolve_site(site: &mut SiteSettings, report: &mut Report) {
    replace_deprecated(site, report);
    site.tasks.check_bootstrap(report);
    site.realtime.check_broadcast(report);
    parse::hooks(&site.pool.runtime_hooks, |warning| report.warn(warning));
    snapshot::resolve(site, report);
    if site.process.is_some() && site.pool.executor == Executor::Stub {
        (report.errors).push("a site with the stub executor has no PHP to run a process".into());
    }
}

/// Applies OpenTelemetry's own two ways of turning export off. Neither affects trace context.
fn heed_opt_out(settings: &mut TraceSettings, report: &mut Report) {
    if !settings.otel_enabled {
        return;
    }
    let exporters = settings.otel_traces_exporter.to_ascii_lowercase();
    let lists = |name| parse::items(&exporters).any(|it| it == name);
    if !lists("otlp") && !lists("none") {
        report.warn(format!(
            "OTEL_TRACES_EXPORTER={exporters:?} names no exporter that the server has; using otlp"
        ));
    }
    if settings.otel_sdk_disabled || (lists("none") && !lists("otlp")) {
        (settings.otel_enabled, settings.otel_apm_enabled) = (false, false);
        settings.trace_context = true;
    }
}

fn clamp_ratio(name: &str, ratio: &mut f64, report: &mut Report) {
    let given = std::mem::replace(ratio, ratio.clamp(0.0, 1.0));
    if given != *ratio {
        report.warn(format!(
            "{name}=\"{given}\" is not from 0 to 1; using {ratio}"
        ));
    }
}

/// A current name wins over an old one.
fn replace_deprecated(site: &mut SiteSettings, report: &mut Report) {
    if let Some(file) = site.worker_file.take() {
        report.warn("WORKER_FILE is deprecated; set ENTRY_FILE and WORKER_MODE_ENABLED=true");
        site.entry_file.get_or_insert(file);
        site.pool.worker_mode_enabled.get_or_insert(true);
    }
    if let Some(file) = site.index_file.take() {
        report.warn("INDEX_FILE is deprecated; set ENTRY_FILE");
        site.entry_file.get_or_insert(file);
    }
    if site.pool.worker_max_requests.is_some() {
        report.warn("WORKER_MAX_REQUESTS is deprecated and ignored");
    }
}
