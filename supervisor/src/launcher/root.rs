//! The launcher's own process. It has one thread, and ends with the supervisor.

use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;

use nix::sys::signal::SigSet;
use shm_proto::socket::Socket;

use super::grants::Grants;
use super::messages;

/// The hidden first argument that selects `main`.
pub const ARGUMENT: &str = "--launcher";

pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("oxphp: the launcher has failed: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> io::Result<()> {
    // A signal to every process named oxphp is meant for the supervisor.
    SigSet::all().thread_block()?;
    let supervisor = Socket::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut grants = Grants::read();
    messages::reply(&supervisor, Ok(None));
    while let Some((errand, mut descriptors)) = supervisor.receive()? {
        let replies = Socket::from(descriptors.pop().ok_or(io::ErrorKind::InvalidData)?);
        messages::reply(&replies, grants.perform(errand));
    }
    Ok(())
}
