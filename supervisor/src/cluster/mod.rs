//! Several servers as one: their messages, presence and purges go through one channel of a Redis,
//! which stores nothing. Each server keeps what it has heard, and tells its own part again whenever
//! someone may have missed it.

mod listening;
mod speaking;

mod link;

mod packet;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::config::ServerSettings;
use crate::pipeline::Pipeline;
use crate::telemetry::metrics::Metrics;
use crate::topics::{Hubs, NewsOutbox, Teller};
use link::RedisAddress;
use listening::Hearer;
use speaking::Speaker;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// For the last news, when the server stops.
const FAREWELL_TIME: Duration = Duration::from_secs(2);

pub struct Cluster {
    task: JoinHandle<()>,
    outbox: Arc<NewsOutbox>,
    stopping: CancellationToken,
}

impl Cluster {
    /// `None` for a server that is alone. It does not wait for Redis.
    pub fn join(
        settings: &ServerSettings,
        hubs: &Arc<Hubs>,
        pipeline: &Arc<Pipeline>,
        metrics: &'static Metrics,
    ) -> Result<Option<Self>> {
        let (Some(url), Some(outbox)) = (&settings.cluster_redis_url, &hubs.outbox) else {
            return Ok(None);
        };
        let mut random = [0; 8];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| anyhow!("Cannot draw an id"))?;
        let (server, stopping) = (u64::from_ne_bytes(random), CancellationToken::new());
        let hearer = Hearer::new(server, hubs, outbox, pipeline, metrics);
        let speaker = Speaker::new(Teller { server, round: 0 }, hubs, outbox, &stopping);
        let address = RedisAddress::new(url)?;
        let task = tokio::spawn(stay_connected(address, hearer, speaker, metrics));
        Ok(Some(Self {
            task,
            outbox: outbox.clone(),
            stopping,
        }))
    }

    pub async fn leave(self) {
        self.stopping.cancel();
        let _ = timeout(FAREWELL_TIME, self.task).await;
        if self.outbox.owes_a_purge() {
            tracing::warn!(
                "Some purges have not reached the other servers; run oxphp cache purge on those"
            );
        }
    }
}

async fn stay_connected(
    address: RedisAddress,
    mut hearer: Hearer,
    mut speaker: Speaker,
    metrics: &'static Metrics,
) {
    let (redis, mut is_reported) = (address.to_string(), false);
    let stopping = speaker.stopping.clone();
    loop {
        let session = async {
            let (mut link, arrivals) = tokio::select! {
                connected = address.connect() => connected?,
                never = hearer.go_without() => match never {},
            };
            speaker.begin(&mut link).await?;
            hearer.assume_losses();
            metrics.cluster_connected.set(1);
            tracing::info!(redis, "Connected to the cluster's Redis");
            is_reported = false;
            tokio::select! {
                error = hearer.listen(arrivals) => Err(error),
                said = speaker.speak(&mut link) => said,
            }
        };
        let Err(error) = session.await else { return };
        speaker.end();
        hearer.note_gap();
        metrics.cluster_connected.set(0);
        if !std::mem::replace(&mut is_reported, true) {
            let error = error.to_string();
            tracing::warn!(
                redis,
                error,
                "Cannot reach CLUSTER_REDIS_URL; messages and purges stay on this server until it answers"
            );
        }
        if stopping.is_cancelled() {
            return;
        }
        // A stop makes one last try, for the purges that are owed.
        (stopping.run_until_cancelled(sleep(RETRY_PAUSE))).await;
    }
}
