//! The same requests to us and to nginx + PHP-FPM, on one site and one php.ini.

mod limits;
mod presets;
mod requests;
mod responses;
mod sessions;
mod targets;

use std::collections::{BTreeMap, BTreeSet};

use test_support::{Endpoint, Peer, PeerOptions, Protocol, Server, Site, Value};

/// Named facts about one exchange, such as `server.SCRIPT_NAME` or `header.location`.
type Facts = BTreeMap<String, String>;

/// Both servers, and every difference found between them so far.
struct Comparison {
    ours: Server,
    theirs: Peer,
    differences: Vec<String>,
}

impl Comparison {
    /// Runs `cases` on each protocol, then fails with all the differences at once.
    fn run(site: &Site, expected_errors: &[&str], cases: impl Fn(&mut Self)) {
        let mut differences = Vec::new();
        for protocol in Protocol::OVER_TCP {
            // One worker each, so that anything a request leaves behind shows in the next.
            let ours = Server::builder().workers(1).protocol(protocol);
            let ours = expected_errors
                .iter()
                .fold(ours, |ours, text| ours.expect_error(text));
            let options = PeerOptions {
                php_workers: 1,
                protocol,
                ..PeerOptions::default()
            };
            let mut comparison = Self {
                ours: ours.start_on(site),
                theirs: Peer::nginx_fpm(site, &options),
                differences: Vec::new(),
            };
            cases(&mut comparison);
            differences.append(&mut comparison.differences);
        }
        assert!(
            differences.is_empty(),
            "we differ from PHP-FPM:\n{}",
            differences.join("\n")
        );
    }

    /// Gathers facts from each server and notes those that differ.
    fn compare(&mut self, case: &str, observe: impl Fn(&dyn Endpoint) -> Facts) {
        let [ours, theirs] = [&self.ours as &dyn Endpoint, &self.theirs].map(|server| {
            let mut facts = observe(server);
            let addr = server.addr().to_string();
            facts
                .values_mut()
                .for_each(|value| *value = value.replace(&addr, "<addr>"));
            facts
        });
        assert!(!theirs.is_empty(), "{case} observes nothing");
        let protocol = self.ours.protocol();
        for name in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
            let (ours, theirs) = (ours.get(name), theirs.get(name));
            if ours != theirs {
                let difference = format!("{name} is {ours:?}, theirs {theirs:?}");
                self.differences
                    .push(format!("{protocol:?}, {case}: {difference}"));
            }
        }
    }
}

/// One fact for each member of each section of a JSON report.
fn facts_of(report: &Value) -> Facts {
    let mut facts = Facts::new();
    for (section, content) in report.as_object().expect("a report is an object") {
        match content.as_object() {
            Some(members) => facts.extend(
                members
                    .iter()
                    .map(|(name, value)| (format!("{section}.{name}"), value.to_string())),
            ),
            None => facts.extend([(section.clone(), content.to_string())]),
        }
    }
    facts
}
