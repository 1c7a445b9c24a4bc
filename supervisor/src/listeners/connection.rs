//! Serves one client connection, in HTTP/1 or HTTP/2.

use std::error::Error;
use std::future::poll_fn;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::activity::{Activity, OpenRequest};
use super::exchange::Exchange;
use super::http1::Http1;
use super::http2::Http2;
use super::permits::Permit;
use super::socket::Accepted;
use super::transport::Transport;
use super::upgraded::Handover;
use super::watched::WatchedIo;
use super::{Listener, Port, timing};
use crate::config::Config;
use crate::http::{EarlyHints, Peer, RequestBody, Successor};
use crate::telemetry::logging;
use crate::tls;

/// A client of a Unix socket has no address, and is on this machine.
const UNIX_PEER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

pub struct Protocols {
    http1: Http1,
    http2: Http2,
    header_timeout: Duration,
}

impl Protocols {
    pub fn new(config: &Config) -> Self {
        Self {
            http1: Http1::new(),
            http2: Http2::new(config),
            header_timeout: config.listener.header_timeout_seconds,
        }
    }
}

pub(super) struct Connection {
    listener: Arc<Listener>,
    port: Arc<Port>,
    peer: Peer,
    pub(super) activity: Activity,
    /// Set once a 101 has been answered.
    pub(super) successor: Mutex<Option<Successor>>,
}

pub(super) type Ending = Result<Option<Handover>, Box<dyn Error + Send + Sync>>;

pub fn spawn(port: &Arc<Port>, accepted: Accepted) {
    if let Some(permit) = port.listener.connections.admit() {
        tokio::spawn(serve(port.clone(), permit, accepted));
    }
}

async fn serve(port: Arc<Port>, mut permit: Permit, accepted: Accepted) {
    let listener = port.listener.clone();
    permit.wait_for_turn(&listener.pipeline).await;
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
    let header_timeout = connection.listener.protocols.header_timeout;
    match connection.activity.time(header_timeout, conversation).await {
        Ok(Ok(Some(handover))) => handover(permit),
        Ok(Ok(None)) => {}
        Ok(Err(error)) => log_failure(&*error, connection.peer.address.ip()),
        Err(timeout) => timeout.log(connection.peer.address.ip()),
    }
}

impl Connection {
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

    async fn speak_http(self: &Arc<Self>, io: impl Transport) -> Ending {
        let mut io = WatchedIo::new(io, self.activity.clone());
        // Reads until it is clear whether the client opens with HTTP/2's preface.
        while poll_fn(|cx| io.poll_read_ahead(cx)).await?
            && HTTP2_PREFACE.starts_with(io.unread())
            && io.unread() != HTTP2_PREFACE
        {}
        let protocols = &self.listener.protocols;
        if !io.unread().starts_with(HTTP2_PREFACE) {
            return protocols.http1.serve(self, io).await;
        }
        self.activity.state().multiplexed = true;
        match Box::pin(protocols.http2.serve(self, io)).await {
            Ok(()) => Ok(None),
            // It does not name this as its source.
            Err(error) if error.is_io() => error.into_io().map_or(Ok(None), |it| Err(it.into())),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn begin_request<Body>(&self, request: &mut http::Request<Body>) -> OpenRequest {
        let open_request = self.activity.begin_request(request);
        if self.peer.surplus || self.port.is_closed.load(Relaxed) {
            self.activity.close();
        }
        open_request
    }

    pub(super) fn exchange<'a>(
        &'a self,
        body: &'a mut dyn RequestBody,
        early_hints: Option<&'a dyn EarlyHints>,
    ) -> Exchange<'a> {
        Exchange {
            pipeline: &self.listener.pipeline,
            peer: &self.peer,
            body,
            early_hints,
        }
    }

    pub(super) fn log_timeout(&self, problem: &str) {
        timing::log_timeout(problem, self.peer.address.ip());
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
