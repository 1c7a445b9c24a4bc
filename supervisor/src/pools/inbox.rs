//! Where a request is left while another thread has the request table, so that none waits for it.
//!
//! Whoever locks the table first enters all that has been left. So nobody can see the table without
//! them, and they keep their order.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::call::{Failure, Recipient};
use super::request_table::{RequestKey, RequestTable, Submission};

pub(super) struct Newcomer {
    pub(super) generation: u64,
    pub(super) request: Submission,
    pub(super) recipient: Recipient,
    pub(super) time: Duration,
}

/// Finds a request in the table.
pub(super) enum Receipt {
    Entered(RequestKey),
    /// It stays empty if the request is refused.
    Left(Arc<OnceLock<RequestKey>>),
}

pub(super) struct SharedTable {
    table: Mutex<RequestTable>,
    inbox: Mutex<Vec<(Newcomer, Arc<OnceLock<RequestKey>>)>>,
}

impl SharedTable {
    pub(super) fn new(table: RequestTable) -> Self {
        Self {
            table: Mutex::new(table),
            inbox: Mutex::default(),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, RequestTable> {
        self.catch_up(self.table.lock())
    }

    fn catch_up<'a>(
        &self,
        mut table: MutexGuard<'a, RequestTable>,
    ) -> MutexGuard<'a, RequestTable> {
        let left = std::mem::take(&mut *self.inbox.lock());
        for (arrival, key) in left {
            if let Ok(entered) = table.submit(arrival) {
                _ = key.set(entered);
            }
        }
        table
    }

    /// Does not wait for the table, so a refusal may come only through the recipient. The caller
    /// must wake the dispatcher.
    pub(super) fn submit(&self, arrival: Newcomer) -> Result<Receipt, Failure> {
        if let Some(table) = self.table.try_lock() {
            return self.catch_up(table).submit(arrival).map(Receipt::Entered);
        }
        let key = Arc::default();
        self.inbox.lock().push((arrival, Arc::clone(&key)));
        Ok(Receipt::Left(key))
    }

    /// Does nothing for a request that was refused.
    pub(super) fn change<T>(
        &self,
        receipt: &Receipt,
        change: impl FnOnce(&mut RequestTable, RequestKey) -> T,
    ) -> Option<T> {
        let mut table = self.lock();
        let key = match receipt {
            Receipt::Entered(key) => key,
            Receipt::Left(key) => key.get()?,
        };
        Some(change(&mut table, *key))
    }
}

#[cfg(test)]
mod tests {
    use shm_proto::queue::{Claimer, Publisher};
    use tokio::sync::oneshot;

    use super::*;
    use crate::pools::admission::{Admission, QueueLimits};
    use crate::telemetry::metrics::Metrics;

    #[test]
    fn requests_left_at_a_locked_table_keep_their_order_and_their_limit() {
        let limits = QueueLimits {
            capacity: 2,
            max_waiting: 0,
            max_waiting_bytes: 0,
        };
        let admission = Admission::new(limits, Duration::from_secs(1));
        let shared = SharedTable::new(RequestTable::new(admission, false, Metrics::new()));
        let (queue, handles) = Publisher::create(4).unwrap();
        let mut table = shared.lock();
        table.open_lane(1, queue, 4);
        let submit = |number: u8| {
            let (sender, opening) = oneshot::channel();
            let request = Submission {
                encoded: vec![number],
                body_len: 0,
                upload: None,
                has_effects: false,
                recording: None,
            };
            let recipient = Recipient::AwaitsOpening(sender);
            (
                shared.submit(Newcomer {
                    generation: 1,
                    request,
                    recipient,
                    time: Duration::ZERO,
                }),
                opening,
            )
        };
        let left = [1, 2, 3].map(submit);
        assert_eq!(table.len(), 0);
        drop(table);
        assert!(matches!(submit(4).0, Err(Failure::Overloaded)));

        let fates = left.map(|(receipt, mut opening)| {
            let is_entered = shared.change(&receipt.unwrap(), |_, _| ()).is_some();
            (
                is_entered,
                opening.try_recv().ok().and_then(|it| it.0.0.err()),
            )
        });
        assert_eq!(
            fates,
            [
                (true, None),
                (true, None),
                (false, Some(Failure::Overloaded))
            ]
        );
        let (mut worker, mut request) = (Claimer::open(handles, 4).unwrap(), Vec::new());
        let taken = std::iter::from_fn(|| worker.take(0, &mut request).map(|_| request[0]));
        assert_eq!(Vec::from_iter(taken), [1, 2]);
    }
}
