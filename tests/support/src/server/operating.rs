//! What an operator does to a server: reading metrics and reloading.

use crate::{Endpoint, Server, ServerBuilder, Signal, wait_until};

impl ServerBuilder {
    /// Opens the internal server on a free port.
    pub fn with_internal(self) -> Self {
        self.env("INTERNAL_ADDR", "127.0.0.1:0")
    }
}

impl Server {
    /// The value of a series such as `oxphp_reloads_total{result="ok"}`, if it is exported.
    #[track_caller]
    pub fn find_metric(&self, series: &str) -> Option<f64> {
        let page = self.internal().connect().get("/metrics").assert_status(200);
        page.text().lines().find_map(|line| {
            let value = line.strip_prefix(series)?.strip_prefix(' ')?;
            Some(value.parse().expect("a sample is a number"))
        })
    }

    /// The value of a series that must exist and be a whole number.
    #[track_caller]
    pub fn metric(&self, series: &str) -> u64 {
        match self.find_metric(series) {
            Some(value) if value >= 0.0 && value.fract() == 0.0 => value as u64,
            other => panic!("{series} is {other:?}"),
        }
    }

    #[track_caller]
    pub fn wait_for_metric(&self, series: &str, value: u64) {
        wait_until(&format!("{series} to be {value}"), || {
            self.find_metric(series) == Some(value as f64)
        });
    }

    /// Sends SIGHUP and waits for the outcome. True if the new generation took over.
    #[track_caller]
    pub fn try_reload(&self) -> bool {
        let outcomes = || {
            let log = self.log();
            (log.count("Reload complete"), log.count("Reload failed"))
        };
        let before = outcomes();
        self.supervisor().signal(Signal::SIGHUP);
        wait_until("the reload to end", || outcomes() != before);
        outcomes().0 > before.0
    }

    /// Waits for a pool of `size` ready workers, kills one, and waits until it has gone.
    #[track_caller]
    pub fn kill_a_worker(&self, size: usize) {
        self.prototype();
        self.wait_for_metric("oxphp_workers_current", size as u64);
        let victim = self.wait_for_workers(size)[0];
        let deaths = self.log().count("Worker process died");
        victim.signal(Signal::SIGKILL);
        self.wait_for_log_count("Worker process died", deaths + 1);
    }

    #[track_caller]
    pub fn reload(&self) {
        assert!(self.try_reload(), "the reload failed");
    }
}
