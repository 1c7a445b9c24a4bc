//! The news that waits to go to the other servers. Whoever adds some never waits for Redis: what
//! finds no room is dropped, and only the fact of its loss is kept.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::news::News;
use crate::telemetry::metrics::Metrics;

/// The last item may exceed either.
const MAX_WAITING: usize = 32 << 20;
const PIECE: usize = 256 << 10;

/// The sites that some news concerns, and for each whether a purge is among it.
type Concerned = HashMap<Arc<str>, bool>;

#[derive(Default)]
pub struct NewsBatch {
    /// Each is a row of encoded pairs of a site's name and its news.
    pub pieces: Vec<Vec<u8>>,
    bytes: usize,
    concerned: Concerned,
}

#[derive(Default)]
struct Unsent {
    batch: NewsBatch,
    lost: Concerned,
    is_open: bool,
    must_retell: bool,
    must_ask: bool,
}

pub struct NewsOutbox {
    unsent: Mutex<Unsent>,
    /// There is something for the sender to do.
    pub stirred: Notify,
    metrics: &'static Metrics,
}

/// One site's use of the outbox.
#[derive(Clone)]
pub(super) struct SiteOutbox(pub(super) Arc<NewsOutbox>, pub(super) Arc<str>);

fn note(concerned: &mut Concerned, site: &Arc<str>, is_purge: bool) {
    *concerned.entry(site.clone()).or_default() |= is_purge;
}

impl NewsBatch {
    fn add(&mut self, site: &str, news: &News) {
        let piece = (self.pieces.pop_if(|it| it.len() < PIECE)).unwrap_or_default();
        let before = piece.len();
        let piece = postcard::to_extend(&(site, news), piece).expect("a vector takes anything");
        self.bytes += piece.len() - before;
        self.pieces.push(piece);
    }
}

impl SiteOutbox {
    pub(super) fn tell(&self, news: &News) {
        let Self(outbox, site) = self;
        let unsent = &mut *outbox.unsent.lock();
        let has_room = unsent.is_open && unsent.batch.bytes < MAX_WAITING;
        let concerned = match has_room {
            true => &mut unsent.batch.concerned,
            false => &mut unsent.lost,
        };
        match news {
            News::Member { .. } | News::Sockets { .. } => unsent.must_retell |= !has_room,
            News::PurgeTags(_) | News::PurgeTargets(_) => note(concerned, site, true),
            _ => note(concerned, site, false),
        }
        match has_room {
            true => unsent.batch.add(site, news),
            false => outbox.metrics.cluster_unsent_total.inc(),
        }
        outbox.stirred.notify_one();
    }
}

impl NewsOutbox {
    /// It starts closed.
    pub fn new(metrics: &'static Metrics) -> Arc<Self> {
        Arc::new(Self {
            unsent: Mutex::default(),
            stirred: Notify::new(),
            metrics,
        })
    }

    pub fn open(&self) {
        let mut unsent = self.unsent.lock();
        (unsent.is_open, unsent.must_retell, unsent.must_ask) = (true, true, true);
    }

    /// `in_flight` may or may not have arrived.
    pub fn close(&self, in_flight: NewsBatch) {
        let unsent = &mut *self.unsent.lock();
        unsent.is_open = false;
        for batch in [in_flight, std::mem::take(&mut unsent.batch)] {
            for (site, is_purge) in &batch.concerned {
                note(&mut unsent.lost, site, *is_purge);
            }
        }
    }

    /// Everything that waits. A purge of the whole site stands in for any that were lost.
    pub fn take(&self) -> NewsBatch {
        let unsent = &mut *self.unsent.lock();
        let mut batch = std::mem::take(&mut unsent.batch);
        for (site, is_purge) in unsent.lost.drain() {
            batch.add(&site, &News::Missed);
            if is_purge {
                batch.add(&site, &News::PurgeTags(Vec::new()));
            }
            note(&mut batch.concerned, &site, is_purge);
        }
        batch
    }

    pub fn owes_a_purge(&self) -> bool {
        self.unsent.lock().lost.values().any(|&is_purge| is_purge)
    }

    pub fn has_a_full_piece(&self) -> bool {
        self.unsent.lock().batch.bytes >= PIECE
    }

    /// Has the others tell all about their channels again.
    pub fn ask(&self) {
        self.unsent.lock().must_ask = true;
        self.stirred.notify_one();
    }

    /// Has this server tell all about its channels again.
    pub fn retell(&self) {
        self.unsent.lock().must_retell = true;
        self.stirred.notify_one();
    }

    /// Whether to ask, and whether to retell.
    pub fn take_duties(&self) -> [bool; 2] {
        let unsent = &mut *self.unsent.lock();
        [&mut unsent.must_ask, &mut unsent.must_retell].map(std::mem::take)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_outbox_grows_no_more_and_owes_a_purge_of_the_site() {
        let outbox = NewsOutbox::new(Metrics::new());
        outbox.open();
        outbox.take_duties();
        let (site, tag) = (SiteOutbox(outbox.clone(), "a".into()), "x".repeat(1 << 20));
        (0..100).for_each(|_| site.tell(&News::Terminate { user: &tag }));
        site.tell(&News::PurgeTags(vec![b"post-1"]));
        let (channel, count) = ("news", 1);
        site.tell(&News::Sockets { channel, count });
        assert_eq!(outbox.take_duties(), [false, true]);

        let mut owed = NewsBatch::default();
        owed.add("a", &News::Missed);
        owed.add("a", &News::PurgeTags(Vec::new()));
        let batch = outbox.take();
        assert!(batch.bytes < MAX_WAITING + (2 << 20));
        assert_eq!(batch.pieces.last(), owed.pieces.last());
        outbox.close(batch);
        assert_eq!(outbox.take().pieces, owed.pieces);
        assert!(outbox.take().pieces.is_empty());
    }
}
