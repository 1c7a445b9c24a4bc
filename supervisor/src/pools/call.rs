//! The two ends of the way from a script to the task that answers its client.

use std::sync::Arc;

use shm_proto::frame::Output;
use tokio::sync::{mpsc, oneshot};

use super::group::REQUESTS;
use super::inbox::{Newcomer, Receipt};
use super::request_table::{RequestKey, RequestTable};
use super::{Pool, Submission, now};
use crate::topics::Opened;

/// Why a request's script will deliver no more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    Overloaded,
    ShuttingDown,
    /// No worker can be started.
    NoWorker,
    /// Its worker has died, perhaps in the middle of it.
    Lost,
    /// A drain has ended it.
    CutOff,
    /// No resident worker has got through its bootstrap.
    NotBooted,
    /// The script is past its deadline, and does not react to the interrupt.
    Stuck,
}

pub type Delivery = Result<Output, Failure>;

/// A delivery, and what the script has handed its request over with before it.
type Parcel = (Delivery, Option<Arc<Opened>>);

/// The first parcel, and the way to the others if there are any. Most responses are one frame.
type Opening = (Parcel, Option<mpsc::UnboundedReceiver<Parcel>>);

pub(super) enum Recipient {
    AwaitsOpening(oneshot::Sender<Opening>),
    /// Bounded by the window, which `RequestTable::deliver` enforces.
    Streams(mpsc::UnboundedSender<Parcel>),
    Served,
}

impl Recipient {
    pub(super) fn is_served(&self) -> bool {
        matches!(self, Self::Served)
    }

    pub(super) fn send(&mut self, delivery: Delivery) {
        self.send_with(delivery, None);
    }

    pub(super) fn send_with(&mut self, delivery: Delivery, opened: Option<Arc<Opened>>) {
        let more = (delivery.as_ref()).is_ok_and(|output| output.progress.goes_on());
        let parcel = (delivery, opened);
        // A send fails only if the caller has gone, which `RequestTable::abandon` deals with.
        match std::mem::replace(self, Self::Served) {
            Self::AwaitsOpening(opening) if more => {
                let (sender, rest) = mpsc::unbounded_channel();
                *self = Self::Streams(sender);
                _ = opening.send((parcel, Some(rest)));
            }
            Self::AwaitsOpening(opening) => _ = opening.send((parcel, None)),
            Self::Streams(sender) => {
                _ = sender.send(parcel);
                if more {
                    *self = Self::Streams(sender);
                }
            }
            Self::Served => {}
        }
    }
}

/// The end of a request that has left the table. Waking its task and freeing its memory need no lock.
pub(super) struct LastOutput {
    pub(super) recipient: Recipient,
    pub(super) output: Output,
    pub(super) opened: Option<Arc<Opened>>,
    pub(super) _request: Submission,
}

impl LastOutput {
    pub(super) fn pass_on(mut self) {
        self.recipient.send_with(Ok(self.output), self.opened);
    }
}

enum Deliveries {
    Opening(oneshot::Receiver<Opening>),
    Rest(mpsc::UnboundedReceiver<Parcel>),
    Ended,
}

/// The receiving end of one request. Dropping it early means that the client has gone.
pub struct Call {
    pool: Arc<Pool>,
    group: usize,
    receipt: Receipt,
    source: Deliveries,
    /// What has come with the deliveries so far, if the script has handed its request over.
    pub opened: Option<Arc<Opened>>,
}

impl Call {
    pub(super) fn start(
        pool: &Arc<Pool>,
        group: usize,
        generation: u64,
        request: Submission,
    ) -> Result<Self, Failure> {
        let (sender, opening) = oneshot::channel();
        let arrival = Newcomer {
            generation,
            request,
            recipient: Recipient::AwaitsOpening(sender),
            time: now(),
        };
        let receipt = match group {
            REQUESTS => pool.groups[group].table.submit(arrival),
            // A script must learn at once that its task has been refused.
            _ => pool.table(group).submit(arrival).map(Receipt::Entered),
        };
        if matches!(receipt, Ok(Receipt::Left(_))) && pool.endings.is_closed() {
            // The dispatcher may have ended, and so will not empty the inbox.
            drop(pool.table(group));
        }
        // The dispatcher runs after the tasks that are ready now, so one wake-up serves them all.
        pool.dispatcher.wake();
        Ok(Self {
            receipt: receipt?,
            pool: pool.clone(),
            group,
            source: Deliveries::Opening(opening),
            opened: None,
        })
    }

    pub(super) fn change<T>(
        &self,
        change: impl FnOnce(&mut RequestTable, RequestKey) -> T,
    ) -> Option<T> {
        (self.pool.groups[self.group].table).change(&self.receipt, change)
    }

    /// Whether the last delivery has been taken.
    pub fn has_ended(&self) -> bool {
        matches!(self.source, Deliveries::Ended)
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Delivery {
        let lost = || (Err(Failure::Lost), None);
        let (delivery, opened) = match &mut self.source {
            Deliveries::Opening(opening) => {
                let (parcel, rest) = opening.await.unwrap_or_else(|_| (lost(), None));
                self.source = rest.map_or(Deliveries::Ended, Deliveries::Rest);
                parcel
            }
            Deliveries::Rest(rest) => {
                let parcel = rest.recv().await.unwrap_or_else(lost);
                if rest.is_closed() && rest.is_empty() {
                    self.source = Deliveries::Ended;
                }
                parcel
            }
            Deliveries::Ended => lost(),
        };
        self.opened = opened.or(self.opened.take());
        delivery
    }

    /// Lets the script send more, now that a chunk of `len` bytes has been put somewhere.
    pub fn grant(&self, len: usize) {
        self.change(|table, id| table.grant(id, shm_proto::frame::cost(len)));
    }

    /// An event stream never ends by itself, so a drain does not wait for it.
    pub fn mark_endless(&self) {
        self.change(RequestTable::mark_endless);
    }

    /// Drops the remaining output of a script whose client has all that it needs.
    pub fn discard(mut self) {
        self.abandon(false);
    }

    fn abandon(&mut self, client_gone: bool) {
        if !self.has_ended() {
            self.source = Deliveries::Ended;
            self.change(|table, id| table.abandon(id, client_gone));
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.abandon(true);
    }
}
