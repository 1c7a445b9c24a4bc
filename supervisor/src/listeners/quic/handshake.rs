//! Decides which handshakes to take up, and sees each connection through to its end.
//!
//! Anyone can send a packet in another's name. So a client gets a permit only once it has shown
//! that it receives at its address, by finishing the handshake or by echoing a Retry packet.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use quinn::ConnectionError::TimedOut;
use quinn::{Connection, Incoming};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::Service;
use super::fault::{EXCESSIVE_LOAD, NO_ERROR};
use super::session::Session;
use crate::http::Peer;
use crate::listeners::activity::Timeout;
use crate::listeners::permits::Permit;

/// How many handshakes with unproven addresses a socket has at a time. Others must prove theirs.
pub(super) const MAX_UNPROVEN: usize = 64;

/// How long quinn remembers a failed handshake: three times its first guess at a timeout.
const AFTERLIFE: Duration = Duration::from_secs(3);

/// What a handshake counts against.
enum Allowance {
    Proven(Permit),
    Unproven(OwnedSemaphorePermit),
}

pub(super) fn consider(service: &Arc<Service>, incoming: Incoming) {
    let allowance = if !incoming.remote_address_validated() {
        match service.unproven.clone().try_acquire_owned() {
            Ok(slot) => Allowance::Unproven(slot),
            Err(_) => return drop(incoming.retry()),
        }
    } else if let Some(permit) = service.listener.connections.admit() {
        Allowance::Proven(permit)
    } else {
        return incoming.refuse();
    };
    tokio::spawn(serve(service.clone(), incoming, allowance));
}

async fn serve(service: Arc<Service>, incoming: Incoming, allowance: Allowance) {
    // A client may move later. Its requests keep the address that it has proven.
    let address = incoming.remote_address();
    let remote_ip = address.ip().to_canonical();
    let handshake = timeout(service.limits.header_timeout, async { incoming.await });
    let quic = match Box::pin(handshake).await.unwrap_or(Err(TimedOut)) {
        Ok(quic) => quic,
        Err(error) => {
            tracing::debug!(%remote_ip, %error, "QUIC handshake failed");
            return match allowance {
                Allowance::Proven(_) if error == TimedOut => Timeout::Handshake.log(remote_ip),
                Allowance::Proven(_) => {}
                Allowance::Unproven(_slot) => tokio::time::sleep(AFTERLIFE).await,
            };
        }
    };
    let permit = match allowance {
        Allowance::Proven(permit) => Some(permit),
        Allowance::Unproven(_slot) => service.listener.connections.admit(),
    };
    match permit {
        Some(permit) => converse(service, quic, address, permit).await,
        None => quic.close(EXCESSIVE_LOAD, b"too many connections"),
    }
}

async fn converse(
    service: Arc<Service>,
    quic: Connection,
    address: SocketAddr,
    mut permit: Permit,
) {
    permit.wait_for_turn(&service.listener.pipeline).await;
    let mut local = service.socket.address;
    local.set_ip(quic.local_ip().unwrap_or(local.ip()));
    let peer = Peer::new(address, local, true, !permit.is_granted());
    let (activity, header_timeout) = (&permit.activity, service.limits.header_timeout);
    activity.begin_opening(false);
    activity.state().multiplexed = true;
    let session = Session::new(service, quic, peer, activity.clone());
    let mut conversation = pin!(session.converse());
    if let Err(timeout) = activity.time(header_timeout, conversation.as_mut()).await {
        timeout.log(session.peer.address.ip());
        session.quic.close(NO_ERROR, b"timed out");
    }
}
