//! A process that stays root only to open the certificate and key again at a reload.
//!
//! The key can then be readable by root alone, out of reach of PHP, which runs as the server's user.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use shm_proto::socket::Socket;

use crate::children::Child;

/// The hidden first argument that selects `main`. The paths that it may open follow.
pub const ARGUMENT: &str = "--tls-reader";

pub struct Reader {
    socket: Socket,
    paths: [PathBuf; 2],
}

impl Reader {
    /// The child ends when the reader is dropped.
    pub fn start(paths: [PathBuf; 2]) -> io::Result<(Self, Child)> {
        let (socket, theirs) = Socket::pair()?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg(ARGUMENT)
            .args(&paths)
            .stdin(theirs)
            .stdout(Stdio::null());
        Ok((Self { socket, paths }, Child::spawn(&mut command)?))
    }

    /// Blocks.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.socket
            .send(&self.paths.iter().position(|known| known == path), &[])?;
        let (problem, mut files) = self
            .socket
            .receive::<String>()?
            .ok_or(io::ErrorKind::BrokenPipe)?;
        let mut content = Vec::new();
        File::from(files.pop().ok_or_else(|| io::Error::other(problem))?)
            .read_to_end(&mut content)?;
        Ok(content)
    }
}

pub fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(2).collect();
    let serve = || {
        let socket = Socket::from(io::stdin().as_fd().try_clone_to_owned()?);
        while let Some((index, _)) = socket.receive::<usize>()? {
            match paths
                .get(index)
                .ok_or(io::ErrorKind::NotFound.into())
                .and_then(File::open)
            {
                Ok(file) => socket.send(&"", &[file.into()])?,
                Err(error) => socket.send(&error.to_string(), &[])?,
            }
        }
        io::Result::Ok(())
    };
    ExitCode::from(u8::from(serve().is_err()))
}
