//! The launcher's own process. It has one thread, and ends with the supervisor.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, fork, setsid};
use shm_proto::socket::Socket;

use super::grants::Grants;
use super::messages::{self, Program};
use super::recipe::Recipe;
use crate::children::{self, ChildEvent, ChildSignal, Exit};

/// The hidden first argument that selects `main`.
pub const ARGUMENT: &str = "--launcher";

/// Those that have not been reaped, each with its socket until the supervisor closes that.
type Children = HashMap<Pid, Option<Socket>>;

pub fn main() -> ExitCode {
    let mut children = Children::new();
    let served = serve(&mut children);
    (children.into_keys()).for_each(|child| ChildSignal::Kill.deliver(child));
    if let Err(error) = &served {
        eprintln!("oxphp: the launcher has failed: {error:#}");
    }
    ExitCode::from(u8::from(served.is_err()))
}

fn serve(children: &mut Children) -> Result<()> {
    // A signal to every process named oxphp is meant for the supervisor.
    SigSet::all().thread_block()?;
    withhold_inherited_descriptors()?;
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    let exits = SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?;
    let supervisor = Socket::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (briefing, _) = supervisor.receive()?.context("the supervisor has gone")?;
    let mut grants = match Grants::new(briefing) {
        Ok(grants) => grants,
        Err(error) => {
            messages::reply(&supervisor, Err(error));
            return Ok(());
        }
    };
    messages::reply(&supervisor, Ok(None));
    loop {
        let sites = grants.open_sites.iter().map(|(socket, _)| socket);
        let sockets = sites.chain(children.values().flatten()).map(AsFd::as_fd);
        let ready = wait(
            [supervisor.as_fd(), exits.as_fd()]
                .into_iter()
                .chain(sockets),
        )?;
        let (for_sites, for_children) = ready[2..].split_at(grants.open_sites.len());
        pass_on_signals(children, for_children);
        let mut for_sites = for_sites.iter();
        (grants.open_sites).retain(|(socket, recipe)| {
            for_sites.next() != Some(&true) || start_next(socket, recipe, children)
        });
        while exits.read_signal()?.is_some() {}
        report_events(children);
        if ready[0] {
            let Some((errand, mut descriptors)) = supervisor.receive()? else {
                return Ok(());
            };
            let replies = Socket::from(descriptors.pop().context("an errand has no socket")?);
            replies.set_nonblocking()?;
            messages::reply(&replies, grants.perform(errand));
        }
    }
}

/// Whatever the server was started with must not reach a site.
fn withhold_inherited_descriptors() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        if let Some(number @ 3..) = (entry?.file_name().to_str()).and_then(|it| it.parse().ok()) {
            // SAFETY: it only sets a flag, and takes no pointer.
            unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// Says for each descriptor whether it has something to read, or has been closed.
fn wait<'a>(descriptors: impl Iterator<Item = BorrowedFd<'a>>) -> nix::Result<Vec<bool>> {
    let mut polled = Vec::from_iter(descriptors.map(|it| PollFd::new(it, PollFlags::POLLIN)));
    match poll(&mut polled, PollTimeout::NONE) {
        Ok(_) | Err(Errno::EINTR) => Ok(polled.iter().map(|it| it.any() != Some(false)).collect()),
        Err(error) => Err(error),
    }
}

/// `ready` is for the children that have a socket, in the map's order.
fn pass_on_signals(children: &mut Children, ready: &[bool]) {
    let watched = children.iter_mut().filter(|(_, socket)| socket.is_some());
    for ((&child, socket), _) in watched.zip(ready).filter(|(_, is_ready)| **is_ready) {
        match socket.as_ref().map(Socket::receive::<ChildSignal>) {
            Some(Ok(Some((signal, _)))) => signal.deliver(child),
            _ => {
                ChildSignal::Kill.deliver(child);
                *socket = None;
            }
        }
    }
}

fn report_events(children: &mut Children) {
    for (child, event) in children::events(|child| children.contains_key(&child)) {
        if let Some(Some(socket)) = children.get(&child) {
            let _ = socket.send(&event, &[]);
        }
        if let ChildEvent::Ended(_) = event {
            children.remove(&child);
        }
    }
}

/// Starts the program that a site's socket asks for. Returns whether to keep that socket.
fn start_next(site: &Socket, recipe: &Recipe, children: &mut Children) -> bool {
    let Ok(Some((program, descriptors))) = site.receive::<Program>() else {
        return false;
    };
    let Ok([input, output, errors, events]) = <[OwnedFd; 4]>::try_from(descriptors) else {
        return false;
    };
    let events = Socket::from(events);
    let fail = |error| {
        let exit = Exit::failure(format!("it could not be started: {error:#}"));
        let _ = events.send(&ChildEvent::Ended(exit), &[]);
    };
    if events.set_nonblocking().is_err() {
        return false;
    }
    // `Command::spawn` would wait for the child, which its user can stop before it has executed.
    // SAFETY: there is only one thread, so the child inherits no lock that is held.
    match unsafe { fork() } {
        Ok(ForkResult::Parent { child }) => _ = children.insert(child, Some(events)),
        Ok(ForkResult::Child) => {
            let Err(error) = become_program(recipe, &program, [input, output, errors]);
            fail(error);
            // SAFETY: it ends this copy of the process, and runs nothing more.
            unsafe { libc::_exit(1) }
        }
        Err(error) => fail(error.into()),
    }
    true
}

fn become_program(
    recipe: &Recipe,
    program: &Program,
    standard: [OwnedFd; 3],
) -> Result<std::convert::Infallible> {
    // It leaves the server's terminal, and the session within which SIGCONT needs no permission.
    setsid()?;
    (recipe.account.as_ref().context("it has no user")?).assume()?;
    SigSet::empty().thread_set_mask()?;
    Err(recipe.command(program, standard).exec().into())
}
