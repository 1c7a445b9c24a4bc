//! The environment, parsed, checked and turned into the settings that the server runs with.

mod check;
mod cpus;
mod kernel;
mod memory;
mod misspelling;
pub mod parse;
mod php_environment;
mod report;
mod sizing;
mod snapshot;
mod variables;

use std::time::Duration;

pub use check::check;
use cpus::Cpus;
pub use php_environment::PhpEnvironment;
pub use report::Report;
pub use sizing::Sizing;
pub use snapshot::check_application;
pub use variables::{Executor, Variables};

use crate::http::Site;
use crate::profiler;
use crate::tls::Tls;
use crate::traces::Collector;

const DEFAULT_HEADER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Config {
    pub variables: Variables,
    pub environment: PhpEnvironment,
    pub sizing: Sizing,
    pub site: Site,
    pub tls: Option<Tls>,
    pub collector: Option<Collector>,
    pub profile_destination: Option<profiler::Destination>,
}

impl Config {
    /// `None` if the report has any error, from now or earlier.
    pub fn resolve(mut variables: Variables, report: &mut Report) -> Option<Self> {
        replace_deprecated(&mut variables, report);
        let environment = PhpEnvironment::new(&variables);
        crate::traces::heed_opt_out(&mut variables, report);
        report.check(kernel::probe());
        crate::tasks::check_bootstrap(&variables, report);
        parse::hooks(&variables.runtime_hooks, |warning| report.warn(warning));
        snapshot::resolve(&mut variables, report);
        if variables.header_timeout_seconds.is_zero() {
            report.warn("HEADER_TIMEOUT_SECONDS=\"0\" would refuse every request; using 5");
            variables.header_timeout_seconds = DEFAULT_HEADER_TIMEOUT;
        }
        if let Err(error) = tempfile::tempfile_in(&variables.tmpdir) {
            let directory = &variables.tmpdir;
            report.warn(format!(
                "TMPDIR={directory:?} is not writable, so large uploads will fail: {error}"
            ));
        }
        if variables.internal_allow_ips.is_none()
            && variables
                .internal_addr
                .is_some_and(|address| !address.ip().is_loopback())
        {
            report.warn("INTERNAL_ADDR is reachable from other hosts, and INTERNAL_ALLOW_IPS does not limit who reads it");
        }
        if (variables.trusted_proxies.as_ref()).is_some_and(|it| it.defers_to_application) {
            report.warn("In TRUSTED_PROXIES, * and REMOTE_ADDR count only for the application; list the proxies' addresses for the server to trust them too");
        }
        let sizing = Sizing::new(&variables, Cpus::detect(), memory::cgroup_limit(), report);
        let tls = Tls::new(&variables, report);
        if variables.otel_enabled {
            clamp_ratio(
                "OTEL_TRACES_SAMPLER_ARG",
                &mut variables.otel_traces_sampler_arg,
                report,
            );
        }
        clamp_ratio(
            "PROFILER_SAMPLE_RATE",
            &mut variables.profiler_sample_rate,
            report,
        );
        let collector = Collector::new(&variables, report);
        let profile_destination = profiler::check(&variables, report);
        let site = Site::load(&variables, report).filter(|_| report.errors.is_empty())?;
        Some(Self {
            variables,
            environment,
            sizing,
            site,
            tls,
            collector,
            profile_destination,
        })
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
fn replace_deprecated(variables: &mut Variables, report: &mut Report) {
    if let Some(file) = variables.worker_file.take() {
        report.warn("WORKER_FILE is deprecated; set ENTRY_FILE and WORKER_MODE_ENABLED=true");
        variables.entry_file.get_or_insert(file);
        variables.worker_mode_enabled.get_or_insert(true);
    }
    if let Some(file) = variables.index_file.take() {
        report.warn("INDEX_FILE is deprecated; set ENTRY_FILE");
        variables.entry_file.get_or_insert(file);
    }
    if variables.worker_max_requests.is_some() {
        report.warn("WORKER_MAX_REQUESTS is deprecated and ignored");
    }
}
