//! The clients of one server. Each sends one request after another.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use test_support::Protocol;

use crate::errand::errands;
use crate::exchange::{Ending, Manner, exchange};
use crate::link::Link;
use crate::order::{Order, Session};
use crate::traffic::{Traffic, in_time};
use crate::verdict::{Verdict, judge};

const CLIENTS: usize = 10;

/// The server closes a connection that is idle for 75 seconds, as during slow exchanges on others.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub async fn all(traffic: &Traffic<'_>, mut rng: Rng) -> Result<(), String> {
    let (protocols, host) = (traffic.stage.protocols(), traffic.stage.tenants[0].host);
    let mut common = Vec::new();
    for &protocol in &protocols[1..] {
        common.push(in_time("a handshake", traffic.dialer().open(protocol, host)).await??);
    }
    let shares = || common.iter().map(Link::share).collect();
    join_all((0..CLIENTS).map(|_| client(traffic, rng.fork(), shares()))).await;
    Ok(())
}

/// `common` has the connections that all clients share, for HTTP/2 and for any HTTP/3.
async fn client(traffic: &Traffic<'_>, mut rng: Rng, mut common: Vec<Link>) {
    let mut kept_alive: Option<(Link, Instant)> = None;
    let mut session = Session::new(&mut rng);
    let errands = errands(&traffic.stage.tenants, rng.fork());
    for errand in errands.take_while(|_| !traffic.is_over()) {
        let largest = traffic.settings.largest_size();
        let mut order = Order::draw(&mut rng, errand, traffic.stage.mode, largest, &mut session);
        let manner = Manner::draw(&mut rng, &order);
        let protocol = *rng.choice(traffic.stage.protocols()).unwrap();
        let (connects, start) = (rng.u8(..10) == 0, Instant::now());
        let talk = async {
            let is_http1 = protocol == Protocol::Http1;
            if !is_http1 && !connects {
                return Ok(exchange(&mut common[protocol as usize - 1], &order, manner).await);
            }
            let mut link = match kept_alive.take_if(|_| is_http1) {
                Some((link, used)) if !connects && used.elapsed() < LONGEST_IDLE => link,
                _ => traffic.dialer().open(protocol, order.tenant.host).await?,
            };
            let received = exchange(&mut link, &order, manner).await;
            if is_http1 && matches!(received.ending, Ending::Complete) {
                kept_alive = Some((link, start));
            }
            Ok(received)
        };
        let outcome = in_time("it", talk).await.flatten();
        let verdict = match &outcome {
            Ok(received) => judge(&mut order, received),
            Err(error) => Verdict::Wrong(error.clone()),
        };
        // Nobody knows what the session holds now. Drawn either way, to keep to the seed.
        let fresh = Session::new(&mut rng);
        match (&verdict, order.purges) {
            (Verdict::Right, Some((page, version))) => order.tenant.versions.enforce(page, version),
            (Verdict::Right, None) => {}
            _ => session = fresh,
        }
        let label = format!("{order} ({protocol:?}, {manner:?})");
        {
            let mut tally = traffic.tally();
            outcome.iter().for_each(|it| tally.note_traffic(manner, it));
            tally.note_verdict(&order, protocol, label, start, verdict);
        }
        drop((order, outcome));
        traffic.pause(&mut rng).await;
    }
}
