//! The pages that are being made, so that other requests for them can wait.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(super) struct Flights(Mutex<HashMap<Arc<[u8]>, CancellationToken>>);

/// Held by the request that makes a page. Dropping it, for any reason, wakes the others.
pub(super) struct Lead {
    flights: Arc<Flights>,
    key: Arc<[u8]>,
}

impl Flights {
    /// The error is cancelled when the request that has the lead lets go of it.
    pub(super) fn lead(self: &Arc<Self>, key: &[u8]) -> Result<Lead, CancellationToken> {
        let mut flights = self.0.lock();
        if let Some(ended) = flights.get(key) {
            return Err(ended.clone());
        }
        let key = Arc::<[u8]>::from(key);
        flights.insert(key.clone(), CancellationToken::new());
        Ok(Lead {
            flights: self.clone(),
            key,
        })
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        let ended = self.flights.0.lock().remove(&self.key);
        ended.inspect(|it| it.cancel());
    }
}
