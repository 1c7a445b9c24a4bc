//! What the configuration allows the launcher to do. An errand can only choose from that.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::sys::memfd::{MFdFlags, memfd_create};
use shm_proto::socket::Socket;

use super::messages::{Briefing, Errand, ErrandResult};
use super::recipe::{Recipe, Recipes};
use super::{ports, state, users, writers};
use crate::config::{Address, Config, ConfigFile, Report, Settings};
use crate::disk::links;
use crate::privileges::{Account, Privileges};

pub(super) struct Grants {
    privileges: Privileges,
    /// As last read without an error.
    config: Config,
    /// Of every configuration so far, since a reload that fails leaves the earlier keys in use.
    keys: HashSet<PathBuf>,
    /// That any site has had. A file that one of them has written need not name it.
    accounts: Vec<Account>,
    /// Whether any configuration so far has had `acme_email`.
    has_store: bool,
    /// It stays for as long as the server runs.
    state_dir: PathBuf,
    recipes: Recipes,
    /// Each lasts until the supervisor closes the other end of its socket.
    pub(super) open_sites: Vec<(Socket, Recipe)>,
}

impl Grants {
    pub(super) fn new(Briefing { file, privileges }: Briefing) -> io::Result<Self> {
        let file = file
            .map(|path| read_file(&path, &privileges, &[]))
            .transpose()?;
        let config = parse(file.as_ref())?;
        let state_dir = config.server.state_dir.clone();
        Ok(Self {
            privileges,
            keys: keys(&config).collect(),
            accounts: Vec::new(),
            has_store: config.server.acme.acme_email.is_some(),
            recipes: Recipes::new(&state_dir)?,
            state_dir,
            config,
            open_sites: Vec::new(),
        })
    }

    pub(super) fn perform(&mut self, errand: Errand) -> ErrandResult {
        let has_store = self.has_store;
        match errand {
            Errand::Reread => self.reread().map(Some),
            Errand::Bind {
                address,
                is_ipv6_only,
            } => {
                let mut listed = self.config.listeners.iter().map(|it| &it.address);
                let address = listed.find(|it| it.to_string() == address);
                ports::bind(address.ok_or_else(refusal)?, is_ipv6_only).map(Some)
            }
            Errand::BindUdp {
                address,
                is_ipv6_only,
            } => {
                let mut secure = self.config.listeners.iter().filter(|it| it.is_tls);
                (secure.find(|it| it.address == Address::Tcp(address))).ok_or_else(refusal)?;
                ports::bind_udp(address, is_ipv6_only).map(Some)
            }
            Errand::OpenKey(path) => {
                let path = self.keys.get(&path).ok_or_else(refusal)?;
                Ok(Some(links::open(path)?.into()))
            }
            Errand::OpenState(name) if has_store => state::open_entry(&self.state_dir, &name),
            Errand::WriteState { name, hex } if has_store => {
                let content = hex::decode(hex).map_err(io::Error::other)?;
                state::write_entry(&self.state_dir, &name, &content).map(|()| None)
            }
            Errand::OpenState(_) | Errand::WriteState { .. } => Err(refusal()),
            Errand::OpenSite(name) => (self.open_site(&name).map(Some))
                .map_err(|error| io::Error::other(format!("{error:#}"))),
        }
    }

    /// Returns a copy of the bytes, so that both processes go by the same ones.
    fn reread(&mut self) -> io::Result<OwnedFd> {
        let path = self.config.file.as_ref().ok_or_else(refusal)?;
        let file = read_file(path, &self.privileges, &self.accounts)?;
        // The supervisor finds the same errors, and reports them.
        if let Ok(config) = parse(Some(&file)) {
            self.keys.extend(keys(&config));
            self.has_store |= config.server.acme.acme_email.is_some();
            self.config = config;
        }
        let mut copy = File::from(memfd_create("oxphp-config", MFdFlags::MFD_CLOEXEC)?);
        copy.write_all(&file.bytes)?;
        copy.rewind()?;
        Ok(copy.into())
    }

    fn open_site(&mut self, name: &str) -> anyhow::Result<OwnedFd> {
        let site = (self.config.sites.iter()).find(|site| site.settings.name() == name);
        let site = site.ok_or_else(refusal)?;
        // Without an account, the site's processes would stay root.
        let account = users::account_of(&site.settings, &self.privileges)?.ok_or_else(refusal)?;
        if !self.accounts.contains(&account) {
            self.accounts.push(account.clone());
        }
        let recipe = (self.recipes).make(site, self.config.lists_sites, Some(account))?;
        let (socket, theirs) = Socket::pair()?;
        socket.set_nonblocking()?;
        self.open_sites.push((socket, recipe));
        Ok(theirs)
    }
}

fn refusal() -> io::Error {
    io::Error::other("the configuration does not name it")
}

fn read_file(path: &Path, privileges: &Privileges, sites: &[Account]) -> io::Result<ConfigFile> {
    let (mut file, mut bytes) = (links::open(path)?, Vec::new());
    if let Some((supervisor, _)) = privileges.separate_accounts() {
        writers::check_file(path, &file.metadata()?, supervisor, sites)
            .map_err(io::Error::other)?;
    }
    file.read_to_end(&mut bytes)?;
    let path = path.into();
    Ok(ConfigFile { path, bytes })
}

fn parse(file: Option<&ConfigFile>) -> io::Result<Config> {
    let mut report = Report::default();
    let config = Config::resolve(Settings::load(file, &mut report), &mut report);
    match report.errors.is_empty() {
        true => Ok(config),
        false => Err(io::Error::other(report.errors.join("; "))),
    }
}

fn keys(config: &Config) -> impl Iterator<Item = PathBuf> {
    let pairs = config.sites.iter().map(|site| &site.settings.certificate);
    let files = pairs.flat_map(|pair| pair.tls_cert.iter().chain(&pair.tls_key));
    files.chain(&config.server.acme.acme_ca).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text of each error, from a launcher with these keys at the top of its file.
    fn refusals<const N: usize>(keys: &str, errands: impl Fn(&Path) -> [Errand; N]) -> [String; N] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("oxphp.toml");
        let text = format!("state_dir = 'state'\n{keys}\n[[site]]\nname = 'a'\nhosts = ['a.test']");
        std::fs::write(&file, text).unwrap();
        let briefing = Briefing {
            file: Some(file),
            privileges: Privileges::default(),
        };
        let mut grants = Grants::new(briefing).unwrap();
        errands(folder.path()).map(|errand| grants.perform(errand).unwrap_err().to_string())
    }

    fn write(name: &str, len: usize) -> Errand {
        let (name, hex) = (name.into(), "00".repeat(len));
        Errand::WriteState { name, hex }
    }

    #[test]
    fn what_the_configuration_does_not_name_is_refused() {
        let errors = refusals("", |folder| {
            [
                Errand::OpenKey(folder.join("oxphp.toml")),
                Errand::Bind {
                    address: format!("unix:{}/socket", folder.display()),
                    is_ipv6_only: false,
                },
                Errand::BindUdp {
                    address: "127.0.0.1:0".parse().unwrap(),
                    is_ipv6_only: false,
                },
                Errand::OpenSite("b".into()),
                // This launcher has no account for it, so it would run as the launcher's own.
                Errand::OpenSite("a".into()),
                Errand::OpenState("entry".into()),
                write("entry", 1),
            ]
        });
        assert_eq!(errors, [(); 7].map(|()| refusal().to_string()));
    }

    #[test]
    fn the_store_takes_only_plain_names_and_small_entries() {
        let [too_long, names @ ..] = refusals("acme_email = 'a@a.test'", |folder| {
            [
                write("entry", 65 << 10),
                write("../entry", 1),
                write(".draft", 1),
                write("", 1),
                Errand::OpenState("../../oxphp.toml".into()),
                Errand::OpenState(folder.join("oxphp.toml").display().to_string()),
            ]
        });
        assert!(too_long.contains("too many"), "{too_long}");
        assert!(
            names.iter().all(|it| it.contains("no plain file name")),
            "{names:?}"
        );
    }
}
