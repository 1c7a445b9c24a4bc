//! Stops reading the socket while a connection is behind with its packets.
//!
//! quinn's endpoint hands packets to each connection's task through a queue without a bound, which
//! a client could fill faster than it is emptied. The kernel's buffer has a bound, so they wait there.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::time::Instant;

use futures_util::task::AtomicWaker;
use quinn::{AsyncTimer, AsyncUdpSocket, Runtime, TokioRuntime};
use tokio::task::coop;

type Driver = Pin<Box<dyn Future<Output = ()> + Send>>;

/// For one endpoint, whose own task is the first that it starts.
#[derive(Debug, Default)]
pub(super) struct PacedRuntime {
    has_endpoint: AtomicBool,
    laggards: Arc<Laggards>,
}

#[derive(Debug, Default)]
struct Laggards {
    /// How many connections are behind.
    connections: AtomicUsize,
    endpoint: AtomicWaker,
}

impl Runtime for PacedRuntime {
    fn spawn(&self, driver: Driver) {
        match self.has_endpoint.swap(true, SeqCst) {
            false => tokio::spawn(drive_endpoint(driver, self.laggards.clone())),
            true => tokio::spawn(drive_connection(driver, self.laggards.clone())),
        };
    }

    fn new_timer(&self, deadline: Instant) -> Pin<Box<dyn AsyncTimer>> {
        TokioRuntime.new_timer(deadline)
    }

    fn wrap_udp_socket(&self, socket: std::net::UdpSocket) -> io::Result<Arc<dyn AsyncUdpSocket>> {
        TokioRuntime.wrap_udp_socket(socket)
    }
}

fn drive_endpoint(mut driver: Driver, laggards: Arc<Laggards>) -> impl Future<Output = ()> {
    poll_fn(move |cx| {
        laggards.endpoint.register(cx.waker());
        match laggards.connections.load(SeqCst) {
            0 => driver.as_mut().poll(cx),
            _ => Poll::Pending,
        }
    })
}

fn drive_connection(mut driver: Driver, laggards: Arc<Laggards>) -> impl Future<Output = ()> {
    let mut was_behind = false;
    poll_fn(move |cx| {
        let result = driver.as_mut().poll(cx);
        // Each packet takes one of the 128 steps that tokio allows a task in a turn.
        let is_behind = result.is_pending() && !coop::has_budget_remaining();
        if is_behind {
            // Another turn must follow even if the last step has emptied the queue.
            cx.waker().wake_by_ref();
        }
        match (std::mem::replace(&mut was_behind, is_behind), is_behind) {
            (false, true) => _ = laggards.connections.fetch_add(1, SeqCst),
            (true, false) if laggards.connections.fetch_sub(1, SeqCst) == 1 => {
                laggards.endpoint.wake();
            }
            _ => {}
        }
        result
    })
}
