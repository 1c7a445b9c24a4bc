//! Each sampled request's spans must arrive, and in its own trace.

use std::collections::HashSet;

use test_support::Collector;

use crate::chaos::Death;
use crate::journal::{Role, Takers};
use crate::pattern::Token;

/// The trace ids for which each of the two has come.
#[derive(Default)]
pub struct Traces {
    roots: HashSet<String>,
    /// The span that the application opens.
    own: HashSet<String>,
    mixed: Vec<String>,
}

fn trace_id(token: impl ToString) -> String {
    token.to_string().repeat(2)
}

impl Traces {
    /// Empties the collector, in which the spans of a long run would take much memory.
    pub fn gather(&mut self, collector: &Collector) {
        for span in collector.take_spans() {
            if span.kind == "SERVER" {
                self.roots.insert(span.trace_id);
            } else if let Some(token) = span.attributes["token"].as_str() {
                if trace_id(token) != span.trace_id {
                    (self.mixed).push(format!("the span of {token} is in {}", span.trace_id));
                }
                self.own.insert(span.trace_id);
            }
        }
    }

    /// For after the server has stopped, and so has sent all that it had.
    pub fn faults(self, sampled: &[Token], deaths: &[Death], takers: &Takers) -> Vec<String> {
        // A worker sends its spans after the response.
        let was_killed = |token| {
            deaths
                .iter()
                .any(|it| it.has_ended(takers[&(Role::Request, token)]))
        };
        let incomplete = sampled.iter().filter_map(|&token| {
            let id = trace_id(token);
            let (root, own) = (self.roots.contains(&id), self.own.contains(&id));
            (!root || !(own || was_killed(token)))
                .then(|| format!("spans of {token} are missing (root: {root}, own: {own})"))
        });
        self.mixed.iter().cloned().chain(incomplete).collect()
    }
}
