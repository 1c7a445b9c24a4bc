//! `MAX_CONNECTIONS`, and what becomes of a connection that arrives beyond it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::activity::Activity;
use crate::pipeline::Pipeline;
use crate::telemetry::metrics::Metrics;

/// How many connections may wait for a permit, or be told that there is none. Others are closed.
const RESERVE: usize = 256;

/// A stall this soon after a reported one is logged only if it outlasts the pause.
const REPORT_PAUSE: Duration = Duration::from_secs(5);

/// Looking for idle connections visits all of them.
const SWEEP_PAUSE: Duration = Duration::from_millis(100);
/// How long a connection that was told to make room may take over it, before another is told too.
const CLOSING_TIME: Duration = Duration::from_millis(500);

struct Stall {
    /// Notified when a permit frees.
    current: Option<Arc<Notify>>,
    next_report: Instant,
}

/// The connections that were idle at the last sweep, the longest idle last.
struct Idle {
    connections: Vec<(Instant, usize)>,
    next_sweep: Instant,
}

pub struct Connections {
    limit: usize,
    metrics: &'static Metrics,
    permits: Arc<Semaphore>,
    reserve: Arc<Semaphore>,
    open: Mutex<Slab<Activity>>,
    stall: Mutex<Stall>,
    /// Locked before `open`.
    idle: Mutex<Idle>,
}

/// Held by each open connection. Until it is granted, the connection is in the reserve.
pub(super) struct Permit {
    connections: Arc<Connections>,
    key: usize,
    pub(super) activity: Activity,
    permit: OwnedSemaphorePermit,
}

impl Connections {
    pub fn new(limit: usize, metrics: &'static Metrics) -> Arc<Self> {
        let now = Instant::now();
        Arc::new(Self {
            limit,
            metrics,
            permits: Arc::new(Semaphore::new(limit)),
            reserve: Arc::new(Semaphore::new(RESERVE)),
            open: Mutex::default(),
            stall: Mutex::new(Stall {
                current: None,
                next_report: now,
            }),
            idle: Mutex::new(Idle {
                connections: Vec::new(),
                next_sweep: now,
            }),
        })
    }

    pub fn len(&self) -> usize {
        self.open.lock().len()
    }

    /// `None` if even the reserve is taken.
    pub(super) fn admit(self: &Arc<Self>) -> Option<Permit> {
        let permit = self.permits.clone().try_acquire_owned().or_else(|_| {
            self.note_stall();
            self.reserve.clone().try_acquire_owned()
        });
        let (permit, activity) = (permit.ok()?, Activity::new());
        self.metrics.active_connections.inc();
        let key = self.open.lock().insert(activity.clone());
        Some(Permit {
            connections: self.clone(),
            key,
            activity,
            permit,
        })
    }

    /// Has every connection close once its requests are answered.
    pub fn close_all(&self) {
        self.open
            .lock()
            .iter()
            .for_each(|(_, activity)| activity.close());
    }

    fn note_stall(self: &Arc<Self>) {
        self.metrics.accept_stalls_total.inc();
        let mut stall = self.stall.lock();
        if stall.current.is_none() {
            self.metrics.accept_stalled.set(1);
            let ended = stall.current.insert(Arc::default()).clone();
            tokio::spawn(self.clone().report_stall(ended, stall.next_report));
        }
    }

    /// Closes the connection that has been idle for longest. Returns false if none is idle.
    fn make_room(&self) -> bool {
        let (mut idle, open) = (self.idle.lock(), self.open.lock());
        loop {
            while let Some((since, key)) = idle.connections.pop() {
                if let Some(activity) = open.get(key).filter(|it| it.idle_since() == Some(since)) {
                    activity.close();
                    return true;
                }
            }
            if Instant::now() < idle.next_sweep {
                return false;
            }
            let found = (open.iter()).filter_map(|(key, it)| Some((it.idle_since()?, key)));
            idle.connections.extend(found);
            idle.connections.sort_unstable_by(|a, b| b.cmp(a));
            idle.next_sweep = Instant::now() + SWEEP_PAUSE;
        }
    }

    /// Leaves a burst of new connections in the kernel's backlog while idle ones make room for it.
    pub async fn keep_pace(&self) {
        if self.reserve.available_permits() == 0 {
            // Those in the reserve may not have had their first look.
            tokio::task::yield_now().await;
            if !self.idle.lock().connections.is_empty() {
                let _ = timeout(CLOSING_TIME, self.reserve.acquire()).await;
            }
        }
    }

    async fn report_stall(self: Arc<Self>, ended: Arc<Notify>, not_before: Instant) {
        let began = Instant::now();
        if not_before > began && timeout_at(not_before, ended.notified()).await.is_ok() {
            return;
        }
        self.stall.lock().next_report = Instant::now() + REPORT_PAUSE;
        let max_connections = self.limit;
        tracing::warn!(
            max_connections,
            "MAX_CONNECTIONS ({max_connections}) reached, new connections are stalled"
        );
        ended.notified().await;
        tracing::info!(
            duration_ms = began.elapsed().as_millis() as u64,
            "Accept stall ended"
        );
    }
}

impl Permit {
    pub(super) fn is_granted(&self) -> bool {
        Arc::ptr_eq(self.permit.semaphore(), &self.connections.permits)
    }

    /// Waits in the reserve for as long as a request would wait for a worker.
    pub(super) async fn wait_for_turn(&mut self, pipeline: &Pipeline) {
        if !self.is_granted() {
            let patience = (pipeline.sites.load().pools().map(|it| it.wait_budget())).max();
            Box::pin(self.wait_for_grant(patience.unwrap_or_default())).await;
        }
    }

    /// Leaves the reserve, if another connection closes in time or can be closed.
    async fn wait_for_grant(&mut self, patience: Duration) {
        let deadline = Instant::now() + patience;
        let mut permit = pin!(self.connections.permits.clone().acquire_owned());
        loop {
            let pause = match self.connections.make_room() {
                true => CLOSING_TIME,
                false if Instant::now() < deadline => SWEEP_PAUSE,
                false => return,
            };
            if let Ok(Ok(permit)) = timeout(pause, permit.as_mut()).await {
                self.permit = permit;
                return;
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.connections.metrics.active_connections.dec();
        self.connections.open.lock().remove(self.key);
        let mut stall = self.connections.stall.lock();
        if let Some(ended) = stall.current.take_if(|_| self.is_granted()) {
            self.connections.metrics.accept_stalled.set(0);
            ended.notify_one();
        }
    }
}
