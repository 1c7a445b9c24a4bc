//! Applies the other servers' news, and notices when one of them is gone.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::anyhow;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::link::Arrivals;
use super::packet::{self, HEARTBEAT, PATIENCE, Purpose};
use crate::pipeline::Pipeline;
use crate::telemetry::metrics::Metrics;
use crate::topics::{Hubs, News, NewsOutbox, Teller};

const MAX_PEERS: usize = 1000;

pub(super) struct Hearer {
    own_id: u64,
    /// When each was last heard.
    peers: HashMap<u64, Instant>,
    hubs: Arc<Hubs>,
    outbox: Arc<NewsOutbox>,
    pipeline: Arc<Pipeline>,
    metrics: &'static Metrics,
}

impl Hearer {
    pub(super) fn new(
        own_id: u64,
        hubs: &Arc<Hubs>,
        outbox: &Arc<NewsOutbox>,
        pipeline: &Arc<Pipeline>,
        metrics: &'static Metrics,
    ) -> Self {
        Self {
            own_id,
            peers: HashMap::new(),
            hubs: hubs.clone(),
            outbox: outbox.clone(),
            pipeline: pipeline.clone(),
            metrics,
        }
    }

    /// For when any message or purge may have been missed.
    pub(super) fn assume_losses(&self) {
        self.note_gap();
        (self.pipeline.sites.load().caches(None)).for_each(|it| it.purge(&[]));
    }

    pub(super) fn note_gap(&self) {
        self.hubs.all().iter().for_each(|it| it.note_gap());
    }

    /// For the time without Redis.
    pub(super) async fn go_without(&mut self) -> Infallible {
        loop {
            self.note_gap();
            self.drop_silent_peers();
            sleep(HEARTBEAT).await;
        }
    }

    pub(super) async fn listen(&mut self, mut arrivals: Arrivals) -> anyhow::Error {
        let (mut look, mut last_packet) = (interval(HEARTBEAT), Instant::now());
        look.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                arrival = arrivals.recv() => {
                    let Some((packet, _lease)) = arrival else {
                        return anyhow!("The connection has ended, or has brought more than this server could handle");
                    };
                    if self.hear(&packet).await.is_none() {
                        self.refuse();
                    }
                    last_packet = Instant::now();
                }
                _ = look.tick() => {
                    // Our own heartbeats come back too.
                    if last_packet.elapsed() > PATIENCE {
                        return anyhow!("Redis passes nothing on");
                    }
                    if self.drop_silent_peers() {
                        tracing::warn!("Another server has fallen silent; emptying the page cache, since its last purges may be lost");
                        self.assume_losses();
                    }
                }
            }
        }
    }

    fn refuse(&self) {
        let refused = &self.metrics.cluster_refused_total;
        refused.inc();
        if refused.get().is_power_of_two() {
            tracing::warn!(
                count = refused.get(),
                "Ignored something from the cluster's Redis; do all servers have the same version and limits?"
            );
        }
    }

    /// `None` if it is malformed.
    async fn hear(&mut self, packet: &[u8]) -> Option<()> {
        let (teller, purpose, mut encoded) = packet::decode(packet)?;
        if teller.server == self.own_id {
            return Some(());
        }
        if !self.peers.contains_key(&teller.server) {
            (self.peers.len() < MAX_PEERS).then_some(())?;
            // It may not know that we have dropped its members.
            self.outbox.ask();
        }
        self.peers.insert(teller.server, Instant::now());
        match purpose {
            Purpose::News => {}
            Purpose::Ask => self.outbox.retell(),
            Purpose::RoundEnd => (self.hubs.all().iter()).for_each(|it| it.forget_before(teller)),
            Purpose::Farewell => self.drop_peer(teller.server),
        }
        self.metrics.cluster_peers.set(self.peers.len() as i64);
        while purpose == Purpose::News && !encoded.is_empty() {
            let (site, news) = packet::take_news(&mut encoded)?;
            if self.apply(site, &news, teller).is_none() {
                self.refuse();
            }
            // So that subscribers can take their messages, and requests are served.
            consume_budget().await;
        }
        Some(())
    }

    /// News of a site that this server does not have is no fault.
    fn apply(&self, site: &str, news: &News, teller: Teller) -> Option<()> {
        let sites = self.pipeline.sites.load();
        let caches = sites.caches(Some(site));
        match news {
            News::PurgeTags(tags) => caches.for_each(|it| it.purge(tags)),
            News::PurgeTargets(targets) => caches.for_each(|it| it.purge_targets(targets)),
            _ => (self.hubs.by_name(site)).map_or(Some(()), |hub| hub.hear(news, teller))?,
        }
        Some(())
    }

    /// Returns whether there were any.
    fn drop_silent_peers(&mut self) -> bool {
        let silent = self.peers.iter().filter(|it| it.1.elapsed() > PATIENCE);
        let silent = Vec::from_iter(silent.map(|it| *it.0));
        silent.iter().for_each(|&server| self.drop_peer(server));
        !silent.is_empty()
    }

    fn drop_peer(&mut self, server: u64) {
        self.peers.remove(&server);
        self.metrics.cluster_peers.set(self.peers.len() as i64);
        let round = u64::MAX;
        (self.hubs.all().iter()).for_each(|it| it.forget_before(Teller { server, round }));
    }
}
