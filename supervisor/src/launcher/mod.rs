//! The launcher: the one process that keeps root, and the supervisor's handle on it.
//!
//! It starts each site's processes as that site's user, and opens keys, ports and the certificate
//! store. What it may do, it learns from the configuration itself (`grants.rs`), so a supervisor
//! that has been taken over cannot ask for more.

mod confinement;
mod executable;
mod grants;
mod messages;
mod output;
mod ports;
mod recipe;
mod root;
mod site;
mod state;
mod users;
mod writers;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::getpid;
use parking_lot::Mutex;
use shm_proto::socket::Socket;

use crate::children::Child;
use crate::config::{Address, Config, Executor, Report, SiteConfig};
use crate::disk::{self, links};
use crate::privileges::Privileges;
pub use executable::WorkerExecutable;
use messages::{Briefing, Errand, ErrandResult};
use recipe::Recipes;
pub use root::{ARGUMENT, main};
pub use site::SiteLauncher;
pub use users::user_of;

/// For a certificate or a key, which may lie where a site can change it.
const MAX_KEY: u64 = 1 << 20;

/// Without a process that keeps root, it does the same things in this one. Its calls block.
#[derive(Clone, Default)]
pub struct Launcher(Arc<Shared>);

#[derive(Default)]
struct Shared {
    root: Option<RootProcess>,
    privileges: Privileges,
    file: Option<PathBuf>,
    state_dir: PathBuf,
    /// There is a certificate store, and it belongs to the user that PHP runs as.
    confines_php: bool,
    /// Absent if the sites' processes are root's to start.
    recipes: Option<Mutex<Recipes>>,
}

struct RootProcess {
    socket: Socket,
    child: Child,
    is_dismissed: AtomicBool,
}

/// Finds what would keep a site's processes from starting, without starting or making anything.
pub fn check(config: &Config, privileges: &Privileges, report: &mut Report) {
    users::check(config, privileges, report);
    if shares_store_with_php(config, privileges) {
        report
            .warnings
            .extend(confinement::warning(&config.server.state_dir));
    }
    let mut seen = HashSet::new();
    for site in config.sites.iter().map(|site| &site.settings) {
        if let Some(version) = site.php.as_ref().filter(|&it| seen.insert(it))
            && let Err(error) = WorkerExecutable::open(Some(version))
        {
            (report.errors).push(site.written.line_of("php").say(format!("{error:#}")));
        }
    }
}

fn shares_store_with_php(config: &Config, privileges: &Privileges) -> bool {
    config.server.acme.acme_email.is_some() && !privileges.will_drop()
}

impl Launcher {
    /// Call it just before root is given up, and `stop` once every site's processes have ended.
    pub fn start(config: &Config, privileges: &Privileges) -> Result<Self> {
        let has_keys = config.server.acme.acme_email.is_some()
            || (config.sites.iter()).any(|site| site.settings.certificate.tls_key.is_some());
        let needs_root = privileges.separates_sites() || (privileges.will_drop() && has_keys);
        let root = needs_root.then(|| RootProcess::start(config, privileges));
        let mut recipes = Recipes::new(&config.server.state_dir)?;
        if (config.sites.iter()).any(|it| it.settings.pool.executor == Executor::Sapi) {
            // Its directory may be closed to the user that this process is about to become.
            recipes.executable(config.sites[0].settings.php.as_deref())?;
        }
        let launcher = Self(Arc::new(Shared {
            root: root.transpose().context("Cannot start the launcher")?,
            confines_php: shares_store_with_php(config, privileges),
            privileges: privileges.clone(),
            file: config.file.clone(),
            state_dir: config.server.state_dir.clone(),
            recipes: (!privileges.separates_sites()).then(|| recipes.into()),
        }));
        if privileges.separates_sites() {
            tokio::spawn(launcher.clone().stop_server_if_lost());
        }
        Ok(launcher)
    }

    /// The sites' processes die with it, and only a new server can have root again.
    async fn stop_server_if_lost(self) {
        if let Some(root) = &self.0.root {
            root.child.ended().await;
            if !root.is_dismissed.swap(true, Relaxed) {
                let _ = kill(getpid(), Signal::SIGTERM);
            }
        }
    }

    /// Fails if the server has had to stop for want of the launcher.
    pub async fn stop(&self) -> Result<()> {
        let Some(root) = &self.0.root else {
            return Ok(());
        };
        let was_lost = root.is_dismissed.swap(true, Relaxed);
        let _ = shutdown(root.socket.as_raw_fd(), Shutdown::Both);
        let ending = root.child.finish().await;
        ensure!(!was_lost, "The launcher has died ({ending})");
        Ok(())
    }

    /// The configuration file as it is now. Other calls then go by that, unless it has errors.
    pub fn reread(&self) -> io::Result<Vec<u8>> {
        match self.ask(Errand::Reread) {
            Some(answer) => read(required(answer)?),
            None => std::fs::read(self.0.file.as_ref().ok_or(io::ErrorKind::NotFound)?),
        }
    }

    /// Repeats the checks of the start for the users of a configuration that has been read again.
    pub fn check_users(&self, config: &Config, report: &mut Report) {
        if self.0.privileges.separates_sites() {
            users::check(config, &self.0.privileges, report);
        }
    }

    /// A non-blocking socket that listens on one of the configuration's addresses.
    pub fn bind(&self, address: &Address, is_ipv6_only: bool) -> io::Result<OwnedFd> {
        let errand = Errand::Bind {
            address: address.to_string(),
            is_ipv6_only,
        };
        (self.ask(errand)).map_or_else(|| ports::bind(address, is_ipv6_only), required)
    }

    /// The same for UDP, on one of its TLS addresses.
    pub fn bind_udp(&self, address: SocketAddr, is_ipv6_only: bool) -> io::Result<OwnedFd> {
        let errand = Errand::BindUdp {
            address,
            is_ipv6_only,
        };
        (self.ask(errand)).map_or_else(|| ports::bind_udp(address, is_ipv6_only), required)
    }

    /// Reads a certificate or a key that the configuration names.
    pub fn read_key(&self, path: &Path) -> io::Result<Vec<u8>> {
        match self.ask(Errand::OpenKey(path.into())) {
            Some(answer) => disk::read_within(required(answer)?.into(), MAX_KEY),
            // At the start, this process is still root.
            None if links::sites_are_separate() => disk::read_small(path, MAX_KEY),
            None => std::fs::read(path),
        }
    }

    /// Whether the server was started in a way that provides for a certificate store.
    pub fn guards_store(&self) -> bool {
        self.0.root.is_some() || self.0.confines_php
    }

    /// `None` if the certificate store has no such entry.
    pub fn read_state(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let answer = self.ask(Errand::OpenState(name.into()));
        let file = answer.unwrap_or_else(|| state::open_entry(&self.0.state_dir, name))?;
        file.map(read).transpose()
    }

    /// After a crash at any point, the entry has either its old content or the new.
    pub fn write_state(&self, name: &str, content: &[u8]) -> io::Result<()> {
        state::check_length(content)?;
        let errand = Errand::WriteState {
            name: name.into(),
            hex: hex::encode(content),
        };
        match self.ask(errand) {
            Some(answer) => answer.map(drop),
            None => state::write_entry(&self.0.state_dir, name, content),
        }
    }

    /// What starts the site's processes. It keeps the site's settings of now, whatever is read later.
    pub fn site(&self, config: &Config, site: &SiteConfig) -> Result<SiteLauncher> {
        let name = site.settings.name();
        let Some(recipes) = &self.0.recipes else {
            let answer = self.ask(Errand::OpenSite(name.into()));
            let socket = required(answer.context("there is no launcher")?)?;
            return Ok(SiteLauncher::through_root(socket.into(), name));
        };
        // A reload may have brought a `user`.
        users::account_of(&site.settings, &Privileges::default())?;
        let mut recipe = recipes.lock().make(site, config.lists_sites, None)?;
        recipe.closes_store_in = self
            .0
            .confines_php
            .then(|| self.0.state_dir.as_path().into());
        Ok(SiteLauncher::here(recipe, config.lists_sites, name))
    }

    /// `None` without a process that keeps root.
    fn ask(&self, errand: Errand) -> Option<ErrandResult> {
        (self.0.root.as_ref()).map(|root| messages::ask(&root.socket, &errand))
    }
}

impl RootProcess {
    fn start(config: &Config, privileges: &Privileges) -> io::Result<Self> {
        let (socket, theirs) = Socket::pair()?;
        let briefing = Briefing {
            file: config.file.clone(),
            privileges: privileges.clone(),
        };
        socket.send(&briefing, &[])?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(ARGUMENT).stdin(theirs).stdout(Stdio::null());
        let child = Child::spawn(&mut command)?;
        drop(command);
        messages::receive_reply(&socket)?;
        Ok(Self {
            socket,
            child,
            is_dismissed: false.into(),
        })
    }
}

fn required(answer: ErrandResult) -> io::Result<OwnedFd> {
    answer?.ok_or(io::ErrorKind::InvalidData.into())
}

fn read(file: OwnedFd) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::from(file).read_to_end(&mut content)?;
    Ok(content)
}
