//! Socket activation and status notifications. Without systemd, all of it does nothing.

use std::io;
use std::net::TcpListener;
use std::os::fd::FromRawFd;

use sd_notify::NotifyState;

/// Call it once, before anything else has opened a descriptor.
pub fn activated_listener() -> io::Result<Option<TcpListener>> {
    // SAFETY: systemd has handed this descriptor to this process, and nothing else uses it.
    Ok(sd_notify::listen_fds()?
        .next()
        .map(|fd| unsafe { TcpListener::from_raw_fd(fd) }))
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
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
