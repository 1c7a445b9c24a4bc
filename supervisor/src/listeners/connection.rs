//! Serves one client connection, in HTTP/1 or HTTP/2.

use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Either;
use http::{StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::activity::{Activity, OpenRequest, Timeout};
use super::exchange::Exchange;
use super::permits::Permit;
use super::socket::Accepted;
use super::upgraded::{Handover, handover};
use super::watched::{Transport, WatchedBody, WatchedIo};
use super::{Listener, Port, incoming};
use crate::config::Config;
use crate::http::{Body, Peer, Reason, STALL_TIMEOUT, Successor};
use crate::telemetry::logging;
use crate::{php, tls};

const MAX_HTTP1_HEAD: usize = 64 * 1024;

/// Clients open up to 100 streams before they have read our settings.
const MIN_DEFAULT_STREAMS: u32 = 128;

/// A client of a Unix socket has no address, and is on this machine.
const UNIX_PEER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

pub struct Protocols {
    http1: http1::Builder,
    http2: http2::Builder<TokioExecutor>,
    header_timeout: Duration,
}

impl Protocols {
    pub fn new(config: &Config) -> Self {
        let settings = &config.listener;
        let max_workers = config.sites.iter().map(|it| it.sizing.max_workers).max();
        let mut http1 = http1::Builder::new();
        (http1.header_read_timeout(None))
            .max_header_size(MAX_HTTP1_HEAD)
            .title_case_headers(true);
        let mut http2 = http2::Builder::new(TokioExecutor::new());
        let streams = (settings.h2_max_concurrent_streams)
            .unwrap_or((max_workers.unwrap_or(0) as u32 * 4).max(MIN_DEFAULT_STREAMS));
        let ping_interval =
            Some(settings.h2_keepalive_interval_secs).filter(|interval| !interval.is_zero());
        (http2.timer(TokioTimer::new()))
            .initial_connection_window_size(8 << 20)
            .initial_stream_window_size(4 << 20)
            .max_concurrent_streams(streams)
            .max_pending_accept_reset_streams(settings.h2_max_pending_reset)
            .max_header_list_size(settings.h2_max_header_list_bytes)
            .keep_alive_interval(ping_interval)
            .keep_alive_timeout(settings.h2_keepalive_timeout_secs);
        Self {
            http1,
            http2,
            header_timeout: settings.header_timeout_seconds,
        }
    }
}

struct Connection {
    listener: Arc<Listener>,
    port: Arc<Port>,
    peer: Peer,
    activity: Activity,
    /// Set once a 101 has been answered.
    successor: Mutex<Option<Successor>>,
}

type BoxedError = Box<dyn Error + Send + Sync>;
type Ending = Result<Option<Handover>, BoxedError>;
type HyperReply = io::Result<http::Response<WatchedBody>>;

pub fn spawn(port: &Arc<Port>, accepted: Accepted) {
    if let Some(permit) = port.listener.connections.admit() {
        tokio::spawn(serve(port.clone(), permit, accepted));
    }
}

async fn serve(port: Arc<Port>, mut permit: Permit, accepted: Accepted) {
    let listener = port.listener.clone();
    if !permit.is_granted() {
        let sites = listener.pipeline.sites.load_full();
        let patience = sites.pools().map(|pool| pool.wait_budget()).max();
        drop(sites);
        Box::pin(permit.wait_for_grant(patience.unwrap_or_default())).await;
    }
    let (address, local) = match &accepted {
        Accepted::Unix(_) => (UNIX_PEER, UNIX_PEER),
        Accepted::Tcp(stream, address) => {
            let Ok(local) = stream.local_addr() else {
                return;
            };
            let _ = stream.set_nodelay(true);
            (*address, local)
        }
    };
    let peer = Peer::new(
        address,
        local,
        port.is_tls.load(Relaxed),
        !permit.is_granted(),
    );
    let connection = Arc::new(Connection {
        listener,
        port,
        peer,
        activity: permit.activity.clone(),
        successor: Mutex::default(),
    });
    let conversation = pin!(connection.converse(accepted));
    let remote_ip = connection.peer.address.ip();
    let problem = match connection.time(conversation).await {
        Ok(Ok(Some(handover))) => return handover(permit),
        Ok(Ok(None)) | Err(Timeout::Idle) => return,
        Ok(Err(error)) => return log_failure(&*error, remote_ip),
        Err(Timeout::Handshake) => "TLS handshake timed out",
        Err(Timeout::Head) => "Request head timed out",
        Err(Timeout::Stall) => "Client stopped taking its response",
    };
    tracing::warn!(%remote_ip, "{problem}, closing the connection");
}

impl Connection {
    /// Runs `work` until it ends, or the client has taken too long over something.
    async fn time<T>(&self, mut work: Pin<&mut impl Future<Output = T>>) -> Result<T, Timeout> {
        let header_timeout = self.listener.protocols.header_timeout;
        let mut timer = pin!(tokio::time::sleep(header_timeout));
        let mut armed = false;
        poll_fn(|cx| {
            if let Poll::Ready(result) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(result));
            }
            loop {
                let deadline = self.activity.deadline(header_timeout, cx.waker());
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
                    Some((moment, timeout)) if moment <= now => return Poll::Ready(Err(timeout)),
                    Some((moment, _)) => timer.as_mut().reset(moment),
                    // An HTTP/2 stream changes turns in a task of its own, without waking this one.
                    None => timer.as_mut().reset(now + STALL_TIMEOUT),
                }
            }
        })
        .await
    }

    async fn converse(self: &Arc<Self>, accepted: Accepted) -> Ending {
        self.activity.begin_opening(self.peer.secure);
        let stream = match accepted {
            Accepted::Unix(stream) => return Box::pin(self.speak_http(stream)).await,
            Accepted::Tcp(stream, _) if !self.peer.secure => return self.speak_http(stream).await,
            Accepted::Tcp(stream, _) => stream,
        };
        let acceptor = &self.listener.pipeline.certificates.acceptor;
        Box::pin(async {
            let Some(stream) = tls::handshake(acceptor, stream).await? else {
                return Ok(None);
            };
            self.activity.begin_opening(false);
            self.speak_http(stream).await
        })
        .await
    }

    async fn speak_http(self: &Arc<Self>, mut io: impl Transport) -> Ending {
        // Reads until it is clear whether the client opens with HTTP/2's preface.
        let mut opening = Vec::with_capacity(2048);
        while io.read_buf(&mut opening).await? > 0
            && HTTP2_PREFACE.starts_with(&opening)
            && opening != HTTP2_PREFACE
        {}
        let is_http2 = opening.starts_with(HTTP2_PREFACE);
        self.activity.state().multiplexed = is_http2;
        let io = TokioIo::new(WatchedIo::new(io, opening.into(), self.activity.clone()));
        let (protocols, service) = (
            &self.listener.protocols,
            service_fn(|request| self.clone().respond(request)),
        );
        if is_http2 {
            let mut http = Box::pin(protocols.http2.serve_connection(io, service));
            (self.drive(http.as_mut(), http2::Connection::graceful_shutdown)).await?;
            return Ok(None);
        }
        let mut http = Box::new(protocols.http1.serve_connection(io, service));
        (self.drive(Pin::new(&mut *http), http1::Connection::graceful_shutdown)).await?;
        // A connection that is told to close may end before its 101 has been written.
        let is_written = !self.activity.state().write_blocked;
        let successor = self.successor.lock().take().filter(|_| is_written);
        Ok(successor.map(|successor| {
            let parts = http.into_parts();
            let (io, unread) = parts.io.into_inner().into_transport(&parts.read_buf);
            handover(successor, io, unread)
        }))
    }

    async fn drive<Http: Future>(
        &self,
        mut http: Pin<&mut Http>,
        shut_down: fn(Pin<&mut Http>),
    ) -> Http::Output {
        let mut open = true;
        poll_fn(|cx| {
            let result = http.as_mut().poll(cx);
            if open && result.is_pending() && self.activity.should_close() {
                open = false;
                shut_down(http.as_mut());
                return http.as_mut().poll(cx);
            }
            result
        })
        .await
    }

    fn respond(
        self: Arc<Self>,
        mut request: http::Request<Incoming>,
    ) -> impl Future<Output = HyperReply> {
        let open_request = self.activity.begin_request(&mut request);
        if self.peer.surplus || self.port.is_closed.load(Relaxed) {
            self.activity.close();
        }
        match php::has_effects(request.method()) {
            true => Either::Left(self.reply_detached(request, open_request)),
            false => {
                Either::Right(
                    async move { self.reply(request, open_request, |_| Poll::Pending).await },
                )
            }
        }
    }

    /// hyper drops a reply as soon as the client closes, even with the whole request read. In a
    /// task of its own, the request first reaches the pool.
    fn reply_detached(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        open_request: OpenRequest,
    ) -> impl Future<Output = HyperReply> {
        let (mut sender, receiver) = oneshot::channel();
        tokio::spawn(async move {
            let reply = self.reply(request, open_request, |cx| sender.poll_closed(cx));
            let reply = reply.await;
            let _ = sender.send(reply);
        });
        receiver.map(|reply| reply.map_err(io::Error::other)?)
    }

    async fn reply(
        &self,
        request: http::Request<Incoming>,
        mut open_request: OpenRequest,
        poll_gone: impl FnMut(&mut Context) -> Poll<()>,
    ) -> HyperReply {
        let (head, mut body) = request.into_parts();
        let (has_body, version) = (!body.is_end_stream(), head.version);
        let exchange = Exchange {
            pipeline: &self.listener.pipeline,
            peer: &self.peer,
            body: &mut body,
            early_hints: None,
        };
        let reply = exchange.reply(head, poll_gone).await;
        if version == Version::HTTP_2 && !body.is_end_stream() {
            tokio::spawn(incoming::discard(body));
        }
        let reply = reply.ok_or(io::ErrorKind::ConnectionAborted)?;
        let (mut response, observation) = (reply.response, reply.observation);
        if response.status() == StatusCode::SWITCHING_PROTOCOLS
            && let Body::Upgrade(successor) = std::mem::take(response.body_mut())
            && version <= Version::HTTP_11
        {
            self.activity.state().upgraded = true;
            *self.successor.lock() = Some(successor);
        }
        if let Some(Reason(text)) = response.extensions_mut().remove()
            && let Ok(phrase) = ReasonPhrase::try_from(text)
        {
            response.extensions_mut().insert(phrase);
        }
        open_request.set(false);
        if has_body && !reply.was_submitted {
            self.activity.state().may_be_sending = true;
        }
        if version == Version::HTTP_10 && response.body().known_len().is_none() {
            self.activity.state().close_delimited = true;
        }
        Ok(response.map(|body| WatchedBody {
            body,
            open_request,
            observation,
        }))
    }
}

/// What a client does, or has been answered for already, is no fault of the server's.
fn log_failure(error: &(dyn Error + 'static), remote_ip: IpAddr) {
    use std::io::ErrorKind::*;
    if (error.downcast_ref::<hyper::Error>()).is_some_and(hyper::Error::is_parse) {
        return logging::malformed_request(Some(remote_ip), &error.to_string());
    }
    let mut causes = std::iter::successors(Some(error), |error| (*error).source());
    let expected = causes.any(|cause| {
        let by_hyper = (cause.downcast_ref::<hyper::Error>())
            .is_some_and(|error| error.is_incomplete_message() || error.is_user());
        let kind = cause
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind);
        by_hyper
            || matches!(
                kind,
                Some(
                    BrokenPipe
                        | ConnectionReset
                        | ConnectionAborted
                        | NotConnected
                        | UnexpectedEof
                        | Interrupted
                )
            )
    });
    match expected {
        true => tracing::debug!(%remote_ip, error, "Connection closed early"),
        false => tracing::error!(%remote_ip, error, "Connection failed"),
    }
}
