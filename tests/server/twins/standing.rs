//! Where a preset's snapshot stands, as `/__workers` shows it.

use std::fs;

use test_support::{Endpoint, Server, Value, wait_until};

use super::get;

pub fn workers(server: &Server) -> Vec<Value> {
    let list = server.internal().connect().get("/__workers").json();
    list.as_array().unwrap().clone()
}

fn standings(server: &Server) -> Vec<Value> {
    let workers = workers(server).into_iter();
    workers.map(|worker| worker["snapshot"].clone()).collect()
}

/// A request that has begun at the snapshot adds one, a little after its response.
pub fn restores(server: &Server) -> u64 {
    server.metric("oxphp_snapshot_restore_us_count")
}

#[derive(Clone, Copy, Debug)]
pub struct Stand<'a> {
    holds: &'a str,
    /// How the text begins.
    stopped_by: &'a str,
    /// How the file's path ends, and a part of the line.
    place: Option<(&'a str, &'a str)>,
}

impl<'a> Stand<'a> {
    pub const WHOLE_BOOT: Self = Self {
        holds: "whole_boot",
        stopped_by: "",
        place: None,
    };

    pub const fn at(file: &'a str, code: &'a str, stopped_by: &'a str) -> Self {
        Self {
            holds: "part_of_boot",
            stopped_by,
            place: Some((file, code)),
        }
    }

    pub const fn nowhere(stopped_by: &'a str) -> Self {
        Self {
            holds: "nothing",
            stopped_by,
            place: None,
        }
    }

    fn fits(&self, standing: &Value) -> bool {
        let text = |key| standing[key].as_str().unwrap_or_default();
        let is_at = |(file, code): (&str, &str)| {
            let source = fs::read_to_string(text("file")).unwrap_or_default();
            let line = (standing["line"].as_u64())
                .and_then(|number| source.lines().nth(number.checked_sub(1)? as usize));
            text("file").ends_with(file) && line.is_some_and(|line| line.contains(code))
        };
        text("holds") == self.holds
            && text("stopped_by").starts_with(self.stopped_by)
            && self.place.is_none_or(is_at)
    }

    /// For a server that has just started or reloaded.
    #[track_caller]
    pub fn check(&self, server: &Server) {
        let standings = standings(server);
        let fits = !standings.is_empty() && standings.iter().all(|it| self.fits(it));
        assert!(fits, "{standings:?} is not {self:?}");
    }

    /// Asks for `target` until the workers answer from such a snapshot, or have none as expected.
    /// It takes a request to bring a new one.
    #[track_caller]
    pub fn reach(&self, server: &Server, target: &str) {
        let mut last = Vec::new();
        wait_until(&format!("{self:?}"), || {
            let (before, standings) = (restores(server), standings(server));
            (0..3).for_each(|_| _ = get(target).send(server));
            let fits = !standings.is_empty() && standings.iter().all(|it| self.fits(it));
            if standings != last {
                eprintln!("{}", Value::from(standings.clone()));
                last = standings;
            }
            // An earlier request may add one restore, and the last of these may yet have to.
            fits && (self.holds == "nothing" || restores(server) >= before + 2)
        });
    }
}
