//! Serves one client connection, in HTTP/1 or HTTP/2.

use std::convert::Infallible;
use std::error::Error;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Either;
use http::Request;
use hyper::body::{Body, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::activity::{Activity, Timeout, WatchedBody, WatchedIo};
use crate::config::{Sizing, Variables};
use crate::http::{Handler, Peer};
use crate::php;

const MAX_HTTP1_HEAD: usize = 64 * 1024;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

pub(super) struct Protocols {
    http1: http1::Builder,
    http2: http2::Builder<TokioExecutor>,
    header_timeout: Duration,
}

impl Protocols {
    pub(super) fn new(variables: &Variables, sizing: &Sizing) -> Self {
        let mut http1 = http1::Builder::new();
        (http1.header_read_timeout(None))
            .max_header_size(MAX_HTTP1_HEAD)
            .title_case_headers(true);
        let mut http2 = http2::Builder::new(TokioExecutor::new());
        let streams = (variables.h2_max_concurrent_streams)
            .unwrap_or((sizing.max_workers as u32 * 4).max(32));
        let ping_interval =
            Some(variables.h2_keepalive_interval_secs).filter(|interval| !interval.is_zero());
        (http2.timer(TokioTimer::new()))
            .initial_connection_window_size(8 << 20)
            .initial_stream_window_size(4 << 20)
            .max_concurrent_streams(streams)
            .max_pending_accept_reset_streams(variables.h2_max_pending_reset)
            .max_header_list_size(variables.h2_max_header_list_bytes)
            .keep_alive_interval(ping_interval)
            .keep_alive_timeout(variables.h2_keepalive_timeout_secs);
        Self {
            http1,
            http2,
            header_timeout: variables.header_timeout_seconds,
        }
    }
}

/// What all connections share.
pub(super) struct Shared {
    pub(super) protocols: Protocols,
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) handler: Handler,
    pub(super) draining: CancellationToken,
}

struct Connection {
    shared: Arc<Shared>,
    peer: Peer,
    activity: Activity,
}

pub(super) async fn serve(shared: Arc<Shared>, stream: TcpStream, address: SocketAddr) {
    let Ok(local) = stream.local_addr() else {
        return;
    };
    let _ = stream.set_nodelay(true);
    let peer = Peer::new(address, local, shared.tls.is_some());
    let ended = match shared.tls.clone() {
        Some(acceptor) => Box::pin(speak_tls(shared, acceptor, stream, peer)).await,
        None => speak_http(shared, stream, peer).await,
    };
    let remote_ip = address.ip().to_canonical();
    match ended {
        Ok(()) | Err(Ending::Timeout(Timeout::Idle)) => {}
        Err(Ending::Failure(error)) => log_failure(&*error, remote_ip),
        Err(Ending::Timeout(Timeout::Handshake)) => {
            tracing::warn!(%remote_ip, "TLS handshake timed out, closing the connection");
        }
        Err(Ending::Timeout(Timeout::Head)) => {
            tracing::warn!(%remote_ip, "Request head timed out, closing the connection");
        }
        Err(Ending::Timeout(Timeout::Stall)) => {
            tracing::warn!(%remote_ip, "Client stopped taking its response, closing the connection");
        }
    }
}

enum Ending {
    Timeout(Timeout),
    Failure(Box<dyn Error + Send + Sync>),
}

impl<E: Error + Send + Sync + 'static> From<E> for Ending {
    fn from(error: E) -> Self {
        Self::Failure(error.into())
    }
}

/// Reads until it is clear whether the client opens with HTTP/2's preface.
async fn read_opening(io: &mut (impl AsyncRead + Unpin)) -> std::io::Result<Vec<u8>> {
    let mut opening = Vec::with_capacity(2048);
    while io.read_buf(&mut opening).await? > 0
        && HTTP2_PREFACE.starts_with(&opening)
        && opening != HTTP2_PREFACE
    {}
    Ok(opening)
}

impl Shared {
    /// Runs a step that comes before the first request. A drain has no need to wait for it.
    async fn open<T>(
        &self,
        step: impl Future<Output = std::io::Result<T>>,
        late: Timeout,
    ) -> Result<T, Ending> {
        let step = tokio::time::timeout(self.protocols.header_timeout, step);
        match self.draining.run_until_cancelled(step).await {
            Some(Ok(result)) => Ok(result?),
            Some(Err(_)) => Err(Ending::Timeout(late)),
            None => Err(Ending::Timeout(Timeout::Idle)),
        }
    }
}

async fn speak_tls(
    shared: Arc<Shared>,
    acceptor: TlsAcceptor,
    stream: TcpStream,
    peer: Peer,
) -> Result<(), Ending> {
    let stream = shared
        .open(acceptor.accept(stream), Timeout::Handshake)
        .await?;
    speak_http(shared, stream, peer).await
}

async fn speak_http<Io>(shared: Arc<Shared>, mut io: Io, peer: Peer) -> Result<(), Ending>
where
    Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let opened = Instant::now();
    let protocols = &shared.protocols;
    let opening = shared.open(read_opening(&mut io), Timeout::Head).await?;
    let is_http2 = opening.starts_with(HTTP2_PREFACE);
    let activity = Activity::new(opened, is_http2);
    let io = TokioIo::new(WatchedIo {
        io,
        unread: opening.into(),
        activity: activity.clone(),
    });
    let connection = Arc::new(Connection {
        shared: shared.clone(),
        peer,
        activity,
    });
    let service = service_fn(|request| connection.clone().respond(request));
    if is_http2 {
        let mut http = Box::pin(protocols.http2.serve_connection(io, service));
        connection
            .drive(http.as_mut(), http2::Connection::graceful_shutdown)
            .await
    } else {
        let mut http = Box::pin(protocols.http1.serve_connection(io, service));
        connection
            .drive(http.as_mut(), http1::Connection::graceful_shutdown)
            .await
    }
}

impl Connection {
    /// Runs the protocol until the connection ends or times out.
    async fn drive<Http>(
        &self,
        mut http: Pin<&mut Http>,
        shut_down: fn(Pin<&mut Http>),
    ) -> Result<(), Ending>
    where
        Http: Future<Output = hyper::Result<()>>,
    {
        // A token of its own, so that connections on different threads share no lock.
        let draining = self.shared.draining.child_token();
        let mut draining = pin!(draining.cancelled().fuse());
        let header_timeout = self.shared.protocols.header_timeout;
        let mut timer = pin!(tokio::time::sleep(header_timeout));
        poll_fn(|cx| {
            if draining.as_mut().poll(cx).is_ready() {
                shut_down(http.as_mut());
            }
            if let Poll::Ready(result) = http.as_mut().poll(cx) {
                return Poll::Ready(Ok(result?));
            }
            loop {
                let deadline = self.activity.deadline(header_timeout);
                if let Some((moment, _)) = deadline.filter(|(moment, _)| *moment < timer.deadline())
                {
                    timer.as_mut().reset(moment);
                }
                std::task::ready!(timer.as_mut().poll(cx));
                let now = Instant::now();
                match deadline {
                    Some((moment, timeout)) if moment <= now => {
                        return Poll::Ready(Err(Ending::Timeout(timeout)));
                    }
                    Some((moment, _)) => timer.as_mut().reset(moment),
                    // An HTTP/2 stream changes turns in a task of its own, without waking this one.
                    None => timer.as_mut().reset(now + crate::http::STALL_TIMEOUT),
                }
            }
        })
        .await
    }

    fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<http::Response<WatchedBody>, Infallible>> {
        let turn = self.activity.begin_request();
        let has_effects = php::has_effects(request.method());
        let has_body = !request.body().is_end_stream();
        let response = async move {
            let response = self.shared.handler.handle(request, &self.peer).await;
            let unread_body = has_body && !response.status().is_success();
            Ok(response.map(|body| turn.respond(body, unread_body)))
        };
        // hyper drops this future as soon as the client closes, even with the whole request read.
        match has_effects {
            true => Either::Left(
                tokio::spawn(response).map(|joined| joined.expect("handlers do not panic")),
            ),
            false => Either::Right(response),
        }
    }
}

/// What a client does, or has been answered for already, is no fault of the server's.
fn log_failure(error: &(dyn Error + 'static), remote_ip: IpAddr) {
    use std::io::ErrorKind::*;
    let mut causes = std::iter::successors(Some(error), |error| (*error).source());
    let expected = causes.any(|cause| {
        let by_hyper = (cause.downcast_ref::<hyper::Error>()).is_some_and(|error| {
            error.is_parse() || error.is_incomplete_message() || error.is_user()
        });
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
