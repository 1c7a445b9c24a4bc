//! The one timer of a connection, in any protocol.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::activity::{Activity, Timeout};
use crate::http::STALL_TIMEOUT;

impl Activity {
    /// Runs `work` until it ends, or the client has taken too long over something.
    pub(super) async fn time<T>(
        &self,
        header_timeout: Duration,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> Result<T, Timeout> {
        let mut timer = pin!(tokio::time::sleep(header_timeout));
        let mut armed = false;
        poll_fn(|cx| {
            if let Poll::Ready(result) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(result));
            }
            loop {
                let deadline = self.deadline(header_timeout, cx.waker());
                match deadline {
                    Some((moment, _)) if moment < timer.deadline() => timer.as_mut().reset(moment),
                    _ if armed && !timer.is_elapsed() => return Poll::Pending,
                    _ => {}
                }
                armed = true;
                ready!(pin!(tokio::task::unconstrained(timer.as_mut())).poll(cx));
                let now = Instant::now();
                armed = false;
                match deadline {
                    Some((moment, Timeout::Quiet)) if moment <= now => {
                        self.ask_to_rest();
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                    Some((moment, timeout)) if moment <= now => return Poll::Ready(Err(timeout)),
                    Some((moment, _)) => timer.as_mut().reset(moment),
                    // A stream changes turns in a task of its own, without waking this one.
                    None => timer.as_mut().reset(now + STALL_TIMEOUT),
                }
            }
        })
        .await
    }
}

impl Timeout {
    pub(super) fn log(self, remote_ip: IpAddr) {
        let problem = match self {
            Self::Idle | Self::Quiet => return,
            Self::Handshake => "TLS handshake timed out",
            Self::Head => "Request head timed out",
            Self::Stall => "Client stopped taking its response",
        };
        log_timeout(problem, remote_ip);
    }
}

pub(super) fn log_timeout(problem: &str, remote_ip: IpAddr) {
    tracing::warn!(%remote_ip, "{problem}, closing the connection");
}
