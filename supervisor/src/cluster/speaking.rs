//! Sends this server's news, its heartbeat, and all about its channels when that is wanted.

use std::sync::Arc;

use anyhow::Result;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use super::link::RedisLink;
use super::packet::{self, HEARTBEAT, Purpose};
use crate::topics::{Hubs, NewsBatch, NewsOutbox, Teller};

pub(super) struct Speaker {
    teller: Teller,
    hubs: Arc<Hubs>,
    outbox: Arc<NewsOutbox>,
    /// Kept until Redis has taken all of it.
    in_flight: NewsBatch,
    pub(super) stopping: CancellationToken,
}

impl Speaker {
    pub(super) fn new(
        teller: Teller,
        hubs: &Arc<Hubs>,
        outbox: &Arc<NewsOutbox>,
        stopping: &CancellationToken,
    ) -> Self {
        Self {
            teller,
            hubs: hubs.clone(),
            outbox: outbox.clone(),
            in_flight: NewsBatch::default(),
            stopping: stopping.clone(),
        }
    }

    /// Fails if Redis lets us subscribe, but not publish.
    pub(super) async fn begin(&self, link: &mut RedisLink) -> Result<()> {
        self.say(link, Purpose::News, &[]).await?;
        self.outbox.open();
        Ok(())
    }

    pub(super) fn end(&mut self) {
        self.outbox.close(std::mem::take(&mut self.in_flight));
    }

    /// Succeeds when the server stops, and has said so.
    pub(super) async fn speak(&mut self, link: &mut RedisLink) -> Result<()> {
        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !self.stopping.is_cancelled() {
            let [must_ask, must_retell] = self.outbox.take_duties();
            // In the old round, since a change that undoes some of this may have been dropped.
            self.flush(link).await?;
            if must_ask {
                self.say(link, Purpose::Ask, &[]).await?;
            }
            if must_retell {
                self.teller.round += 1;
                self.tell_channels(link, true).await?;
                self.say(link, Purpose::RoundEnd, &[]).await?;
            }
            tokio::select! {
                () = self.outbox.stirred.notified() => {}
                () = self.stopping.cancelled() => {}
                _ = heartbeat.tick() => {
                    self.tell_channels(link, false).await?;
                    self.say(link, Purpose::News, &[]).await?;
                }
            }
        }
        self.flush(link).await?;
        self.say(link, Purpose::Farewell, &[]).await
    }

    /// Piece by piece, since all of them together may not fit into the outbox.
    async fn tell_channels(&mut self, link: &mut RedisLink, all: bool) -> Result<()> {
        for hub in self.hubs.all() {
            for name in hub.channels_to_tell(all) {
                hub.tell_channel(&name, all);
                if self.outbox.has_a_full_piece() {
                    self.flush(link).await?;
                }
            }
        }
        self.flush(link).await
    }

    async fn flush(&mut self, link: &mut RedisLink) -> Result<()> {
        self.in_flight = self.outbox.take();
        for piece in std::mem::take(&mut self.in_flight.pieces) {
            self.say(link, Purpose::News, &piece).await?;
        }
        self.in_flight = NewsBatch::default();
        Ok(())
    }

    async fn say(&self, link: &mut RedisLink, purpose: Purpose, news: &[u8]) -> Result<()> {
        (link.publish(packet::encode(self.teller, purpose, news))).await
    }
}
