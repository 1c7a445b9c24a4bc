//! HTTP/3. quinn does QUIC, and the thin layer of frames and field sections above it is here.

mod backpressure;
mod control;
mod fault;
mod frames;
mod handshake;
mod head;
mod limits;
mod qpack;
mod receiving;
mod request;
mod sending;
mod session;
mod static_table;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use parking_lot::Mutex;
use quinn::{Endpoint, EndpointConfig};
use socket2::SockRef;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, coop};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Listener;
use crate::config::Config;
use backpressure::PacedRuntime;
use limits::Limits;

/// All connections share the socket's buffers. The kernel grants up to its `rmem_max` and `wmem_max`.
const SOCKET_BUFFER: usize = 4 << 20;

/// A UDP socket. It stays open until its last connection has ended.
pub struct QuicSocket {
    pub address: SocketAddr,
    endpoint: Endpoint,
    accepting: Mutex<Option<AbortHandle>>,
}

/// What a socket's connections share.
struct Service {
    socket: Arc<QuicSocket>,
    listener: Arc<Listener>,
    limits: Limits,
    unproven: Arc<Semaphore>,
    /// Has them close once their requests are answered.
    stop: CancellationToken,
}

impl QuicSocket {
    /// It takes no connection until it is told to serve.
    pub fn new(socket: UdpSocket) -> io::Result<Arc<Self>> {
        SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER)?;
        SockRef::from(&socket).set_send_buffer_size(SOCKET_BUFFER)?;
        let runtime = Arc::<PacedRuntime>::default();
        Ok(Arc::new(Self {
            address: socket.local_addr()?,
            endpoint: Endpoint::new(EndpointConfig::default(), None, socket, runtime)?,
            accepting: Mutex::default(),
        }))
    }

    /// Takes connections until the guard is dropped, which also sends them GOAWAY.
    pub fn serve(self: &Arc<Self>, config: &Config, listener: &Arc<Listener>) -> DropGuard {
        let tls = listener.pipeline.certificates.for_quic.clone();
        (self.endpoint).set_server_config(Some(limits::server_config(config, tls)));
        let stop = CancellationToken::new();
        let task = tokio::spawn(accept(Arc::new(Service {
            socket: self.clone(),
            listener: listener.clone(),
            limits: Limits::new(config),
            unproven: Semaphore::new(handshake::MAX_UNPROVEN).into(),
            stop: stop.clone(),
        })));
        // A reload may bring an address back while its earlier connections are still closing.
        let refusing = self.accepting.lock().replace(task.abort_handle());
        refusing.inspect(AbortHandle::abort);
        stop.drop_guard()
    }
}

async fn accept(service: Arc<Service>) {
    let endpoint = &service.socket.endpoint;
    let accepting = async {
        while let Some(incoming) = endpoint.accept().await {
            let is_full = endpoint.open_connections() >= service.limits.connections;
            match is_full || service.stop.is_cancelled() {
                true => incoming.refuse(),
                false => handshake::consider(&service, incoming),
            }
            coop::consume_budget().await;
        }
    };
    let closed = async {
        service.stop.cancelled().await;
        endpoint.wait_idle().await;
    };
    tokio::select! {
        () = accepting => {}
        () = closed => {}
    }
}
