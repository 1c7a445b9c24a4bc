//! Every lost request and every dead process must be the work of one of our own kills.

use std::ops::Range;
use std::time::Instant;

use test_support::Log;

use crate::chaos::{Chaos, Death};
use crate::journal::{Role, Taker, Takers};
use crate::pattern::Token;

pub struct Loss {
    pub role: Role,
    pub token: Token,
    /// A WebSocket's last echoed message, whose event may not have ended.
    pub earlier: Option<Token>,
    /// Whether a worker of its site may hold several requests.
    pub can_overlap: bool,
    /// From before the request was sent until the client knew.
    pub time: Range<Instant>,
    pub label: String,
}

impl Loss {
    fn is_during(&self, death: &Death) -> bool {
        death.time.start < self.time.end && self.time.start < death.time.end
    }

    fn taker(&self, deaths: &[Death], takers: &Takers) -> Option<Taker> {
        let taker = |token: Token| takers.get(&(self.role, token)).copied();
        let has_died = |taker: &Taker| {
            deaths
                .iter()
                .any(|it| it.has_ended(*taker) && self.is_during(it))
        };
        taker(self.token).or_else(|| taker(self.earlier?).filter(has_died))
    }
}

/// How many losses a death has excused.
#[derive(Clone, Default)]
struct Account {
    all: usize,
    /// A process can die between taking a request and noting that in the journal, but only once.
    has_unnoted: bool,
}

/// `losses` are in the order of their ends.
pub fn unexcused(losses: &[Loss], deaths: &[Death], takers: &Takers) -> Vec<String> {
    let mut accounts = vec![Account::default(); deaths.len()];
    let mut losses: Vec<_> = (losses.iter())
        .map(|loss| (loss, loss.taker(deaths, takers)))
        .collect();
    // Those that only one death can excuse go first.
    losses.sort_by_key(|(_, taker)| taker.is_none());
    losses.retain(|(loss, taker)| {
        let excuse = deaths.iter().zip(&mut accounts).find(|(death, account)| {
            // A worker outlives its prototype by a moment, in which it may take further requests.
            let may_hold_many =
                loss.can_overlap || loss.role == Role::Task || death.prototype.is_some();
            loss.is_during(death)
                && (may_hold_many || account.all == 0)
                && taker.map_or(!account.has_unnoted, |it| death.has_ended(it))
        });
        let Some((_, account)) = excuse else {
            return true;
        };
        account.all += 1;
        account.has_unnoted |= taker.is_none();
        false
    });
    let describe = |(loss, taker): (&Loss, _)| format!("lost in {taker:?}: {}", loss.label);
    losses.into_iter().map(describe).collect()
}

pub fn other_deaths(log: &Log, chaos: &Chaos) -> Vec<String> {
    let is_ours = |pid: String| chaos.deaths.iter().any(|it| it.pid.to_string() == pid);
    let workers = (log.lines.iter())
        .filter(|line| line.message == "Worker process died" && !is_ours(line.field("pid")));
    let prototypes = (log.lines.iter())
        .filter(|line| line.contains("prototype process died"))
        .enumerate()
        .filter(|(index, line)| *index >= chaos.prototypes || !line.contains("SIGKILL"))
        .map(|(_, line)| line);
    workers.chain(prototypes).map(|it| it.raw.clone()).collect()
}
