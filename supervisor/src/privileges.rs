//! Accounts, and giving up root for one of them.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Gid, Group, Uid, User, geteuid, getgrouplist, setgid, setgroups, setuid};
use serde::{Deserialize, Serialize};

const DEFAULT_USER: &str = "www-data";
/// The supervisor's account, where it shares none with PHP.
const SUPERVISOR_USER: &str = "oxphp";
/// Its id if there is no such account. Debian and systemd both leave this one unassigned.
const SUPERVISOR_ID: &str = "65530";

/// `user` or `user:group`, each a name or a number.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UserSpec {
    user: String,
    group: Option<String>,
}

impl FromStr for UserSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.split(':').map(str::to_owned);
        match (parts.next(), parts.next(), parts.next()) {
            (Some(user), group, None) if !user.is_empty() && group.as_deref() != Some("") => {
                Ok(Self { user, group })
            }
            _ => Err("--user takes name, name:group, uid or uid:gid"),
        }
    }
}

impl fmt::Display for UserSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.user)?;
        (self.group.iter()).try_for_each(|group| write!(f, ":{group}"))
    }
}

/// Who this process is going to be. The default is to stay as it is.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Privileges {
    target: Option<Account>,
    /// For the sites that name no user, if `target` is the supervisor's alone.
    of_sites: Option<Account>,
    /// For the caller to show.
    pub warning: Option<String>,
}

impl Privileges {
    /// Chooses the account. Call it before the first thread starts: it changes the environment.
    pub fn prepare(wanted: Option<&UserSpec>) -> Result<Self> {
        let mut privileges = Self::default();
        match wanted {
            Some(spec) => {
                ensure!(
                    geteuid().is_root(),
                    "--user={spec} works only when oxphp is started as root"
                );
                let account = Account::find(spec).with_context(|| format!("--user={spec}"))?;
                // Staying root must work without the capability to set groups.
                let stays = account.uid == 0 && spec.group.is_none();
                privileges.target = (!stays).then_some(account);
            }
            None if geteuid().is_root() => {
                let user = User::from_name(DEFAULT_USER)
                    .with_context(|| format!("Cannot look up the user {DEFAULT_USER}"))?;
                let spec = user.map(|user| UserSpec {
                    user: user.name,
                    group: None,
                });
                privileges.target = spec.as_ref().map(Account::find).transpose()?;
                privileges.warning = privileges.target.is_none().then(|| {
                    format!(
                        "Running as root, because there is no user {DEFAULT_USER}; \
                         choose another with --user"
                    )
                });
            }
            None => {}
        }
        match &privileges.target {
            Some(account) => account.introduce(true),
            None => Account::current().iter().for_each(|it| it.introduce(false)),
        }
        Ok(privileges)
    }

    /// Leaves the chosen account to PHP, and takes another for the supervisor. That needs root.
    pub fn separate_sites(mut self) -> Result<Self> {
        let Some(of_sites) = self.target.take_if(|account| account.uid != 0) else {
            return Ok(self);
        };
        let is_listed = User::from_name(SUPERVISOR_USER)?.is_some();
        let mut own = Account::find(&UserSpec {
            user: (if is_listed {
                SUPERVISOR_USER
            } else {
                SUPERVISOR_ID
            })
            .into(),
            group: None,
        })?;
        ensure!(own.uid != 0, "The user {SUPERVISOR_USER} must not be root");
        // So that it reads the static files that a web server of that account could.
        own.groups.push(of_sites.gid);
        (self.target, self.of_sites) = (Some(own), Some(of_sites));
        Ok(self)
    }

    /// The supervisor's account and the sites' default one, if the two are kept apart.
    pub fn separate_accounts(&self) -> Option<(&Account, &Account)> {
        self.target.as_ref().zip(self.of_sites.as_ref())
    }

    pub fn separates_sites(&self) -> bool {
        self.of_sites.is_some()
    }

    /// Whether `apply` gives up root.
    pub fn will_drop(&self) -> bool {
        (self.target.as_ref()).is_some_and(|account| account.uid != 0)
    }

    /// Switches every thread to the account, for good.
    pub fn apply(&self) -> Result<()> {
        let Some(account) = &self.target else {
            return Ok(());
        };
        let Account { uid, gid, .. } = account;
        account.assume().with_context(|| {
            format!("Cannot switch to user {uid} and group {gid}; --user=root stays root")
        })
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// Absent for a number that the user database does not list.
    name: Option<String>,
    home: Option<PathBuf>,
    pub uid: u32,
    pub gid: u32,
    /// With `gid` among them.
    pub groups: Vec<u32>,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => name.fmt(f),
            None => self.uid.fmt(f),
        }
    }
}

impl Account {
    pub fn find(spec: &UserSpec) -> Result<Self> {
        let (user, uid) = match spec.user.parse() {
            Ok(id) => (User::from_uid(Uid::from_raw(id))?, id),
            Err(_) => {
                let user = User::from_name(&spec.user)?.context("no such user")?;
                let uid = user.uid.as_raw();
                (Some(user), uid)
            }
        };
        let gid = match &spec.group {
            Some(group) => match group.parse() {
                Ok(id) => Gid::from_raw(id),
                Err(_) => Group::from_name(group)?.context("no such group")?.gid,
            },
            // An unlisted user must not keep root's group, so it gets the group of its own number.
            None => user.as_ref().map_or(Gid::from_raw(uid), |user| user.gid),
        };
        let groups = match &user {
            Some(user) => getgrouplist(&CString::new(user.name.as_str())?, gid)?,
            None => vec![gid],
        };
        let (name, home) = user.map(|user| (user.name, user.dir)).unzip();
        Ok(Self {
            name,
            home,
            uid,
            gid: gid.as_raw(),
            groups: groups.into_iter().map(Gid::as_raw).collect(),
        })
    }

    /// From a site's `user`.
    pub fn named(user: &str) -> Result<Self> {
        Self::find(&user.parse().ok().context("it is malformed")?)
    }

    /// The account that this process has now.
    pub fn current() -> Result<Self> {
        Self::find(&UserSpec {
            user: geteuid().to_string(),
            group: None,
        })
    }

    /// The variables that a login would set.
    pub fn variables(&self) -> [(&'static str, Option<&OsStr>); 3] {
        let name = self.name.as_ref().map(OsStr::new);
        let home = self.home.as_ref().map(|home| home.as_os_str());
        [("HOME", home), ("USER", name), ("LOGNAME", name)]
    }

    /// Sets those variables. With `replace`, the ones that are there describe another user.
    fn introduce(&self, replace: bool) {
        let owns = |path: OsString| fs::metadata(path).is_ok_and(|it| it.uid() == self.uid);
        let keeps_home = env::var_os("HOME").is_some_and(owns);
        for (variable, value) in self.variables() {
            let replace = replace && !(variable == "HOME" && keeps_home);
            if replace || env::var_os(variable).is_none() {
                // SAFETY: no other thread has started, as `Privileges::prepare` requires.
                unsafe {
                    match value {
                        Some(value) => env::set_var(variable, value),
                        None => env::remove_var(variable),
                    }
                }
            }
        }
    }

    /// Switches for good. The user goes last, since only root may change groups.
    pub fn assume(&self) -> Result<()> {
        setgroups(&Vec::from_iter(
            self.groups.iter().copied().map(Gid::from_raw),
        ))?;
        setgid(Gid::from_raw(self.gid))?;
        setuid(Uid::from_raw(self.uid))?;
        ensure!(
            self.uid == 0 || setuid(Uid::from_raw(0)).is_err(),
            "root is still within reach after the switch"
        );
        Ok(())
    }
}
