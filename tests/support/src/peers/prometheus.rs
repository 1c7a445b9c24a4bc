//! A private Prometheus.

use std::net::SocketAddr;
use std::path::Path;

use super::{Services, free_addr};
use crate::{Request, Value, wait_until};

/// Scrapes one target as the job `oxphp`. It ends with the thread that started it.
pub struct Prometheus {
    _services: Services,
    addr: SocketAddr,
}

impl Prometheus {
    /// Returns after the first successful scrape.
    #[track_caller]
    pub fn start(target: SocketAddr, rules: &Path) -> Self {
        let mut services = Services::new();
        let addr = free_addr();
        let config = services.configure(
            "prometheus.yaml",
            include_str!("../../conf/prometheus.yaml"),
            &[
                ("TARGET", target.to_string()),
                ("RULES", rules.display().to_string()),
            ],
        );
        let mut command = services.command("prometheus");
        command
            .arg(format!("--config.file={}", config.display()))
            .arg(format!("--web.listen-address={addr}"))
            .arg("--storage.tsdb.path=data");
        services.start(&mut command, || {
            let answer = Request::new(format!("http://{addr}/-/ready")).try_send();
            answer.is_ok_and(|response| response.status == 200)
        });
        let prometheus = Self {
            _services: services,
            addr,
        };
        wait_until("the first scrape", || {
            !prometheus.query("up == 1").is_empty()
        });
        prometheus
    }

    /// The series that a query gives now, each as `{"metric": labels, "value": [time, text]}`.
    /// The query must be valid.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        let answer = Request::new(format!("http://{}/api/v1/query", self.addr))
            .form(&[("query", query)])
            .send()
            .json();
        assert_eq!(answer["status"], "success", "{query}: {answer}");
        answer["data"]["result"].as_array().unwrap().clone()
    }
}
