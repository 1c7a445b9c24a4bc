//! The clients of one server. Each sends one request after another.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use futures_util::future::join_all;
use test_support::Protocol;
use tokio::time::{sleep, timeout};

use crate::exchange::{Ending, Manner, Received, exchange};
use crate::link::{Dialer, Link};
use crate::order::{Order, Session};
use crate::settings::Settings;
use crate::stage::{HUNG, Mode};
use crate::tally::Tally;
use crate::verdict::{Verdict, judge};

const CLIENTS: usize = 10;

pub struct Traffic<'a> {
    pub mode: Mode,
    pub dialer: Dialer,
    pub settings: &'a Settings,
    pub tally: &'a Mutex<Tally>,
}

/// Stops the clients, at a panic too.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Traffic<'_> {
    /// Keeps the clients going during `meanwhile`, then lets them finish and disconnect.
    pub fn during(&self, mut rng: Rng, meanwhile: impl FnOnce()) {
        let stopped = &AtomicBool::new(false);
        let clients = async {
            let common = self.dialer.open(Protocol::Http2).await.unwrap();
            join_all((0..CLIENTS).map(|_| self.client(rng.fork(), common.share(), stopped))).await;
        };
        thread::scope(|scope| {
            let _stop = Stop(stopped);
            scope.spawn(move || clients_runtime().block_on(clients));
            meanwhile();
        });
    }

    async fn client(&self, mut rng: Rng, mut common: Link, stopped: &AtomicBool) {
        let (mut kept_alive, mut session) = (None, Session::new(&mut rng));
        while !stopped.load(Relaxed) {
            let order = Order::draw(
                &mut rng,
                self.mode,
                self.settings.largest_size(),
                &mut session,
            );
            let manner = Manner::draw(&mut rng, &order);
            let (way, start) = (rng.u8(..20), Instant::now());
            let talk = async {
                let mut link = match (way, kept_alive.take_if(|_| way < 10)) {
                    (11.., _) => return Ok(exchange(&mut common, &order, manner).await),
                    (10, _) => self.dialer.open(Protocol::Http2).await,
                    (1.., Some(link)) => Ok(link),
                    _ => self.dialer.open(Protocol::Http1).await,
                }
                .map_err(|error| format!("no connection: {error}"))?;
                let received = exchange(&mut link, &order, manner).await;
                if way < 10 && matches!(received.ending, Ending::Complete) {
                    kept_alive = Some(link);
                }
                Ok(received)
            };
            let outcome: Result<Received, String> =
                (timeout(HUNG, talk).await).unwrap_or_else(|_| Err("it hung".into()));
            let verdict = match &outcome {
                Ok(received) => judge(&order, received),
                Err(error) => Verdict::Wrong(error.clone()),
            };
            // Nobody knows what the session holds now. Drawn either way, to keep to the seed.
            let fresh = Session::new(&mut rng);
            if !matches!(verdict, Verdict::Right) {
                session = fresh;
            }
            let protocol = Protocol::OVER_TCP[usize::from(way >= 10)];
            let label = format!("{order} ({protocol:?}, {manner:?})");
            {
                let mut tally = self.tally.lock().unwrap();
                outcome.iter().for_each(|it| tally.note_traffic(manner, it));
                tally.note_verdict(&order, label, start, verdict);
            }
            drop((order, outcome));
            sleep(self.settings.pause.mul_f64(2.0 * rng.f64())).await;
        }
    }
}

fn clients_runtime() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build().unwrap()
}
