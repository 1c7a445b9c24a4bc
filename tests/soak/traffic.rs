//! All that goes on at one server besides the kills: requests, conversations and edits.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::thread;

use fastrand::Rng;
use futures_util::future::{join, join_all};
use tokio::time::{sleep, timeout};

use crate::dialer::Dialer;
use crate::settings::Settings;
use crate::stage::{HUNG, Mode, Stage};
use crate::tally::Tally;
use crate::{client, editor, live};

pub struct Traffic<'a> {
    pub stage: &'a Stage,
    pub settings: &'a Settings,
    pub tally: &'a Mutex<Tally>,
    dialer: Dialer,
    is_over: &'a AtomicBool,
}

/// Stops the clients, at a panic too.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Keeps the clients going during `meanwhile`, then lets them finish and disconnect.
pub fn during(
    (stage, settings, tally): (&Stage, &Settings, &Mutex<Tally>),
    rng: Rng,
    meanwhile: impl FnOnce(),
) {
    let is_over = &AtomicBool::new(false);
    let clients = async move || {
        let traffic = Traffic {
            stage,
            settings,
            tally,
            dialer: Dialer::new(stage),
            is_over,
        };
        traffic.run(rng).await;
        traffic.dialer.hang_up().await;
    };
    thread::scope(|scope| {
        let _stop = Stop(is_over);
        scope.spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_all().build().unwrap().block_on(clients());
        });
        meanwhile();
    });
}

impl Traffic<'_> {
    async fn run(&self, mut rng: Rng) {
        let tenants = &self.stage.tenants;
        let edited = tenants.iter().filter(|_| self.stage.mode == Mode::Sites);
        let editors = join_all(edited.map(|it| editor::edit(self, it, rng.fork())));
        let topics = tenants.iter().map(|it| live::hold(self, it, rng.fork()));
        let topics = join_all(topics.map(|topic| self.noting_fault(topic)));
        let clients = join(topics, self.noting_fault(client::all(self, rng)));
        tokio::select! {
            _ = clients => {}
            _ = editors, if self.stage.mode == Mode::Sites => {}
        }
    }

    async fn noting_fault(&self, work: impl Future<Output = Result<(), String>>) {
        if let Err(fault) = work.await {
            self.tally().faults.push(fault);
        }
    }

    pub fn dialer(&self) -> &Dialer {
        &self.dialer
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap()
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// A client's rest between two requests.
    pub async fn pause(&self, rng: &mut Rng) {
        sleep(self.settings.pause.mul_f64(2.0 * rng.f64())).await;
    }
}

pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> Result<T, String> {
    (timeout(HUNG, work).await).map_err(|_| format!("{what} hung"))
}
