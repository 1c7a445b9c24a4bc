//! Tracks whose turn it is on a connection, so that one lazy timer enforces every timeout.
//!
//! No timer is set or moved for a request that arrives and leaves promptly.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::loose_targets::RequestLine;
use crate::http::STALL_TIMEOUT;

/// Longer than the 60 s of common load balancers, which must be the first to close.
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(75);

/// How long a closing connection waits for its client: to stop sending a refused request, whose
/// unread rest would reset the connection before the refusal is seen, or to act on a GOAWAY.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection this young or this recently used probably has a request on its way.
const SETTLE_TIME: Duration = Duration::from_secs(1);

/// After this long without a request, an HTTP/1 connection gives its buffers back. A busy one pays
/// with one look at its timer in that time.
const QUIET_TIME: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Timeout {
    Handshake,
    Head,
    Stall,
    Idle,
    /// The only one that does not end the connection.
    Quiet,
}

pub(super) struct ActivityState {
    pub(super) handshaking: bool,
    pub(super) multiplexed: bool,
    /// Since when a request head has been arriving. For the first, since the connection opened.
    pub(super) head_since: Option<Instant>,
    pub(super) request_line: RequestLine,
    pub(super) last_progress: Instant,
    /// When an HTTP/2 client last sent a request, or some of a body.
    pub(super) last_heard: Instant,
    pub(super) used: bool,
    pub(super) open_requests: usize,
    /// The open requests that wait for the server, not for the client.
    server_turns: usize,
    pub(super) write_blocked: bool,
    /// Whether the transport has yet to finish a flush, or has begun to shut down.
    pub(super) flushing: bool,
    /// Whether hyper has the connection, and has not been asked to give it back.
    pub(super) holds_buffers: bool,
    /// Whether a request was answered while some of its body may still be on its way.
    pub(super) may_be_sending: bool,
    /// Whether only the end of the connection marks the end of the response.
    pub(super) close_delimited: bool,
    pub(super) lingering_since: Option<Instant>,
    /// Whether a 101 has been answered, after which the connection is never idle.
    pub(super) upgraded: bool,
    closing_since: Option<Instant>,
    task: Option<Waker>,
}

impl ActivityState {
    fn is_between_requests(&self) -> bool {
        let stays = self.closing_since.is_none() && !self.upgraded;
        stays && self.open_requests == 0 && !self.write_blocked && self.head_since.is_none()
    }

    /// Whether hyper knows nothing that a fresh start on this connection would lack.
    fn may_rest(&self) -> bool {
        self.is_between_requests() && !self.flushing && !self.may_be_sending
    }
}

/// The flags spare each poll of the connection the lock.
struct SharedActivity {
    state: Mutex<ActivityState>,
    is_closing: AtomicBool,
    is_quiet: AtomicBool,
}

#[derive(Clone)]
pub(super) struct Activity(Arc<SharedActivity>);

impl Activity {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        let state = ActivityState {
            handshaking: false,
            multiplexed: false,
            head_since: Some(now),
            request_line: RequestLine::default(),
            last_progress: now,
            last_heard: now,
            used: false,
            open_requests: 0,
            server_turns: 0,
            write_blocked: false,
            flushing: false,
            holds_buffers: false,
            may_be_sending: false,
            close_delimited: false,
            lingering_since: None,
            upgraded: false,
            closing_since: None,
            task: None,
        };
        Self(Arc::new(SharedActivity {
            state: Mutex::new(state),
            is_closing: AtomicBool::new(false),
            is_quiet: AtomicBool::new(false),
        }))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, ActivityState> {
        self.0.state.lock()
    }

    /// Starts the time for the TLS handshake, or for the first request head.
    pub(super) fn begin_opening(&self, handshaking: bool) {
        let mut state = self.state();
        (state.handshaking, state.head_since) = (handshaking, Some(Instant::now()));
    }

    /// What the client will have failed to do, and when, if nothing changes.
    pub(super) fn deadline(
        &self,
        header_timeout: Duration,
        task: &Waker,
    ) -> Option<(Instant, Timeout)> {
        let mut state = self.state();
        state.task.get_or_insert_with(|| task.clone());
        let progress = state.last_progress;
        Some(
            match (state.lingering_since, state.closing_since, state.head_since) {
                (Some(since), ..) => (since + LINGER_TIMEOUT, Timeout::Idle),
                _ if state.server_turns > 0 => return None,
                _ if state.open_requests > 0 || state.write_blocked => {
                    (progress + STALL_TIMEOUT, Timeout::Stall)
                }
                (_, Some(since), _) if !state.used => (since + SETTLE_TIME, Timeout::Idle),
                (_, Some(since), _) => (since.max(progress) + LINGER_TIMEOUT, Timeout::Idle),
                (.., Some(since)) if state.handshaking => {
                    (since + header_timeout, Timeout::Handshake)
                }
                (.., Some(since)) => (since + header_timeout, Timeout::Head),
                _ if state.holds_buffers && state.may_rest() => {
                    (progress + QUIET_TIME, Timeout::Quiet)
                }
                _ => (progress + KEEP_ALIVE_TIMEOUT, Timeout::Idle),
            },
        )
    }

    /// `None` unless it could be closed now without costing a request.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let state = self.state();
        let settled = state.last_progress.elapsed() >= SETTLE_TIME;
        (settled && state.is_between_requests()).then_some(state.last_progress)
    }

    pub(super) fn note_heard(&self) {
        self.state().last_heard = Instant::now();
    }

    pub(super) fn ask_to_rest(&self) {
        self.state().holds_buffers = false;
        self.0.is_quiet.store(true, Relaxed);
    }

    /// Whether to take the connection out of hyper now. A request may have come since the asking.
    pub(super) fn should_rest(&self) -> bool {
        self.0.is_quiet.load(Relaxed) && {
            self.0.is_quiet.store(false, Relaxed);
            let mut state = self.state();
            state.holds_buffers = !state.may_rest() || state.last_progress.elapsed() < QUIET_TIME;
            !state.holds_buffers
        }
    }

    /// A waker would keep the memory of a task that has ended.
    pub(super) fn forget_task(&self) {
        self.state().task = None;
    }

    /// Has the connection close once its requests are answered.
    pub(super) fn close(&self) {
        let mut state = self.state();
        state.closing_since.get_or_insert_with(Instant::now);
        self.0.is_closing.store(true, Relaxed);
        state.task.iter().for_each(Waker::wake_by_ref);
    }

    /// hyper would close an HTTP/1 connection even with its first request half read.
    pub(super) fn should_close(&self) -> bool {
        self.0.is_closing.load(Relaxed) && {
            let state = self.state();
            state.used || state.multiplexed
        }
    }

    pub(super) fn begin_request<Body>(&self, request: &mut http::Request<Body>) -> OpenRequest {
        let mut state = self.state();
        std::mem::take(&mut state.request_line).restore(request);
        (state.head_since, state.used) = (None, true);
        state.open_requests += 1;
        state.server_turns += 1;
        OpenRequest {
            activity: self.clone(),
            server_has_it: true,
        }
    }
}

/// One open request.
pub(super) struct OpenRequest {
    activity: Activity,
    server_has_it: bool,
}

impl OpenRequest {
    pub(super) fn set(&mut self, server_has_it: bool) {
        if std::mem::replace(&mut self.server_has_it, server_has_it) != server_has_it {
            let mut state = self.activity.state();
            match server_has_it {
                true => state.server_turns += 1,
                false => state.server_turns -= 1,
            }
            state.last_progress = Instant::now();
        }
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.set(false);
        self.activity.state().open_requests -= 1;
    }
}
