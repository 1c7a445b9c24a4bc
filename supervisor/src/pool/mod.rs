//! The worker processes, and the way that requests take to them and back.

mod dispatcher;
mod flights;
mod notices;
mod prototype;

use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use shm_proto::control::{Boot, EngineInfo};
use shm_proto::queue::Publisher;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::config::Config;
use crate::worker_executable::WorkerExecutable;
use dispatcher::Dispatcher;
pub use flights::{Delivery, Failure, Submission};
use flights::{FlightId, Flights, Opening};
use prototype::Launcher;

pub struct Pool {
    flights: Mutex<Flights>,
    dispatcher: AtomicWaker,
}

/// Keeps the workers running.
pub struct Keeper {
    stop: oneshot::Sender<()>,
    dispatcher: JoinHandle<()>,
}

impl Pool {
    /// Returns once every worker is ready.
    pub async fn start(
        config: &Config,
        executable: WorkerExecutable,
    ) -> Result<(Arc<Self>, Keeper, EngineInfo)> {
        // A request keeps its slot while it runs.
        let slots = config.sizing.queue_capacity + config.sizing.max_workers;
        let (queue, handles) =
            Publisher::create(slots).context("cannot create the request queue")?;
        let boot = Boot {
            queue_slots: slots,
            document_root: config.site.router.document_root().into(),
            superglobals: config.variables.superglobals_enabled,
            response_buffer_bytes: config.variables.response_buffer_bytes,
        };
        let pool = Arc::new(Self {
            flights: Mutex::new(Flights::new(queue, slots)),
            dispatcher: AtomicWaker::new(),
        });
        let launcher = Launcher::new(executable, boot, handles);
        let (dispatcher, engine) = Dispatcher::start(pool.clone(), launcher, config).await?;
        let (stop, stopped) = oneshot::channel();
        let dispatcher = tokio::spawn(dispatcher.run(stopped));
        Ok((pool, Keeper { stop, dispatcher }, engine))
    }

    pub fn submit(self: &Arc<Self>, request: Submission) -> Call {
        let (sender, opening) = oneshot::channel();
        let id = self.flights.lock().submit(request, sender);
        // The dispatcher runs after the tasks that are ready now, so one wake-up serves them all.
        self.dispatcher.wake();
        Call {
            pool: self.clone(),
            id,
            source: Source::Opening(opening),
        }
    }

    /// Whether no script is running or waiting to.
    pub fn is_idle(&self) -> bool {
        self.flights.lock().is_empty()
    }
}

impl Keeper {
    /// Ends every PHP process, and waits until they have gone.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.dispatcher.await;
    }
}

enum Source {
    Opening(oneshot::Receiver<Opening>),
    Rest(mpsc::UnboundedReceiver<Delivery>),
    Ended,
}

/// The receiving end of one request. Dropping it early means that the client has gone.
pub struct Call {
    pool: Arc<Pool>,
    id: FlightId,
    source: Source,
}

impl Call {
    /// Safe to cancel.
    pub async fn next(&mut self) -> Delivery {
        let lost = || Err(Failure::WorkerLost);
        match &mut self.source {
            Source::Opening(opening) => {
                let (delivery, rest) = opening.await.unwrap_or_else(|_| (lost(), None));
                self.source = rest.map_or(Source::Ended, Source::Rest);
                delivery
            }
            Source::Rest(rest) => {
                let delivery = rest.recv().await.unwrap_or_else(lost);
                if rest.is_closed() && rest.is_empty() {
                    self.source = Source::Ended;
                }
                delivery
            }
            Source::Ended => lost(),
        }
    }

    /// Lets the script send more, now that a chunk of `len` bytes has been put somewhere.
    pub fn grant(&self, len: usize) {
        (self.pool.flights.lock()).grant(self.id, shm_proto::frame::cost(len));
    }

    /// Drops the remaining output of a script whose client has all that it needs.
    pub fn discard(mut self) {
        self.abandon(false);
    }

    fn abandon(&mut self, client_gone: bool) {
        if !matches!(self.source, Source::Ended) {
            self.source = Source::Ended;
            self.pool.flights.lock().abandon(self.id, client_gone);
            // A withdrawn request's slot can go to one that waits.
            self.pool.dispatcher.wake();
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.abandon(true);
    }
}
