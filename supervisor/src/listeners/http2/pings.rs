//! Finds out whether a silent client is still there.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use h2::{Ping, PingPong};
use tokio::time::{Instant, Sleep};

use crate::listeners::activity::Activity;

pub(super) struct Pings<'a> {
    line: PingPong,
    timer: Pin<&'a mut Sleep>,
    interval: Duration,
    timeout: Duration,
    awaits_answer: bool,
}

impl<'a> Pings<'a> {
    pub(super) fn new(
        line: PingPong,
        timer: Pin<&'a mut Sleep>,
        interval: Duration,
        timeout: Duration,
    ) -> Self {
        Self {
            line,
            timer,
            interval,
            timeout,
            awaits_answer: false,
        }
    }

    /// Ready when a PING has gone unanswered for too long.
    pub(super) fn poll_silence(&mut self, cx: &mut Context, activity: &Activity) -> Poll<()> {
        loop {
            // An error means that the connection has ended, which its owner is about to see.
            if self.awaits_answer && self.line.poll_pong(cx).is_ready() {
                self.awaits_answer = false;
                self.timer.as_mut().reset(Instant::now() + self.interval);
            }
            ready!(self.timer.as_mut().poll(cx));
            if self.awaits_answer {
                return Poll::Ready(());
            }
            let (now, mut next) = (Instant::now(), activity.state().last_heard + self.interval);
            if next <= now {
                _ = self.line.send_ping(Ping::opaque());
                (self.awaits_answer, next) = (true, now + self.timeout);
            }
            self.timer.as_mut().reset(next);
        }
    }
}
