//! One connection after its handshake: starts a task for each stream, and closes it gracefully.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};

use tokio::sync::mpsc;
use tokio::task::coop;

use super::control::{self, ControlStream};
use super::fault::{Fault, NO_ERROR, REQUEST_REJECTED};
use super::{Service, request};
use crate::http::Peer;
use crate::listeners::activity::Activity;
use crate::telemetry::logging;

/// quinn keeps a few bytes of some reset streams for as long as their connection. After this many,
/// the client is asked to make a new one.
const MAX_RESETS: u32 = 1000;

/// The id of the last request stream that there can be.
const LAST_STREAM: u64 = (1 << 62) - 4;

pub(super) struct Session {
    pub(super) service: Arc<Service>,
    pub(super) quic: quinn::Connection,
    pub(super) peer: Peer,
    pub(super) activity: Activity,
    resets: AtomicU32,
    /// A bit for each kind of stream that the client may open only once.
    opened_kinds: AtomicU8,
}

impl Session {
    pub(super) fn new(
        service: Arc<Service>,
        quic: quinn::Connection,
        peer: Peer,
        activity: Activity,
    ) -> Arc<Self> {
        Arc::new(Self {
            service,
            quic,
            peer,
            activity,
            resets: 0.into(),
            opened_kinds: 0.into(),
        })
    }

    /// Returns when the connection has ended, or is ready to be closed.
    pub(super) async fn converse(self: &Arc<Self>) {
        let head_bytes = self.service.limits.head_bytes;
        let Some(mut control) = ControlStream::open(&self.quic, head_bytes).await else {
            return;
        };
        tokio::select! {
            biased;
            () = self.serve_requests(&mut control) => {}
            () = self.read_other_streams() => {}
        }
        // Before the control stream is dropped, whose end a client would take for an error.
        self.quic.close(NO_ERROR, b"");
    }

    async fn serve_requests(self: &Arc<Self>, control: &mut ControlStream) {
        // Each request holds a sender, so that the channel closes after the last.
        let (running, mut requests) = mpsc::channel::<()>(1);
        let mut first_refused = 0;
        let accepting = async {
            while let Ok((sending, receiving)) = self.quic.accept_bi().await {
                first_refused = u64::from(sending.id()) + 4;
                let (session, running) = (self.clone(), running.clone());
                tokio::spawn(async move {
                    request::serve(session, sending, receiving).await;
                    drop(running);
                });
                coop::consume_budget().await;
            }
        };
        let warning = async {
            // `Activity::close` wakes this task.
            let told = |_: &mut Context| match self.activity.should_close() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            };
            tokio::select! {
                () = poll_fn(told) => {}
                () = self.service.stop.cancelled() => self.activity.close(),
            }
            // As in HTTP/2, the first GOAWAY spares the requests that are on their way.
            control.go_away(&self.quic, LAST_STREAM).await;
        };
        tokio::select! {
            biased;
            () = accepting => return,
            () = warning => {}
        }
        drop(running);
        let finishing = async {
            control.go_away(&self.quic, first_refused).await;
            tokio::select! {
                _ = control.flush() => requests.recv().await,
                none = requests.recv() => none,
            }
        };
        tokio::select! {
            biased;
            () = self.refuse_requests() => {}
            _ = finishing => {}
        }
    }

    /// The client may send these again elsewhere.
    async fn refuse_requests(&self) {
        while let Ok((mut sending, mut receiving)) = self.quic.accept_bi().await {
            let _ = (
                sending.reset(REQUEST_REJECTED),
                receiving.stop(REQUEST_REJECTED),
            );
            coop::consume_budget().await;
        }
    }

    async fn read_other_streams(self: &Arc<Self>) {
        while let Ok(stream) = self.quic.accept_uni().await {
            let session = self.clone();
            tokio::spawn(async move {
                let is_new =
                    |kind| session.opened_kinds.fetch_or(1u8 << kind, Relaxed) >> kind & 1 == 0;
                if let Err(fault) = control::read(stream, is_new).await {
                    session.report(fault);
                }
            });
            coop::consume_budget().await;
        }
    }

    /// Logs a fault, and closes the connection if it calls for that.
    pub(super) fn report(&self, fault: Fault) {
        let cause = match fault {
            _ if self.quic.close_reason().is_some() => return,
            Fault::Gone => return,
            Fault::TooLarge => "its head is too large",
            Fault::Malformed(cause) => cause,
            Fault::Violation(code, cause) => {
                self.quic.close(code, cause.as_bytes());
                cause
            }
        };
        logging::malformed_request(Some(self.peer.address.ip()), cause);
    }

    pub(super) fn count_reset(&self) {
        if self.resets.fetch_add(1, Relaxed) == MAX_RESETS {
            self.activity.close();
        }
    }
}
