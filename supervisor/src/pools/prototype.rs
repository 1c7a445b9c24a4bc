//! The supervisor's handle on a prototype process.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use shm_proto::control::{Boot, Command, Event};
use shm_proto::socket::Socket;
use tokio::io::unix::AsyncFd;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::children::Child;
use crate::launcher::SiteLauncher;

/// With who waits for the answer, and the permit to ask.
pub(super) type Question = (Command, oneshot::Sender<Option<u64>>, OwnedSemaphorePermit);

pub(super) struct Prototype {
    child: Child,
    socket: AsyncFd<Socket>,
    outbox: VecDeque<(Command, Vec<OwnedFd>)>,
    /// Who waits for the answer to a question, with the permit to ask it.
    asker: Option<(oneshot::Sender<Option<u64>>, OwnedSemaphorePermit)>,
}

impl Prototype {
    pub(super) fn launch(
        launcher: &SiteLauncher,
        boot: &Boot,
        handles: &[OwnedFd],
    ) -> io::Result<Self> {
        let (socket, theirs) = Socket::pair()?;
        socket.send(boot, handles)?;
        socket.set_nonblocking()?;
        Ok(Self {
            // SAFETY: the socket owns its descriptor, and never changes it.
            socket: unsafe { AsyncFd::register(socket) }?,
            child: launcher.start_prototype(theirs)?,
            outbox: VecDeque::new(),
            asker: None,
        })
    }

    /// The command leaves with the next `poll_flush`.
    pub(super) fn send(&mut self, command: Command, descriptors: Vec<OwnedFd>) {
        self.outbox.push_back((command, descriptors));
    }

    pub(super) fn ask(&mut self, (question, asker, permit): Question) {
        self.asker = Some((asker, permit));
        self.send(question, Vec::new());
    }

    pub(super) fn pass_on(&mut self, answer: Option<u64>) {
        if let Some((asker, _permit)) = self.asker.take() {
            let _ = asker.send(answer);
        }
    }

    pub(super) fn poll_stopped(&mut self, cx: &mut Context) -> bool {
        self.child.poll_stopped(cx)
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context) {
        while let Some((command, descriptors)) = self.outbox.front()
            && let Poll::Ready(Ok(mut ready)) = self.socket.poll_write_ready(cx)
        {
            // Any error but a full socket means that the prototype has gone, as `poll_event` finds.
            if (ready.try_io(|socket| socket.get_ref().send(command, descriptors))).is_ok() {
                self.outbox.pop_front();
            }
        }
    }

    /// `None` once the prototype has gone.
    pub(super) fn poll_event(&mut self, cx: &mut Context) -> Poll<Option<Event>> {
        loop {
            let Ok(mut ready) = ready!(self.socket.poll_read_ready(cx)) else {
                return Poll::Ready(None);
            };
            if let Ok(received) = ready.try_io(|socket| socket.get_ref().receive()) {
                return Poll::Ready(received.ok().flatten().map(|(event, _)| event));
            }
        }
    }

    /// Closes the socket, at which the prototype ends its workers and itself. Says how it ended.
    pub(super) fn dismiss(self) -> impl Future<Output = String> {
        let child = self.child;
        async move { child.finish().await }
    }
}
