//! Socket activation and status notifications. Without systemd, all of it does nothing.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use sd_notify::NotifyState;

/// A listening socket that systemd has passed.
pub(super) struct Activated {
    pub(super) name: String,
    pub(super) socket: OwnedFd,
}

/// Call it once, before anything else has opened a descriptor.
pub(super) fn activated_sockets() -> io::Result<Vec<Activated>> {
    let passed = sd_notify::listen_fds_with_names()?.map(|(descriptor, name)| Activated {
        name,
        // SAFETY: systemd has handed this descriptor to this process, and nothing else uses it.
        socket: unsafe { OwnedFd::from_raw_fd(descriptor) },
    });
    Ok(passed.collect())
}

/// `sd_notify::notify` would take an abstract name, which starts with `@`, for a path.
fn send(states: &[NotifyState]) -> io::Result<()> {
    let Some(socket) = std::env::var_os("NOTIFY_SOCKET") else {
        return Ok(());
    };
    let address = match socket.as_encoded_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(socket)?,
    };
    let message: String = states.iter().map(|state| format!("{state}\n")).collect();
    UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &address)?;
    Ok(())
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = send(states) {
        tracing::warn!(%error, "Cannot notify systemd");
    }
}

pub(super) fn ready() {
    notify(&[NotifyState::Ready]);
}

pub(super) fn reloading() {
    let states: Vec<_> = [NotifyState::Reloading]
        .into_iter()
        .chain(NotifyState::monotonic_usec_now())
        .collect();
    notify(&states);
}

pub(super) fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Runs on the event loop, so it stops when that hangs.
pub(super) async fn feed_watchdog() {
    let Some(timeout) = sd_notify::watchdog_enabled() else {
        return;
    };
    loop {
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(timeout / 3).await;
    }
}
