//! The environment, parsed, checked and turned into the settings that the server runs with.

pub mod parse;
mod report;
mod variables;

pub use report::Report;
pub use variables::{Executor, Variables};

use crate::routing::Router;

pub struct Config {
    pub variables: Variables,
    pub router: Router,
    pub php_workers: usize,
    pub tokio_workers: usize,
}

impl Config {
    /// `None` if the report has any error, from now or earlier.
    pub fn resolve(variables: Variables, report: &mut Report) -> Option<Self> {
        let cpus = std::thread::available_parallelism().map_or(4, usize::from);
        let or_half_the_cpus = |count: Option<usize>| match count {
            None | Some(0) => (cpus / 2).max(1),
            Some(count) => count,
        };
        let router = Router::new(&variables, report);
        Some(Self {
            router: router.filter(|_| report.errors.is_empty())?,
            php_workers: or_half_the_cpus(variables.php_workers),
            tokio_workers: or_half_the_cpus(variables.tokio_workers),
            variables,
        })
    }
}
