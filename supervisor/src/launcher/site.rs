//! Starting the processes of one site.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use shm_proto::socket::Socket;

use super::WorkerExecutable;
use super::messages::Program;
use super::output::{self, Stream};
use super::recipe::Recipe;
use crate::children::Child;
use crate::config::ProcessSettings;

/// Its calls do not wait for the launcher. A program that cannot start there ends at once.
#[derive(Clone)]
pub struct SiteLauncher {
    starter: Arc<Starter>,
    name: Arc<str>,
    /// Whether its prototypes write straight to the server's standard error.
    shares_output: bool,
}

enum Starter {
    ThisProcess(Box<Recipe>),
    Root(Socket),
}

impl SiteLauncher {
    /// For the async pool of a command-line script.
    pub fn for_script(executable: Arc<WorkerExecutable>) -> Self {
        Self::here(Recipe::plain(executable), false, "")
    }

    pub(super) fn here(recipe: Recipe, is_listed: bool, name: &str) -> Self {
        Self {
            starter: Arc::new(Starter::ThisProcess(recipe.into())),
            name: name.into(),
            shares_output: !is_listed,
        }
    }

    pub(super) fn through_root(socket: Socket, name: &str) -> Self {
        Self {
            starter: Arc::new(Starter::Root(socket)),
            name: name.into(),
            // With the server's descriptor, a site could forge or erase the log, or read a terminal.
            shares_output: false,
        }
    }

    pub fn start_prototype(&self, control: OwnedFd) -> io::Result<Child> {
        // Standard output is the server's log, which php://stdout must not break into.
        let errors = match self.shares_output {
            true => io::stderr().as_fd().try_clone_to_owned()?,
            false => output::into_log(&self.name, None, Stream::Errors)?,
        };
        self.start(&Program::Prototype, [control, errors.try_clone()?, errors])
    }

    pub fn start_script(&self, process: &ProcessSettings, directory: &Path) -> io::Result<Child> {
        let into_log = |stream| output::into_log(&self.name, Some(&process.command), stream);
        let input = File::open("/dev/null")?.into();
        let program = Program::Script {
            arguments: process.arguments.clone(),
            directory: directory.into(),
            site: format!("{}@{}", self.name, std::process::id()),
        };
        self.start(
            &program,
            [input, into_log(Stream::Output)?, into_log(Stream::Errors)?],
        )
    }

    fn start(&self, program: &Program, standard: [OwnedFd; 3]) -> io::Result<Child> {
        match &*self.starter {
            Starter::ThisProcess(recipe) => Child::spawn(&mut recipe.command(program, standard)),
            Starter::Root(site) => {
                let (events, theirs) = Socket::pair()?;
                site.send(
                    program,
                    &Vec::from_iter(standard.into_iter().chain([theirs])),
                )?;
                Child::of_launcher(events)
            }
        }
    }
}
